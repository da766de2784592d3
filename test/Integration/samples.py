"""Long sweeps run a seeded sample of their cases, and all of them with PLUCK_ALL_CASES=1."""

import os
import random

RUNS_ALL = bool(os.environ.get("PLUCK_ALL_CASES"))


def sample(cases, count):
    cases = list(cases)
    return cases if RUNS_ALL else random.Random(0).sample(cases, count)

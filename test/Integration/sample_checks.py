"""Compiles `pluck.sample`, runs it, and compares with the reference."""

import numpy as np

import checks
from pluck_harness import ops
from pluck_harness.sampling_reference import list_requests
from pluck_harness.types import Type, element_name


def draw_clauses(rng, rows, size):
    """A batch that mixes every kind of request."""
    return {
        "temperature": rng.choice([0, 0.05, 0.7, 1, 1, 1, 3, np.inf], rows),
        "top_k": rng.choice([0, 0, 0, -1, 1, 50, 1024, size // 3, size - 1, size], rows),
        "top_p": rng.choice([1, 1, 0, 0.3, 0.9, 0.95, 0.9999], rows),
        "min_p": rng.choice([0, 0, 0, 0, 1e-4, 0.05, 1], rows),
    }


def sample(
    target, logits, uniform, *, static=False, cutoffs=True, fault="", shifted=False, **given
):
    """`uniform` and each clause are a number, or one for each row."""
    uniform, *others = (
        np.full(len(logits), x, np.int32 if name == "top_k" else np.float32)
        for name, x in [("uniform", uniform), *given.items()]
    )
    clauses = dict(zip(given, others, strict=True))
    rows = Type.of(uniform, not static).shape
    results = [Type("i64" if static else "i32", rows), Type(element_name(logits.dtype), rows)]
    text = ops.function(
        "sample",
        checks.types_of(not static, logits=logits, uniform=uniform),
        "",
        checks.types_of(not static, **clauses),
        results[: 1 + cutoffs],
    )
    outcome = checks.run(text, target, [logits, uniform, *others], fault, shifted)
    for i, request in enumerate(list_requests(logits, uniform, **clauses)):
        found = [x[i].item() if x.dtype.kind == "i" else float(x[i]) for x in outcome.results]
        assert request.allows(*found), (found, request.draw(), request.find_cutoff(), i, request)
    assert target == "cpu" or len(outcome.log) == (len(logits) > 0)
    return outcome

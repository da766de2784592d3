"""The shapes that FlashInfer tests its top-k on. Every index must be right."""

import itertools

import numpy as np
import pytest

import checks
from pluck_harness.compiler import simulator
from pluck_harness.data import make_scores
from pluck_harness.types import DTYPES
from samples import sample

ELEMENTS = ["f32", "f16", "bf16"]
TIES = ["first", "last"]
GRID = itertools.product([1, 16, 64], [32000, 65536, 128512], ELEMENTS, TIES)


@pytest.fixture(autouse=True)
def sanitized():
    # A workspace is always dirty here: it starts as poison, which the sanitizer follows.
    simulator().set_option("SANITIZE", 1)


@pytest.mark.parametrize(("rows", "size", "element", "ties"), sample(GRID, 18))
def test_grid(target, rows, size, element, ties):
    scores = make_scores("normal", (rows, size), element)
    for k in [256, 512, 1024]:
        checks.top_k(target, scores, k, ties=ties)


@pytest.mark.parametrize("element", ELEMENTS)
@pytest.mark.parametrize(
    ("size", "k"), [(65536, 2048), (128512, 4096), (1024, 1024), (32000, 32000), (65536, 1)]
)
def test_extreme_k(target, size, k, element):
    checks.top_k(target, make_scores("normal", (2, size), element), k)


@pytest.mark.parametrize("element", ELEMENTS)
@pytest.mark.parametrize("k", [256, 2048])
def test_windows(target, k, element):
    lengths = np.array([0, 1, k - 1, k, k + 1, 3 * k, 100000, 17, 131000, 9000], np.int32)
    starts = np.arange(len(lengths), dtype=np.int32) * 7
    checks.top_k(
        target,
        make_scores("normal", (len(lengths), 131072), element),
        k,
        starts=starts,
        lengths=lengths,
    )


@pytest.mark.parametrize("ties", TIES)
def test_ties(target, ties):
    for scores in [
        make_scores("equal", (4, 65536), "f32"),
        (np.arange(65536) % 64 / 64).astype(DTYPES["bf16"])[None],
        (0x3F800000 + np.arange(65536, dtype=np.uint32)).view(np.float32)[None],
    ]:
        for k in [256, 2048]:
            checks.top_k(target, scores, k, ties=ties)

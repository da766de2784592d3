"""Sampling, against the reference in f64."""

import numpy as np
import pytest

from manual import ROOT
from pluck_harness import compiler
from pluck_harness.data import LOGITS, make_logits
from pluck_harness.sampling_reference import list_requests
from pluck_harness.types import DTYPES
from sample_checks import draw_clauses, sample

GPU = "sm_90"
# With every clause, tests share a few compiled programs.
PLAIN = {"temperature": 1, "top_k": 0, "top_p": 1, "min_p": 0}


def tokens_of(target, logits, uniform, fault="", **clauses):
    """Each uniform gets the same row."""
    rows = np.tile(np.float32(logits), (np.size(uniform), 1))
    tokens, cutoffs = sample(target, rows, uniform, fault=fault, **PLAIN | clauses).results
    return tokens.tolist(), float(cutoffs[0])


def test_the_token_follows_the_running_sum(target):
    logits = np.log([0.125, 0.5, 0.125, 0.25])
    uniform = [0, 0.12, 0.13, 0.62, 0.63, 0.76, 1 - 2**-24]
    assert tokens_of(target, logits, uniform)[0] == [0, 0, 1, 1, 2, 3, 3]
    assert tokens_of(target, logits, uniform, top_p=0.6)[0] == [1, 1, 1, 1, 1, 3, 3]
    assert tokens_of(target, logits, uniform, min_p=0.4)[0] == [1, 1, 1, 1, 1, 3, 3]
    assert tokens_of(target, logits, uniform, top_k=1)[0] == [1] * 7


def test_ties_are_kept_or_dropped_together(target):
    logits, uniform = [0, 5, -0.0, 5, -1, 0], [0.1, 0.3, 0.5, 0.7, 0.9]
    flat = {"temperature": np.inf}
    assert tokens_of(target, logits, uniform, top_k=3, **flat) == ([0, 1, 2, 3, 5], 0)
    assert tokens_of(target, logits, uniform, top_p=0.34, **flat) == ([0, 1, 2, 3, 5], 0)
    assert tokens_of(target, logits, uniform, top_p=0, **flat) == ([1, 1, 3, 3, 3], 5)
    # The greater entries weigh exactly half, which is not less.
    assert tokens_of(target, [1, 2, 3, 4], [0, 0.5], top_p=0.5, **flat) == ([2, 3], 3)


def test_infinities_and_extremes(target):
    inf, uniform = np.inf, [0, 0.49, 0.5]
    assert tokens_of(target, [-inf, 3, 7, 7], uniform, temperature=0) == ([2, 2, 2], 7)
    assert tokens_of(target, [-inf, 3, -inf, 1e30], uniform, temperature=inf) == ([1, 1, 3], 3)
    assert tokens_of(target, [3e38, inf, 0, inf], uniform) == ([1, 1, 3], 0)
    assert tokens_of(target, [3e38, inf, 0, inf], uniform, top_p=0.9) == ([1, 1, 3], inf)
    assert tokens_of(target, [-3e38, 3e38], [0.11, 0.13], temperature=3e38)[0] == [0, 1]
    assert tokens_of(target, [1e8 - 8, 1e8], 0, min_p=0.005) == ([1], 1e8)
    assert tokens_of(target, [1, 1 + 2**-23], uniform, temperature=1e-42)[0] == [1, 1, 1]


@pytest.mark.parametrize(
    ("logits", "changed", "message", "token"),
    [
        ([np.nan, 0, -np.nan, 0], {}, "must not be NaN", 3),
        ([-np.inf] * 4, {}, "a logit above -inf", -1),
        ([], {}, "a logit above -inf", -1),
        ([0, 1, 1], {"temperature": -1}, "temperature must be at least 0", 1),
        ([0, 1, 1], {"temperature": np.nan}, "temperature must be at least 0", 1),
        ([0, 1, 1], {"uniform": 1}, "below 1", 2),
        ([0, 1, 1], {"uniform": np.nan}, "below 1", 0),
        ([2, 1, 1], {"top_p": np.nan}, "top_p must be", 0),
        ([2, 1, 1], {"top_p": 1.5}, "top_p must be", 1),
        ([2, 1, 1], {"min_p": 2}, "min_p must be", 0),
        ([2, 1, 1], {"min_p": -1}, "min_p must be", 1),
    ],
)
def test_faults(target, logits, changed, message, token):
    assert tokens_of(target, logits, fault=message, **{"uniform": 0.7} | changed)[0] == [token]


def test_a_nan_is_reported_where_it_lies(target):
    logits = make_logits("normal", (3, 5001), "f32")
    for place in (0, 2, 3000, 5000):
        broken = logits.copy()
        broken[2, place] = np.nan
        outcome = sample(target, broken, 0.5, fault="NaN", **PLAIN | {"top_p": 0.9})
        assert str(2 * 5001 + place) in outcome.fault
    logits[:, np.random.default_rng(0).random(5001) < 0.7] = np.nan
    sample(target, logits, 0.5, fault="NaN", **PLAIN | {"top_p": 0.9, "top_k": [0, 9, 3000]})


def test_no_rows(target):
    sample(target, np.zeros((0, 9), np.float32), 0, **PLAIN)


@pytest.mark.parametrize("element", ["f32", "bf16"])
@pytest.mark.parametrize("kind", LOGITS)
def test_mixed_batches(target, kind, element):
    rng = np.random.default_rng(list(LOGITS).index(kind))
    for rows, size in [(9, 1), (12, 37), (12, 2049), (12, 7001), (6, 17003)]:
        logits = make_logits(kind, (rows, size), element)
        logits[:, -1] = logits[:, -1].clip(-1)
        sample(
            target, logits, rng.random(rows), shifted=size > 9000, **draw_clauses(rng, rows, size)
        )


@pytest.mark.parametrize(
    ("chip", "element", "clauses"),
    [
        ("cpu", "f64", {"top_k": 900, "top_p": 0.8}),
        ("cpu", "f16", {"min_p": 0.01}),
        ("sm_80", "bf16", {"top_p": 0.9}),
        ("sm_90", "f64", {"top_k": 9000, "top_p": 0.8}),
        ("sm_120", "f16", {}),
    ],
)
def test_static_sizes_and_few_clauses(chip, element, clauses):
    compiler.simulator().set_option("CHIP", GPU if chip == "cpu" else chip)
    logits = make_logits("normal", (2, 33000), element)
    sample(chip, logits, [0.2, 0.9], static=True, cutoffs=element == "f64", **clauses)


@pytest.mark.parametrize("clauses", [{"top_p": 0.5}, {"top_k": 40}, {"top_k": 20000, "top_p": 0.7}])
def test_brackets_that_miss_or_overflow(target, clauses):
    """Far outliers make the survey's bins useless, and a large part of each row is one value."""
    rng = np.random.default_rng(0)
    logits = 1 + rng.integers(0, 2**12, (3, 40000)).astype(np.float32) * 2**-23
    logits[:, ::7], logits[1, 1::3], logits[2, 5::2] = -1e30, 1.0003, 1.001
    sample(target, logits, rng.random(3), **PLAIN | clauses)


@pytest.mark.parametrize("element", ["f32", "bf16"])
def test_a_row_gives_the_same_token_anywhere(target, element, monkeypatch):
    """Uniforms on the edge between two tokens would show any change of a sum."""
    rng = np.random.default_rng(0)
    logits = make_logits("normal", (6, 33001), element)
    clauses = PLAIN | {"top_k": [0, 0, 0, 50, 900, 9000], "top_p": [1, 0.9, 0.2, 0.9, 1, 0.9]}
    clauses = {name: np.broadcast_to(x, 6) for name, x in clauses.items()}
    uniform = []
    for request in list_requests(logits, np.zeros(6), **clauses):
        shares = request.sum_from(request.find_cutoff())
        uniform.append(shares[np.searchsorted(shares, rng.uniform(0.1, 0.8))])

    def run(rows, **options):
        own = {name: x[rows] for name, x in clauses.items()}
        results = sample(target, logits[rows], np.float32(uniform)[rows], **own, **options).results
        return np.stack([x.astype(np.float64) for x in results], 1)

    rows = np.arange(6)
    together = run(rows)
    assert np.array_equal(np.concatenate([run([i]) for i in rows]), together)
    assert np.array_equal(run(rows[::-1], shifted=True)[::-1], together)
    if target != "cpu":
        tuning = ["max_cluster=1", "block_threads=128", "block_loads=1"]
        monkeypatch.setattr(compiler, "EXTRA_FLAGS", tuple(f"--tune=top_k.{x}" for x in tuning))
        compiler.simulator().set_option("SEED", 7)
        assert np.array_equal(run(rows), together)


def test_frequencies_pass_a_chi_squared_test(target):
    rng = np.random.default_rng(0)
    row, draws = rng.standard_normal(40).astype(np.float32), 20000 if target == "cpu" else 600
    clauses = PLAIN | {"temperature": 1.5, "top_k": 11}
    tokens = sample(target, np.tile(row, (draws, 1)), rng.random(draws), **clauses).results[0]
    best = np.argsort(-row)[:11]
    wanted = np.exp(row[best] / 1.5) / np.exp(row[best] / 1.5).sum() * draws
    found = np.bincount(tokens, minlength=40)[best]
    assert found.sum() == draws
    # With 10 degrees of freedom, chance passes this once in a thousand times.
    assert np.sum((found - wanted) ** 2 / wanted) < 29.59


@pytest.mark.parametrize("size", [9000, 9003])
def test_a_mask_a_bias_and_a_penalty_fuse_into_the_loads(target, size):
    rng = np.random.default_rng(0)
    x, bias = rng.standard_normal((4, size)).astype(DTYPES["bf16"]), rng.random(size, np.float32)
    allowed, seen = rng.random((2, 4, size)) < 0.6
    uniform = rng.random(4, np.float32)
    clauses = {"top_k": np.int64([0, 0, 30, 2**40]), "top_p": np.float32([1, 0.9, 0.9, 0.5])}
    function = compiler.compile_function(
        (ROOT / "docs/examples/penalties.mlir").read_text(), target, "next"
    )
    outcome = function(x, bias, allowed, seen, uniform, *clauses.values())
    logits = x.astype(np.float32) + bias
    logits = np.where(allowed, logits * np.where(logits > 0, 0.5, 2) ** seen, -np.inf)
    requests = list_requests(logits, uniform, **clauses)
    assert all(x.allows(token) for x, token in zip(requests, outcome.results[0], strict=True))
    assert outcome.kernels == ([] if target == "cpu" else ["sample"])

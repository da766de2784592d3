import numpy as np
import pytest

import checks


def split(rng, total, shape, dtype=np.int64):
    size = int(np.prod(shape))
    return rng.multinomial(total, rng.dirichlet(np.full(size, 0.3))).reshape(shape).astype(dtype)


@pytest.mark.parametrize(
    ("idx_type", "index"),
    [("gather", [0, 1, 3, 4, 5, 6, 2, 7]), ("scatter", [0, 1, 6, 2, 3, 4, 5, 7])],
)
def test_worked_example(target, idx_type, index):
    tokens = np.arange(16, dtype=np.float32).reshape(8, 2)
    outcome = checks.re_routing(
        target, tokens, np.array([[2, 0, 1], [1, 3, 1]]), idx_type=idx_type, static=True
    )
    assert outcome.results[1].tolist() == index
    assert outcome.results[2].tolist() == [3, 3, 2]


@pytest.mark.parametrize("idx_type", ["gather", "scatter"])
@pytest.mark.parametrize("with_scales", [False, True])
@pytest.mark.parametrize("element", ["f16", "bf16", "i8", "ui8"])
def test_shapes_of_torch_npu(target, element, with_scales, idx_type):
    rng = np.random.default_rng(0)
    for rows, width in [(32, 4096), (32, 7168), (128, 4096), (128, 7168)]:
        scales = rng.random(rows, np.float32) if with_scales else None
        tokens = checks.random_bits(rng, (rows, width), element)
        checks.re_routing(target, tokens, split(rng, rows, (2, 16)), scales, idx_type=idx_type)


@pytest.mark.parametrize("idx_type", ["gather", "scatter"])
def test_faults(target, idx_type):
    rng = np.random.default_rng(1)
    tokens, scales = checks.random_bits(rng, (32, 8), "f16"), rng.random(32, np.float32)
    for counts, fault in [
        (split(rng, 128, (2, 16)), "must not add up to more"),
        ([[30, 0], [1, 2]], "counts holds 2 at position 3"),
        ([[3, -5], [1, 2]], "counts holds -5 at position 1, but a count must not be negative"),
        ([[2**63 - 1] * 2] * 2, "must not add up to more"),
        ([[2**32 + 1, 0]], "holds 4294967297 at position 0"),
    ]:
        checks.re_routing(target, tokens, np.array(counts), scales, idx_type=idx_type, fault=fault)


@pytest.mark.parametrize("static", [False, True])
def test_empty(target, static):
    for tokens, counts in [
        ((0, 4), (2, 3)),
        ((5, 4), (2, 3)),
        ((5, 4), (0, 3)),
        ((5, 4), (2, 0)),
        ((5, 0), (2, 3)),
    ]:
        checks.re_routing(
            target, np.ones(tokens, np.float32), np.zeros(counts, np.int64), static=static
        )


@pytest.mark.parametrize("seed", range(8))
def test_random(target, seed):
    rng = np.random.default_rng(seed)
    element, scale_element = rng.choice(["i8", "bf16", "f32", "f64", "f8E4M3FN"], 2)
    clauses = {
        "index": ["i32", "i64"][seed % 2],
        "idx_type": rng.choice(["gather", "scatter"]),
        "cumulative": bool(rng.integers(2)),
    }
    # The last two have the most runs that shared memory takes, and more.
    for shape in [(1, 1), (3, 5), (17, 31), (32, 64), (40, 77)]:
        rows = int(rng.integers(1, 150))
        tokens = checks.random_bits(rng, (rows, rng.choice([1, 7, 64, 1500, 2056])), element)
        scales = checks.random_bits(rng, (rows, 5, 2)[: 1 + seed % 3], scale_element)
        counts = split(
            rng, rows - rng.integers(2) * rows // 3, shape, [np.int32, np.int64][seed // 2 % 2]
        )
        outcome = checks.re_routing(
            target, tokens, counts, scales, shifted=bool(rng.integers(2)), **clauses
        )
        assert target == "cpu" or len(outcome.log) == (1 if counts.size <= 2048 else 3)

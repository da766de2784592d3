import numpy as np
import pytest

import embedding_checks as checks
from patterns import normal
from pluck_harness.compiler import simulator
from pluck_harness.types import DTYPES, bits

GPU = "sm_90"
both_forms = pytest.mark.parametrize("sparse", [False, True])


@both_forms
def test_half_precision_sums_do_not_stall(target, sparse):
    grad = np.ones((1024, 8), DTYPES["bf16"])
    outcome = checks.table_grad(
        target, grad, np.zeros(1024, np.int32), 3, sparse=sparse, static=True
    )
    assert outcome.results[sparse][0].tolist() == [1024] * 8


@both_forms
@pytest.mark.parametrize(
    ("element", "shape", "clauses"),
    [
        ("f32", (), {}),
        ("f16", (300,), {"padding_idx": 3, "scale_grad_by_freq": True}),
        ("f64", (4, 5, 9), {"offset": 7, "padding_idx": 8}),
    ],
)
def test_clauses(target, sparse, element, shape, clauses):
    rng = np.random.default_rng(0)
    for width in (1, 16, 37, 520):
        ids = np.minimum(rng.zipf(1.3, shape), 30) - (5 if "offset" in clauses else 1)
        (grad,) = normal(rng, [(*shape, width)], element)
        rows = 10 if "offset" in clauses else 40
        checks.table_grad(
            target, grad, np.asarray(ids), rows, sparse=sparse, shifted=width == 16, **clauses
        )


@both_forms
@pytest.mark.parametrize("bad", [-1, 3, -(2**63)])
def test_an_id_outside_adds_nothing(target, sparse, bad):
    (grad,) = normal(np.random.default_rng(1), [(3, 4)])
    fault = f"ids holds {bad} at position 1"
    checks.table_grad(target, grad, np.array([2, bad, 0]), 3, sparse=sparse, fault=fault)


@both_forms
@pytest.mark.parametrize("static", [False, True])
def test_nothing_to_do(target, sparse, static):
    for ids, rows, width in [(0, 3, 4), (2, 3, 0), (2, 0, 4)]:
        grad = np.ones((ids, width), np.float32)
        checks.table_grad(
            target, grad, np.arange(ids), rows, offset=0, sparse=sparse, static=static
        )


@pytest.mark.parametrize("rows", [1023, 1024, 2**20, 2**31, 2**62])
@pytest.mark.parametrize("count", [500, 9000])
def test_every_bit_of_an_id_is_sorted(target, rows, count):
    rng = np.random.default_rng(2)
    ids = rng.choice([0, rows - 1, *rng.integers(0, rows, count // 3)], count)
    checks.table_grad(target, *normal(rng, [(count, 4)]), ids, rows, sparse=True)


def test_small_batches_take_few_launches():
    rng = np.random.default_rng(3)
    grad, ids = *normal(rng, [(4096, 4)]), rng.integers(0, 5000, 4096)
    assert len(checks.table_grad(GPU, grad, ids, 5000).log) == 3
    assert len(checks.table_grad(GPU, grad, ids, 10**8, sparse=True).log) == 4


def test_hot_ids_give_the_same_bits_under_any_schedule():
    rng = np.random.default_rng(4)
    grad, ids = *normal(rng, [(6000, 12)]), np.minimum(rng.zipf(1.5, 6000), 50)
    runs = []
    for seed in (0, 1, 2):
        simulator().set_option("SEED", seed)
        runs.append(bits(checks.table_grad(GPU, grad, ids, 60).results[0]).tolist())
    assert runs[0] == runs[1] == runs[2]

"""Sparse attention and its gradient with a pool of keys, patterns of key heads, a cap and sinks."""

import numpy as np
import pytest

import checks
from patterns import heads, normal, to_csr

SINKS = np.float32([-np.inf, -1, 2.5, 90])


def make(element, leading, *, pool, block=1, rows=40, keys=48):
    """3 batches of 4 heads on 2. `leading` are the pattern's batches and heads."""
    rng = np.random.default_rng(0)
    q, k, v = heads(rng, element, rows, keys, counts=(3, 4, 2))
    keep = rng.random((*leading, -(-rows // block), -(-keys // block))) < 0.6
    keep[..., 0, :] = False
    return [q, k[: 1 if pool else 3], v[: 1 if pool else 3], *to_csr(keep)]


@pytest.mark.parametrize("batches", [1, 3])
@pytest.mark.parametrize("pool", [False, True])
def test_each_way_to_share(target, check, pool, batches):
    for patterns in (2, 4) if batches == 3 else (1, 2, 4):
        check(target, *make("f32", (batches, patterns), pool=pool, rows=7, keys=9))


@pytest.mark.parametrize(
    ("leading", "pool", "block"),
    [
        ((3, 2), False, 1),
        ((3, 4), True, 1),
        ((1, 2), True, 1),
        ((3, 2), True, 16),
        ((1, 4), True, 16),
    ],
)
def test_on_tensor_cores(check, leading, pool, block):
    inputs = make("f16", leading, pool=pool, block=block)
    clauses = {
        "block": block if block > 1 else None,
        "causal": True,
        "softcap": 1.5,
        "sinks": SINKS,
    }
    outcome = check("sm_90", *inputs, static=True, **clauses)
    tiles = [x for x in outcome.log if "tiles" in x["name"] and x["mma_instructions"] > 0]
    assert len(tiles) == 1 + (check is checks.attention_grad)


@pytest.mark.parametrize(("element", "batches"), [("f32", 1), ("f16", 3)])
def test_each_batch_masks_a_pool_for_itself(target, check, element, batches):
    """All of them drop key 5."""
    q, k, v, *pattern = make(element, (batches, 1), pool=True)
    mask = np.random.default_rng(1).random((3, 48)) < 0.6
    mask[:, 5], k[:, :, 5], v[:, :, 5] = False, np.nan, np.nan
    check(target, q, k, v, *pattern, key_padding_mask=mask, static=True)


def test_the_gradient_against_finite_differences(target):
    """Of a loss of `out` and `lse` from Pluck's own forward op, in f64, in random directions."""
    rng = np.random.default_rng(2)
    *inputs, offsets, columns = make("f64", (3, 2), pool=True, rows=4, keys=6)
    clauses = {"softcap": 1.5, "sinks": SINKS, "static": True}
    lse_grad = rng.standard_normal((3, 4, 4))
    found = checks.attention_grad(target, *inputs, offsets, columns, lse_grad=lse_grad, **clauses)
    d_out = np.random.default_rng(0).standard_normal(inputs[0].shape)
    for i, direction in enumerate(normal(rng, [x.shape for x in inputs], "f64")):
        losses = []
        for step in (1e-6, -1e-6):
            moved = [x + step * direction if j == i else x for j, x in enumerate(inputs)]
            out, lse = checks.attention(target, *moved, offsets, columns, **clauses).results
            losses.append((out * d_out).sum() + (lse * lse_grad)[lse > -np.inf].sum())
        slope = (losses[0] - losses[1]) / 2e-6
        assert (found.results[i] * direction).sum() == pytest.approx(slope, abs=1e-6)

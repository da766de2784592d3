"""Attention on sm_90a."""

import numpy as np
import pytest

import checks
from patterns import band, from_lists, heads, pattern, to_csr
from pluck_harness import ops, reference
from pluck_harness.compiler import compile_function, simulator
from pluck_harness.program import CallError
from pluck_harness.types import Type
from test_attention_tiles import random_blocks, random_masks
from test_selected_attention import make

HOPPER = "sm_90a"


def layouts(outcome):
    """Every product must have been a wgmma."""
    assert outcome.total("wgmma_instructions") == outcome.total("mma_instructions") > 0
    return " ".join(launch.get("layouts", "") for launch in outcome.log)


@pytest.mark.parametrize(
    ("block", "element", "widths", "sharing", "clauses"),
    [
        (16, "f16", (24, 40), 4, {"causal": True}),
        (64, "bf16", (128, 128), 1, {"softcap": 3.0, "sinks": np.float32([0, 1, 2, 3])}),
        (128, "f16", (256, 200), 2, {"causal": True}),
    ],
)
def test_blocks(block, element, widths, sharing, clauses):
    rng = np.random.default_rng(block)
    rows, keys = block + 37, 2 * block + 5
    inputs = heads(rng, element, rows, keys, *widths, counts=(2, 4, 4 // sharing))
    csr = random_blocks(rng, (2, 1), rows, keys, block)
    masks = random_masks(rng, 2, rows, keys) if block == 16 else {}
    assert layouts(
        checks.attention(HOPPER, *inputs, *csr, block=block, static=True, **clauses, **masks)
    )


@pytest.mark.parametrize(("stride", "is_run"), [(1, True), (2, False)])
def test_only_neighbouring_keys_arrive_by_tensor_copies(stride, is_run):
    """The keys that no row names hold NaN. There are more tiles than stages."""
    q, k, v = heads(np.random.default_rng(0), "bf16", 70, 900, 64, counts=(1, 2, 1))
    keep = band(70, 900, 800) & (np.arange(900) % stride == 0)
    k[..., ~keep.any(0), :] = v[..., ~keep.any(0), :] = np.nan
    outcome = checks.attention(HOPPER, q, k, v, *to_csr(keep[None, None]), static=True)
    assert ("load of rank 4" in layouts(outcome)) == is_run


def test_too_few_rows_for_a_warpgroup_stay_on_mma():
    inputs = heads(np.random.default_rng(1), "f16", 40, 40)
    outcome = checks.attention(HOPPER, *inputs, *from_lists([[1], [0]]), block=32, static=True)
    assert outcome.total("wgmma_instructions") == 0 < outcome.total("mma_instructions")


def test_a_fault_and_an_empty_row():
    inputs = heads(np.random.default_rng(2), "f16", 130, 70)
    csr = pattern([0, 2, 2, 3], [0, 2, 1])
    assert layouts(checks.attention(HOPPER, *inputs, *csr, block=64, fault="holds 2", static=True))


def test_lists_of_many_heads():
    inputs = make(3, "f16", heads=(140, 2, 1), n=700, widths=(72, 128), pool=True)
    inputs[3][1] = -1
    assert layouts(checks.selected_attention(HOPPER, *inputs, scale=-0.2, static=True))


def test_latent_lists_on_two_warpgroups():
    q, k, v, indices = make(4, "bf16", heads=(65, 1, 1), keys=900, n=420, widths=(576, 512))
    flags = ("--tune=attention.list_min_part=256",)
    text = ops.latent_attention(*map(Type.of, (q, k, v, indices)))
    outcome = compile_function(text, HOPPER, flags=flags)(q, k, indices)
    checks.assert_attends(
        outcome, lambda v: reference.selected_attention(q, k, v, indices), k[..., :512]
    )
    assert layouts(outcome)


@pytest.mark.parametrize("chip", ["sm_80", "sm_100"])
def test_no_other_chip_loads_it(chip):
    function = compile_function(ops.top_k(Type("f32", (3,)), 1), HOPPER)
    simulator().set_option("CHIP", chip)
    with pytest.raises(CallError, match="the PTX is for sm_90a"):
        function(np.zeros(3, np.float32))

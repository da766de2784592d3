"""Seeded attention on tensor cores, of any shape and clauses. ptxas checks each program too."""

import os

import numpy as np
import pytest

import checks
import tunings
from patterns import from_lists, heads
from pluck_dev.bench.measure import assemble
from pluck_harness.compiler import compile_function, simulator

FIRST, COUNT = map(int, os.environ.get("PLUCK_ATTENTION_SEEDS", "0 12").split())
WIDTHS = [(64, 64), (128, 128), (256, 256), (192, 128), (40, 72), (136, 8), (8, 256)]


@pytest.fixture
def _assembled(monkeypatch, seed):
    """Half of the seeds have a random tuning."""
    tuning = tunings.draw("attention", seed) if seed % 8 >= 4 else {}
    flags = tuple(f"--tune={key}={value}" for key, value in tuning.items())

    def compile_and_assemble(text, target):
        function = compile_function(text, target, flags=flags)
        kernels = assemble(function.folder / "prog.ptx", target)
        spills = {name: spilled for name, (_, spilled) in kernels.items() if spilled}
        # The spills that docs/performance.md lists as a known shortfall.
        if tuning or "?" in text:
            spills = {name: spilled for name, spilled in spills.items() if "warpgroups" in name}
        assert not spills
        return function

    monkeypatch.setattr(checks, "compile_function", compile_and_assemble)


def draw_clauses(rng, seed, count):
    for option, value in {"SANITIZE": 1, "SERIAL": 1, "SEED": seed}.items():
        simulator().set_option(option, value)
    return {
        "static": rng.random() < 0.8,
        "softcap": 4.0 if rng.random() < 0.2 else None,
        "sinks": rng.standard_normal(count, np.float32) if rng.random() < 0.2 else None,
    }


def draw_lists(rng, rows, keys, block):
    """Short runs of keys or blocks, some long ones, and some that are empty."""
    count, most = -(-rows // (block or 64)), -(-keys // (block or 1))
    lists = []
    for length in rng.choice([0, 0.1, 1], count, p=[0.1, 0.7, 0.2]):
        step = rng.choice([1, 1, 2])
        own = (rng.integers(most) + step * np.arange(int(np.ceil(length * most / step)))) % most
        own = np.unique(own)
        lists += [own] if block else [own[rng.random(len(own)) < 0.9] for _ in range(64)]
    return from_lists(lists[: count if block else rows])


@pytest.mark.usefixtures("_assembled")
@pytest.mark.parametrize("seed", range(FIRST, FIRST + COUNT))
def test_patterns(seed):
    rng = np.random.default_rng(seed)
    is_gradient = seed % 3 == 2
    target = ["sm_80", "sm_90", "sm_90a", "sm_90a"][seed % 4]
    block = [None, None, 16, 32, 64, 64, 128][rng.integers(7)]
    rows, keys = rng.integers(130, 400), rng.integers(60, 1100)
    rows, keys = (keys, rows) if is_gradient and rng.random() < 0.5 else (rows, keys)
    counts = [(1, 1, 1), (2, 1, 1), (1, 2, 1), (1, 4, 1), (1, 3, 3)][rng.integers(5)]
    widths = WIDTHS[rng.integers(len(WIDTHS))]
    inputs = heads(rng, rng.choice(["f16", "bf16"]), rows, keys, *widths, counts=counts)
    clauses = draw_clauses(rng, seed, counts[1]) | {"block": block, "causal": rng.random() < 0.4}
    if rng.random() < 0.25:
        clauses["key_padding_mask"] = rng.random((counts[0], keys)) < 0.99
    if rng.random() < 0.15:
        clauses["attn_mask"] = rng.random((rows, keys)) < 0.9
    print(target, widths, counts, block, [name for name, x in clauses.items() if np.any(x)])
    check = checks.attention_grad if is_gradient else checks.attention
    check(target, *inputs, *draw_lists(rng, rows, keys, block), **clauses)


@pytest.mark.usefixtures("_assembled")
@pytest.mark.parametrize("seed", range(FIRST, FIRST + COUNT // 3))
def test_lists(seed):
    rng = np.random.default_rng(seed)
    counts, keys, queries = (2, rng.integers(64, 150), 1), rng.integers(1, 500), rng.integers(1, 3)
    inputs = heads(rng, "bf16", queries, keys, *WIDTHS[seed % len(WIDTHS)], counts=counts)
    lists = rng.integers(0, keys, (2, 1, queries, rng.integers(1, 600)))
    lists[rng.random(lists.shape) < rng.random((2, 1, queries, 1))] = -1
    clauses = draw_clauses(rng, seed, counts[1])
    outcome = checks.selected_attention("sm_90a", *inputs, lists, **clauses)
    assert outcome.total("wgmma_instructions") == outcome.total("mma_instructions") > 0

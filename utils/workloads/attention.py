"""Sparse attention, alone and followed by its gradient. The variant is the pattern.

"random" has one pattern for each head. The others are shared: "graph" has degrees that follow a
power law, "band" and the causal "window" fill the room around the diagonal, and "BigBird" has 2
global blocks, 3 around the diagonal and 3 at random.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from pluck_harness import ops
from pluck_harness.types import Array, Type

from .shape import Shape, Signature, Source, Workload, i32, sizes_of


def block_of(shape: Shape) -> int:
    """How many keys a column of the pattern stands for."""
    return {"BigBird": 64, "window": 64, "window of 128s": 128}.get(shape.variant, 1)


def is_causal(shape: Shape) -> bool:
    return shape.variant.startswith("window")


def count_pairs(shape: Shape, inputs: list[Any]) -> int:
    """The queries and keys that the pattern pairs, over all heads."""
    ends = inputs[3][..., -1]
    sharing = shape.sizes[0] * shape.sizes[1] // (ends.shape[0] * ends.shape[1])
    return int(ends.sum() * sharing) * block_of(shape) ** 2


def _sign(
    s: Shape, batches: int, heads: int, key_heads: int, rows: int, width: int, entries: int
) -> Signature:
    """`entries` is the room in the pattern's columns."""
    block = block_of(s)
    clauses = f"block({block})" * (block > 1) + " causal" * is_causal(s)
    leading = (batches, heads) if s.variant == "random" else (1, 1)
    q, k = s.tensor(batches, heads, rows, width), s.tensor(batches, key_heads, rows, width)
    pattern = i32(*leading, -(-rows // block) + 1), i32(*leading, entries)
    is_step = s.workload == STEP
    signature = s.sign(
        ops.attention_step(q, k, *pattern, clauses)
        if is_step
        else ops.sparse_attention(q, k, k, *pattern, clauses, lse=False),
        [q, k, k, *pattern, *[q] * is_step],
        2 * batches * heads * entries * block * width * s.element_bytes,
        f"{batches} x {heads} heads on {key_heads}, {rows} x {width} {s.element}, "
        f"{entries} {'blocks' if block > 1 else 'entries'}",
    )
    if s.variant == "random":
        return signature
    # Only a static size of 1 shares a pattern.
    return replace(signature, program=signature.program.replace("<?x?x?xi32", "<1x1x?xi32"))


def _positions(variant: str, rows: int, entries: int, rng: np.random.Generator) -> Array:
    """`row * rows + column` for each entry of one pattern, in the order of the rows."""
    if variant == "random":
        return np.sort(rng.choice(rows * rows, entries, replace=False))
    if variant == "graph":
        weights = rng.permutation(np.arange(1, rows + 1) ** -0.7)
        owners = np.arange(rows).repeat(rng.multinomial(entries, weights / weights.sum()))
        return owners * rows + rng.integers(0, rows, entries)
    i = np.arange(rows)[:, None]
    if variant == "BigBird":
        keep = (np.abs(i - i.T) <= 1) | (np.minimum(i, i.T) == 0) | (np.maximum(i, i.T) == rows - 1)
        keep[i, np.argsort(rng.random(keep.shape) + keep)[:, :3]] = True
        return np.flatnonzero(keep)
    width = entries // rows
    j = i + np.arange(width) - (width - 1 if variant.startswith("window") else width // 2)
    return np.asarray((i * rows + j)[(j >= 0) & (j < rows)])


def _make(shape: Shape, source: Source, *kinds: Type) -> list[Any]:
    floats = [source.normal(kind) for kind in kinds[:3] + kinds[5:]]
    offsets, columns = (np.full(sizes_of(kind), -1, np.int32) for kind in kinds[3:5])
    rows = offsets.shape[2] - 1
    for at in np.ndindex(offsets.shape[:2]):
        positions = _positions(shape.variant, rows, columns.shape[2], source.rng)
        offsets[at] = np.searchsorted(positions, np.arange(rows + 1) * rows)
        columns[at][: len(positions)] = positions % rows
    return [*floats[:3], offsets, columns, *floats[3:]]


FORWARD = Workload("attention", _sign, _make)
STEP = Workload("attention_step", _sign, _make)

_ON_TENSOR_CORES = {"launches": 1, "mma_share": 0.12}
_FORWARD = [
    Shape(
        "attention-random",
        FORWARD,
        "f32",
        (1, 16, 16, 4096, 64, 4096 * 4096 // 20),
        {"launches": 3, "traffic": 1.15, "per_entry": 20},
        "random",
    ),
    Shape(
        "attention-graph", FORWARD, "f32", (1, 8, 8, 169000, 32, 2500000), {"balance": 4}, "graph"
    ),
    Shape(
        "attention-bigbird",
        FORWARD,
        "bf16",
        (8, 12, 12, 4096, 64, 640),
        _ON_TENSOR_CORES | {"launches": 2, "balance": 2},
        "BigBird",
        simulated=(1, 12, 12, 4096, 64, 640),
    ),
    Shape(
        "attention-window",
        FORWARD,
        "bf16",
        (1, 32, 8, 32768, 128, 512 * 64),
        _ON_TENSOR_CORES,
        "window",
        simulated=(1, 4, 1, 5120, 128, 80 * 64),
    ),
    Shape(
        "attention-longformer",
        FORWARD,
        "bf16",
        (8, 12, 12, 4096, 64, 4096 * 513),
        {"per_entry": 0.8},
        "band",
        simulated=(2, 12, 12, 4096, 64, 4096 * 513),
    ),
]
_SIMULATED_STEPS = [
    (1, 1, 1, 4096, 64, 4096 * 4096 // 20),
    (1, 8, 8, 21125, 32, 312500),
    (1, 2, 2, 4096, 64, 640),
    (1, 4, 1, 2048, 128, 32 * 16),
    (1, 4, 4, 2048, 64, 2048 * 513),
]

_BIGBIRD, _WINDOW, _LONGFORMER = _FORWARD[2:]
_WIDE = replace(
    _WINDOW,
    name="attention-wide",
    sizes=(1, 16, 8, 8192, 256, 128 * 64),
    target="sm_80",
    simulated=(1, 2, 1, 2048, 256, 32 * 16),
)
_STEP_BUDGETS: dict[str, dict[str, float]] = {_LONGFORMER.name: {"transposition": 1}}
_ON_WGMMA = {"wgmma_share": 1, "per_entry": 0.3}


def _on_hopper(shape: Shape, name: str, budget: dict[str, float], **changes: Any) -> Shape:
    return replace(shape, name=f"hopper-{name}", target="sm_90a", budget=budget, **changes)


BENCH = [
    *_FORWARD,
    _WIDE,
    _on_hopper(_BIGBIRD, "bigbird", _ON_WGMMA | {"launches": 2, "balance": 2}),
    _on_hopper(_WINDOW, "window", _ON_WGMMA | {"launches": 1}),
    _on_hopper(
        _WINDOW,
        "window-128",
        _ON_WGMMA | {"launches": 1},
        variant="window of 128s",
        sizes=(1, 32, 8, 32768, 128, 256 * 32),
        simulated=(1, 2, 1, 5120, 128, 40 * 32),
    ),
    _on_hopper(
        _LONGFORMER, "longformer", {"wgmma_share": 1}, simulated=(1, 12, 12, 2048, 64, 2048 * 513)
    ),
    _on_hopper(_WIDE, "wide", {"wgmma_share": 1}),
    *(
        replace(
            s,
            name=f"{s.name}-step",
            workload=STEP,
            budget={"gradient": 4} | _STEP_BUDGETS.get(s.name, {}),
            simulated=sizes,
        )
        for s, sizes in zip(_FORWARD, _SIMULATED_STEPS, strict=True)
    ),
]
SMALL = [
    Shape("heads-f32", FORWARD, "f32", (1, 2, 2, 64, 64, 900), variant="random"),
    Shape("heads-bf16", FORWARD, "bf16", (1, 2, 1, 50, 128, 700), variant="graph"),
    Shape("heads-f64", STEP, "f64", (1, 1, 1, 30, 20, 200), variant="graph"),
    Shape("blocks", STEP, "f16", (1, 2, 1, 150, 128, 6), variant="window"),
    Shape("band", STEP, "bf16", (1, 1, 1, 130, 32, 130 * 41), variant="band"),
    Shape("cut-blocks", FORWARD, "bf16", (1, 1, 1, 1280, 8, 196), variant="BigBird"),
    Shape("wide-blocks", STEP, "f16", (1, 1, 1, 150, 256, 6), variant="window"),
    *(
        Shape(f"hopper-{name}", FORWARD, element, sizes, variant=variant, target="sm_90a")
        for name, element, sizes, variant in [
            ("blocks", "f16", (1, 2, 1, 600, 128, 50), "window"),
            ("cut-blocks", "bf16", (1, 1, 1, 1280, 40, 196), "BigBird"),
            ("band", "bf16", (1, 2, 1, 330, 256, 330 * 141), "band"),
        ]
    ),
]
LARGE = [Shape("large-attention", FORWARD, "bf16", (1, 17, 17, 2**20, 128, 2**23), variant="band")]

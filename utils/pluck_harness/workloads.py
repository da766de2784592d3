"""The inputs of each benchmark shape."""

from __future__ import annotations

import numpy as np

from .data import make_scores
from .shapes import Shape
from .types import DTYPES, Array


def make_pattern(shape: Shape, rng: np.random.Generator) -> list[Array]:
    """The offsets and columns of an attention shape."""
    _, rows, _, entries = shape.sizes
    offsets, columns = [], []
    for _ in range(shape.inputs[3].sizes[1] or 1):
        if shape.variant == "graph":
            weights = rng.permutation(np.arange(1, rows + 1) ** -0.7)
            degrees = rng.multinomial(entries, weights / weights.sum())
            columns.append(rng.integers(0, rows, entries))
        else:
            chosen = np.sort(rng.choice(rows * rows, entries, replace=False))
            degrees = np.bincount(chosen // rows, minlength=rows)
            columns.append(chosen % rows)
        offsets.append(np.concatenate([[0], degrees.cumsum()]))
    return [np.array([offsets], np.int32), np.array([columns], np.int32)]


def make_indices(shape: Shape) -> list[Array]:
    """The inputs that say where data goes: ids, counts or a pattern."""
    rng = np.random.default_rng(0)
    a, _, c, *rest = shape.sizes
    if shape.op == "lookup":
        return [rng.integers(0, a, c, np.int32)]
    if shape.op == "re_routing":
        return [rng.multinomial(a, rng.dirichlet(np.full(c * rest[0], 4.0))).reshape(c, rest[0])]
    return make_pattern(shape, rng) if shape.op == "attention" else []


def make_inputs(shape: Shape, kind: str = "normal") -> list[Array]:
    a, b, c, *_ = shape.sizes
    if shape.op == "top_k":
        return [make_scores(kind, (a, b), shape.element)]
    rng = np.random.default_rng(1)
    if shape.op == "attention":
        return [*rng.standard_normal((3, 1, a, b, c), np.float32), *make_indices(shape)]
    dtype = DTYPES[shape.element]
    rows = rng.integers(0, 2**64, (a, b * dtype.itemsize // 8), np.uint64).view(dtype)
    return [rows, *make_indices(shape), *([rng.random(a, np.float32)] if shape.variant else [])]

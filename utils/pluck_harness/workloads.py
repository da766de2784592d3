"""The inputs of each benchmark shape."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from .data import make_scores
from .signatures import BLOCK_PATTERNS, Shape
from .types import DTYPES, Array, Type

Rng = np.random.Generator


def _positions(variant: str, rows: int, entries: int, rng: Rng) -> Array:
    """`row * rows + column` for each entry of one pattern, in the order of the rows."""
    if variant == "random":
        return np.sort(rng.choice(rows * rows, entries, replace=False))
    if variant == "graph":
        weights = rng.permutation(np.arange(1, rows + 1) ** -0.7)
        owners = np.arange(rows).repeat(rng.multinomial(entries, weights / weights.sum()))
        return owners * rows + rng.integers(0, rows, entries)
    i, j = np.indices((rows, rows), sparse=True)
    if variant == "BigBird":
        keep = (np.abs(i - j) <= 1) | (np.minimum(i, j) == 0) | (np.maximum(i, j) == rows - 1)
        keep[i, np.argsort(rng.random(keep.shape) + keep)[:, :3]] = True
    elif variant == "window":
        keep = (j <= i) & (i - j < entries // rows)
    else:
        keep = np.abs(i - j) <= entries // rows // 2
    return np.flatnonzero(keep)


def _pattern(shape: Shape, rng: Rng) -> list[Array]:
    offsets, columns = (np.full(_sizes(kind), -1, np.int32) for kind in shape.signature.inputs[3:5])
    rows = offsets.shape[2] - 1
    for at in np.ndindex(offsets.shape[:2]):
        positions = _positions(shape.variant, rows, columns.shape[2], rng)
        offsets[at] = np.searchsorted(positions, np.arange(rows + 1) * rows)
        columns[at][: len(positions)] = positions % rows
    return [offsets, columns]


def count_pairs(shape: Shape, inputs: list[Array]) -> int:
    """The queries and keys that an attention shape's pattern pairs, over all heads."""
    entries = np.broadcast_to(inputs[3][..., -1], inputs[0].shape[:2]).sum()
    return int(entries) * (64 * 64 if shape.variant in BLOCK_PATTERNS else 1)


def _sizes(kind: Type) -> tuple[int, ...]:
    return tuple(size or 0 for size in kind.sizes)


def _any_bits(kind: Type, rng: Rng) -> Array:
    rows, width = _sizes(kind)
    dtype = DTYPES[kind.element]
    return rng.integers(0, 2**64, (rows, width * dtype.itemsize // 8), np.uint64).view(dtype)


def _normal(kind: Type, rng: Rng) -> Array:
    """Large arrays repeat after a prime number of elements, which is faster to make."""
    numbers = rng.standard_normal(min(math.prod(_sizes(kind)), 4194301), np.float32)
    return np.resize(numbers.astype(DTYPES[kind.element]), _sizes(kind))


def _lookup(shape: Shape, rng: Rng, table: Type, ids: Type) -> list[Array]:
    return [_any_bits(table, rng), rng.integers(0, shape.sizes[0], _sizes(ids), np.int32)]


def _bag(shape: Shape, rng: Rng, table: Type, ids: Type, _: Type) -> list[Array]:
    rows, _width, bags, size = shape.sizes
    weights = 1 / rng.permutation(np.arange(1, bags + 1))
    sizes = (
        rng.multinomial(bags * size, weights / weights.sum()) if shape.variant else [size] * bags
    )
    offsets = np.cumsum([0, *sizes]).astype(np.int32)
    return [_normal(table, rng), rng.integers(0, rows, _sizes(ids), np.int32), offsets]


def _lookup_grad(shape: Shape, rng: Rng, grad: Type, ids: Type) -> list[Array]:
    """Frequent ids are low ones, as in a tokenizer's vocabulary."""
    ranks = np.arange(1, shape.sizes[0] + 1)
    weights = {"": ranks > 0, "Zipf": ranks**-1.15, "3 ids": ranks <= 3}[shape.variant]
    chosen = rng.choice(len(ranks), _sizes(ids), p=weights / weights.sum())
    return [_normal(grad, rng), chosen.astype(np.int32)]


def _sgd_step(shape: Shape, rng: Rng, table: Type, ids: Type, grad: Type) -> list[Array]:
    return [
        _normal(table, rng),
        rng.integers(0, shape.sizes[0], _sizes(ids), np.int32),
        _normal(grad, rng),
    ]


def _gate(_: Shape, rng: Rng, logits: Type, bias: Type) -> list[Array]:
    return [_normal(logits, rng), _normal(bias, rng) / 10]


def _dispatch(shape: Shape, rng: Rng, tokens: Type, _: Type) -> list[Array]:
    count, _width, k, experts = shape.sizes
    return [_any_bits(tokens, rng), rng.random((count, experts)).argsort()[:, :k].astype(np.int32)]


def _combine(_: Shape, rng: Rng, rows: Type, slots: Type, weights: Type) -> list[Array]:
    order = rng.permutation(_sizes(rows)[0]).reshape(_sizes(slots)).astype(np.int32)
    return [_normal(rows, rng), order, _normal(weights, rng)]


def _re_routing(shape: Shape, rng: Rng, tokens: Type, counts: Type, *scales: Type) -> list[Array]:
    shares = rng.dirichlet(np.full(np.prod(_sizes(counts)), 4.0))
    if shape.variant == "one expert":
        shares = shares * (np.arange(len(shares)) % shape.sizes[3] == 0)
        shares /= shares.sum()
    runs = rng.multinomial(shape.sizes[0], shares).reshape(_sizes(counts))
    return [_any_bits(tokens, rng), runs, *(_normal(kind, rng) for kind in scales)]


def _attention(shape: Shape, rng: Rng, *kinds: Type) -> list[Array]:
    floats = [_normal(kind, rng) for kind in kinds[:3] + kinds[5:]]
    return [*floats[:3], *_pattern(shape, rng), *floats[3:]]


MAKERS: dict[str, Callable[..., list[Array]]] = {
    "lookup": _lookup,
    "bag": _bag,
    "lookup_grad": _lookup_grad,
    "sgd_step": _sgd_step,
    "gate": _gate,
    "dispatch": _dispatch,
    "re_routing": _re_routing,
    "combine": _combine,
    "attention": _attention,
    "attention_step": _attention,
}


def make_inputs(shape: Shape, kind: str = "normal") -> list[Array]:
    """`kind` names top-k's scores."""
    if shape.op == "top_k":
        return [make_scores(kind, shape.sizes[:2], shape.element)]
    return MAKERS[shape.op](shape, np.random.default_rng(0), *shape.signature.inputs)

"""Lookups, bags, their gradients and updates."""

from __future__ import annotations

from typing import Any

import numpy as np

from pluck_harness.types import Type

from .shape import Shape, Signature, Source, Workload, i32, one_launch, sizes_of


def _draw_ids(shape: Shape, source: Source, ids: Type) -> Any:
    """The first names the table's last row, whose offset is the largest."""
    drawn = source.rng.integers(0, shape.sizes[0], sizes_of(ids), np.int32)
    drawn[0] = shape.sizes[0] - 1
    return drawn


def _sign_lookup(s: Shape, rows: int, width: int, ids: int) -> Signature:
    row_bytes = width * s.element_bytes
    return s.sign_op(
        "embedding_lookup",
        {"table": s.tensor(rows, width), "ids": i32(ids)},
        "",
        [s.tensor(ids, width)],
        ids * (2 * row_bytes + (4 if row_bytes < 1024 else 0)),
        f"{ids} ids, {rows} x {width} {s.element}",
    )


def _make_lookup(shape: Shape, source: Source, table: Type, ids: Type) -> list[Any]:
    return [source.any_bits(table), _draw_ids(shape, source, ids)]


def _sign_bag(s: Shape, rows: int, width: int, bags: int, size: int) -> Signature:
    """The variant "skewed" gives the bags sizes that follow a power law."""
    return s.sign_op(
        "embedding_bag",
        {"table": s.tensor(rows, width), "ids": i32(bags * size), "offsets": i32(bags + 1)},
        "mode(sum)",
        [s.tensor(bags, width)],
        bags * (size + 1) * width * s.element_bytes,
        f"{bags} bags of {size}, {rows} x {width} {s.element}",
    )


def _make_bag(
    shape: Shape, source: Source, table: Type, ids: Type, _: Type, *others: Type
) -> list[Any]:
    bags, size = shape.sizes[2:]
    weights = 1 / source.rng.permutation(np.arange(1, bags + 1))
    sizes = np.full(bags, size)
    if shape.variant:
        sizes = source.rng.multinomial(bags * size, weights / weights.sum())
    offsets = np.cumsum([0, *sizes]).astype(np.int32)
    inputs = [source.normal(table), _draw_ids(shape, source, ids), offsets]
    return [*inputs, *map(source.normal, others)]


def _sign_lookup_grad(s: Shape, rows: int, width: int, ids: int) -> Signature:
    """The variant is how the ids are spread: evenly, by "Zipf" or over "3 ids"."""
    return s.sign_op(
        "embedding_lookup_grad",
        {"grad": s.tensor(ids, width), "ids": i32(ids)},
        "",
        [s.tensor(rows, width)],
        (ids + rows) * width * s.element_bytes,
        f"{ids} ids, {rows} x {width} {s.element}",
        rows=rows,
    )


def _make_lookup_grad(shape: Shape, source: Source, grad: Type, ids: Type) -> list[Any]:
    """Frequent ids are low ones, as in a tokenizer's vocabulary."""
    ranks = np.arange(1, shape.sizes[0] + 1)
    weights = {"": ranks > 0, "Zipf": ranks**-1.15, "3 ids": ranks <= 3}[shape.variant]
    chosen = source.rng.choice(len(ranks), sizes_of(ids), p=weights / weights.sum())
    if not shape.variant:
        chosen[0] = len(ranks) - 1
    return [source.normal(grad), chosen.astype(np.int32)]


def _sign_table_ops(s: Shape, rows: int, width: int, bags: int, size: int) -> Signature:
    """The remaining ops on a table, side by side. It is for checks, not for times.

    The sparse gradient feeds two updates, so it is fused into neither.
    """
    table, ids, offsets = s.tensor(rows, width), i32(bags * size), i32(bags + 1)
    grad, values = s.tensor(bags, width), s.tensor(bags * size, width)
    weights = s.tensor(bags * size)
    results = f"{table}, {weights}, {table}, {table}, {table}, {table}"
    program = f"""func.func @f(%t: {table}, %i: {ids}, %o: {offsets}, %g: {grad}, %v: {values})
    -> ({results}) {{
  %0 = pluck.embedding_bag_grad %g, %i, %o rows({rows}) mode(max) table(%t : {table})
      : {grad}, {ids}, {offsets} -> {table}
  %1 = pluck.embedding_bag_weights_grad %g, %t, %i, %o
      : {grad}, {table}, {ids}, {offsets} -> {weights}
  %2 = pluck.embedding_renorm %t, %i max_norm(1) : {table}, {ids} -> {table}
  %3 = pluck.embedding_update %t, %i, %v mode(set) : {table}, {ids}, {values} -> {table}
  %rows, %d, %n = pluck.embedding_lookup_sparse_grad %v, %i rows({rows})
      : {values}, {ids} -> {ids}, {values}, tensor<i64>
  %4 = pluck.embedding_update %t, %rows, %d mode(add) : {table}, {ids}, {values} -> {table}
  %squares = arith.mulf %t, %t : {table}
  %5, %sums = pluck.embedding_adagrad %t, %squares, %rows, %d rate(0.5)
      : {table}, {table}, {ids}, {values} -> {table}, {table}
  return %0, %1, %2, %3, %4, %5 : {results}
}}
"""
    return s.sign(program, [table, ids, offsets, grad, values], 1024, "")


LOOKUP = Workload("lookup", _sign_lookup, _make_lookup)
BAG = Workload("bag", _sign_bag, _make_bag)
GRADIENT = Workload("lookup_grad", _sign_lookup_grad, _make_lookup_grad)
TABLE_OPS = Workload("table_ops", _sign_table_ops, _make_bag)

_BAGS = {"launches": 2, "traffic": 1.1, "issue": 30}
_DENSE = {"launches": 8, "traffic": 1.15}
_SKEWED = _DENSE | {"balance": 2}
_LLAMA, _GPT2 = (128256, 4096, 32768), (50257, 768, 65536)

BENCH = [
    Shape("lookup-llama", LOOKUP, "bf16", _LLAMA, one_launch(1.05, 15)),
    Shape("lookup-gpt2", LOOKUP, "f32", _GPT2, one_launch(1.05, 15)),
    Shape("lookup-narrow", LOOKUP, "f32", (10**6, 32, 2**20), one_launch(1.15, 40)),
    *(
        Shape(
            name,
            BAG,
            "f32",
            (10**7, 128, 8192, 100),
            _BAGS | more,
            variant,
            simulated=(10**6, 128, 8192, 100),
        )
        for name, variant, more in [("bags", "", {}), ("bags-skewed", "skewed", {"balance": 2})]
    ),
    Shape("grad-llama", GRADIENT, "bf16", _LLAMA, _DENSE),
    Shape("grad-gpt2", GRADIENT, "f32", _GPT2, _DENSE),
    Shape("grad-llama-zipf", GRADIENT, "bf16", _LLAMA, _SKEWED, "Zipf"),
    Shape("grad-gpt2-zipf", GRADIENT, "f32", _GPT2, _SKEWED, "Zipf"),
    Shape("grad-llama-3", GRADIENT, "bf16", _LLAMA, _SKEWED, "3 ids"),
    Shape("grad-gpt2-3", GRADIENT, "f32", _GPT2, _SKEWED, "3 ids"),
]
SMALL = [
    Shape("narrow-rows", LOOKUP, "f16", (50, 24, 300)),
    Shape("wide-rows", LOOKUP, "f32", (50, 1500, 40)),
    Shape("few-bags", BAG, "f16", (50, 72, 20, 30), variant="skewed"),
    Shape("hot-ids", GRADIENT, "bf16", (60, 40, 500), variant="Zipf"),
    Shape("table-ops", TABLE_OPS, "f32", (1500, 4, 42, 100)),
]
LARGE = [
    Shape("large-lookup", LOOKUP, "f16", (2**21 + 1, 1024, 4096)),
    Shape("large-grad", GRADIENT, "f16", (2**21 + 1, 1024, 4096)),
]

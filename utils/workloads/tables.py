"""A recommender's many tables, and steps of their optimizers.

A shape's sizes are the tables, the rows of the largest, the bags, and the longest bag's ids. If
that is 0, the ids are a lookup's. A step's variant names its optimizer, and perhaps Zipf ids.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pluck_harness import table_programs
from pluck_harness.table_programs import Table
from pluck_harness.types import Type

from .shape import Shape, Signature, Source, Workload, i32, sizes_of

RATE = 0.5
_WIDTHS = (64, 16, 128, 32, 48, 96, 24)


def list_tables(shape: Shape) -> list[Table]:
    """From the first table on, their rows fall to 100. Their bags have unlike mean lengths."""
    count, largest, bags, longest = shape.sizes
    rank = {"Adagrad": 2, "row-wise": 1}.get(shape.variant.partition(" ")[0], 0)
    tables = []
    for i, rows in enumerate(np.geomspace(largest, 100, count).round().astype(int).tolist()):
        sizes = (rows, _WIDTHS[i % len(_WIDTHS)])
        state = Type("f32", sizes[:rank]) if rank else None
        length = 1 + (count - 1 + 7 * i) % count * (longest // 2) // count if longest else 1
        offsets = i32(bags + 1) if longest else None
        tables.append(Table(shape.tensor(*sizes), state, i32(bags * length), offsets))
    return tables


def group(shape: Shape, tensors: Sequence[Any]) -> Iterator[tuple[Any, ...]]:
    """Each table, its state, its ids and its offsets, with None for what it lacks."""
    given = iter(tensors)
    for t in list_tables(shape):
        yield tuple(kind and next(given) for kind in (t.table, t.state, t.ids, t.offsets))


def _hide_sizes(table: Table) -> Table:
    kinds = {name: x for name, x in vars(table).items() if isinstance(x, Type)}
    hidden: dict[str, Any] = {n: Type(x.element, (None,) * len(x.sizes)) for n, x in kinds.items()}
    return replace(table, **hidden)


def _count_bytes(table: Table, is_step: bool) -> int:
    """A row for each id and the ids, and then the result, or each distinct row both ways."""
    (rows, width), (ids,) = sizes_of(table.table), sizes_of(table.ids)
    row_bytes = width * table.table.element_bytes
    if not is_step:
        return ids * (row_bytes + 4) + sizes_of(table.pooled)[0] * row_bytes
    state_bytes = 4 * math.prod(sizes_of(table.state)[1:]) if table.state else 0
    distinct = round(-rows * math.expm1(-ids / rows))
    return ids * (row_bytes + 4) + 2 * distinct * (row_bytes + state_bytes)


def _sign(s: Shape, count: int, largest: int, bags: int, longest: int) -> Signature:
    tables, is_step = list_tables(s), s.op == "table_step"
    inputs = [kind for t in tables for kind in t.arguments(0).values()]
    inputs += [s.tensor(bags, sum(sizes_of(t.table)[1] for t in tables))] * is_step
    declared = list(map(_hide_sizes, tables)) if s.is_dynamic else tables
    program = table_programs.step(declared, RATE) if is_step else table_programs.pool(declared)
    ids = f"{bags} bags of 1 to {longest}" if longest else f"{bags} ids"
    held = f"{count} tables of up to {largest} rows," if count > 1 else f"{largest} x {_WIDTHS[0]}"
    floor = sum(_count_bytes(t, is_step) for t in tables)
    return s.sign(program, inputs, floor, f"{ids}, {held} {s.element}")


def _make(shape: Shape, source: Source, *kinds: Type) -> list[Any]:
    rng, bags, tensors = source.rng, shape.sizes[2], []
    for t in list_tables(shape):
        rows, count = sizes_of(t.table)[0], sizes_of(t.ids)[0]
        tensors.append(source.normal(t.table))
        if t.state:
            tensors.append(abs(source.normal(t.state)) + 1)
        ids = rng.zipf(1.15, count) if "Zipf" in shape.variant else rng.integers(rows, size=count)
        tensors.append((ids % rows).astype(np.int32))
        if t.offsets:
            # Each bag has the mean length, but one gives some of its ids to its neighbour.
            offsets = np.arange(bags + 1) * (count // bags)
            offsets[1:-1:2] += rng.integers(1 - count // bags, count // bags, bags // 2)
            tensors.append(offsets.astype(np.int32))
    return [*tensors, *map(source.normal, kinds[len(tensors) :])]


TABLES = Workload("tables", _sign, _make)
STEP = Workload("table_step", _sign, _make)

_ONE, _MANY = (1, 10**6, 65536, 0), (26, 2 * 10**6, 2048, 100)
_ONE_PASS = {"launches": 6, "traffic": 1.4}

BENCH = [
    Shape(
        "tables",
        TABLES,
        "f32",
        _MANY,
        {"launches": 2, "cost": 1.25},
        simulated=(26, 10**5, 2048, 100),
    ),
    Shape("sgd-step", STEP, "f32", _ONE, _ONE_PASS, "SGD"),
    Shape("adagrad-step", STEP, "f32", _ONE, _ONE_PASS, "Adagrad"),
    Shape("row-wise-zipf", STEP, "f32", _ONE, _ONE_PASS | {"balance": 2}, "row-wise Adagrad, Zipf"),
    Shape(
        "tables-step", STEP, "f32", _MANY, {"launches": 10}, "SGD", simulated=(26, 2**20, 256, 100)
    ),
]
SMALL = [
    Shape("few-tables", TABLES, "f16", (4, 300, 20, 12)),
    Shape("few-steps", STEP, "f32", (3, 300, 20, 12), variant="row-wise Adagrad, Zipf"),
]
LARGE: list[Shape] = []

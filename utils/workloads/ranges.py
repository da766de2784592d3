"""Each op's range of sizes, as a grid with odd and round sizes, and the budgets over it.

Every size is dynamic. The budgets are for 1 MiB of input or more, and a shape has little more than
that, since a launch's fixed costs weigh most there.
"""

from __future__ import annotations

import itertools
import math
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from pluck_harness.types import Type

from . import elements, embedding, moe, top_k
from .shape import Shape, Workload

ELEMENTS = ("f32", "f16", "bf16")
LEAST_BYTES = 2**20
# On a card, a shape of this size takes many times as long as a launch.
GROWN_BYTES = 2**26
# Two rows for each multiprocessor of an H100.
LEAST_ROWS = 264
MOST_BLOCKS_WANTED = 128

Axis = tuple[str, tuple[int, ...]]
# A workload's sizes and their budget.
Point = tuple[tuple[int, ...], dict[str, float]]


@dataclass(frozen=True)
class Range:
    name: str
    workload: Workload
    across: Axis
    down: Axis
    # Takes an element's bytes and a value of each axis. It gives nothing outside the range.
    place: Callable[[int, int, int], Point | None]
    variant: str = ""
    # Which of the workload's sizes grow with the batch.
    batched: tuple[int, ...] = (0,)

    def _locate(self, element: str, x: int, y: int) -> Shape | None:
        point = self.place(Type(element, ()).element_bytes, x, y)
        if not point:
            return None
        return Shape(self.name, self.workload, element, *point, self.variant, is_dynamic=True)

    def shapes(self) -> Iterator[tuple[int, int, Shape]]:
        for element, x, y in itertools.product(ELEMENTS, self.across[1], self.down[1]):
            if shape := self._locate(element, x, y):
                yield x, y, shape

    def for_a_card(self) -> list[Shape]:
        """The grid in the peers' two types, and again with large batches. Names are unique."""
        shapes = {}
        for shape in (shape for _, _, shape in self.shapes() if shape.element != "f16"):
            grown = max(GROWN_BYTES // shape.signature.floor_bytes, 1)
            for factor in (1, grown):
                sizes = [x * factor if i in self.batched else x for i, x in enumerate(shape.sizes)]
                name = f"{self.name}: {'x'.join(map(str, sizes))} {shape.element}"
                shapes[name] = replace(shape, name=name, sizes=tuple(sizes))
        return list(shapes.values())

    def draw(self, rng: random.Random) -> Shape:
        """A shape anywhere in the range. Each axis is uniform in its logarithm."""
        while True:
            x, y = (
                round(math.exp(rng.uniform(math.log(values[0]), math.log(values[-1]))))
                for _, values in (self.across, self.down)
            )
            if shape := self._locate(rng.choice(ELEMENTS), x, y):
                return shape


def _count(row_bytes: int, least: int = 1) -> int:
    """An odd number of rows that make enough input."""
    return max(-(-LEAST_BYTES // row_bytes), least) | 1


def _top_k(unit: int, size: int, k: int) -> Point | None:
    budget = {"cost": 2.5 if k > size / 16 else 1.5}
    return ((_count(size * unit, LEAST_ROWS), size, k), budget) if k <= size else None


def _decoding(k: int, unit: int, size: int, rows: int) -> Point | None:
    budget = {"cost": 1.5, "blocks": min(8 * rows, MOST_BLOCKS_WANTED)}
    return ((rows, size, k), budget) if rows * size * unit >= LEAST_BYTES else None


def _columns(unit: int, size: int, k: int) -> Point | None:
    return ((_count(size * unit, LEAST_ROWS), size, k), {"cost": 2.5}) if k <= size else None


def _gate(unit: int, experts: int, k: int, groups: tuple[int, ...] = ()) -> Point | None:
    return ((_count(experts * unit), experts, k, *groups), {"cost": 2}) if k <= experts else None


def _is_whole_row(row_bytes: int) -> bool:
    """A shorter row wastes too much of the sectors of 32 bytes that it lies in."""
    return row_bytes >= (256 if row_bytes % 32 else 64)


def _lookup(unit: int, width: int, mib: int) -> Point | None:
    ids = mib * _count(width * unit)
    return ((ids, width, ids), {"cost": 1.25}) if _is_whole_row(width * unit) else None


def _bags(unit: int, width: int, length: int) -> Point | None:
    bags = _count(width * unit * length, LEAST_ROWS)
    sizes = _count(width * unit), width, bags, length
    return (sizes, {"cost": 1.25}) if _is_whole_row(width * unit) else None


def _gradient(unit: int, width: int, percent: int) -> Point | None:
    ids, budget = _count(width * unit), {"cost": 1.5 if width * unit >= 256 else 2.5}
    return ((ids * 100 // percent, width, ids), budget) if width * unit >= 64 else None


def _routing_budget(result_bytes: int) -> dict[str, float]:
    return {"cost": 2, "blocks": min(result_bytes // 2**14, MOST_BLOCKS_WANTED)}


def _dispatch(unit: int, width: int, tokens: int) -> Point:
    return (tokens, width, 8, 256), _routing_budget(8 * tokens * width * unit)


def _combine(unit: int, width: int, tokens: int) -> Point:
    return (tokens, width, 8), _routing_budget(tokens * width * unit)


def _rows(unit: int, size: int, mib: int) -> Point:
    return (mib * _count(size * unit), size), {"cost": 1.25, "launches": 1}


_LENGTHS = "Scores in a row", (32, 61, 128, 333, 1024, 2500, 8192, 32771, 70001, 2**18)
_LONG = "Scores in a row", (32768, 50257, 128256, 2**18)
_BATCH = "Rows", (2, 9, 17, 33, 100, 263)
_WIDTHS = "Elements in a row", (16, 32, 48, 65, 129, 200, 768, 1023, 4096)
_MODELS = "Elements in a token", (1024, 1031, 2880, 7168)
_TOKENS = "Tokens", (1, 3, 17, 130, 1000)
_EXPERTS = "Experts", (8, 9, 16, 33, 60, 97, 128, 160, 256, 385, 512)
_CHOICES = "k", (1, 2, 6, 10)
_MIB = "MiB of input", (1, 9)

RANGES = [
    Range("Top-k", top_k.TOP_K, _LENGTHS, ("k", (1, 2, 8, 20, 64, 150, 512, 2048)), _top_k),
    *(
        Range(
            f"Top-k of a decoding batch, k {k}",
            top_k.TOP_K,
            _LONG,
            _BATCH,
            partial(_decoding, k),
            batched=(),
        )
        for k in (20, 256)
    ),
    Range(
        "Top-k of columns",
        top_k.COLUMNS,
        ("Scores in a column", (32, 100, 1024, 9001)),
        ("k", (1, 8, 64)),
        _columns,
    ),
    Range("Gate, softmax", moe.SOFTMAX_GATE, _EXPERTS, _CHOICES, _gate),
    Range("Gate, renormalized", moe.SOFTMAX_GATE, _EXPERTS, _CHOICES, _gate, "renormalize"),
    Range("Gate, sigmoid and bias", moe.GATE, _EXPERTS, _CHOICES, partial(_gate, groups=(1, 1))),
    Range("Lookup", embedding.LOOKUP, _WIDTHS, _MIB, _lookup, batched=(0, 2)),
    Range("Bags", embedding.BAG, _WIDTHS, ("Ids in a bag", (1, 3, 20, 101)), _bags, batched=(0, 2)),
    Range(
        "Dense gradient",
        embedding.GRADIENT,
        _WIDTHS,
        ("Ids for 100 rows", (10, 100, 1000)),
        _gradient,
        batched=(0, 2),
    ),
    Range("Dispatch", moe.DISPATCH, _MODELS, _TOKENS, _dispatch, batched=()),
    Range("Combine", moe.COMBINE, _MODELS, _TOKENS, _combine, batched=()),
    *(
        Range(
            f"The {op} of rows" if op != "square" else "Elementwise square",
            elements.ROWS,
            ("Elements in a row", (32, 77, 256, 1000, 4097, 16384)),
            _MIB,
            _rows,
            op,
        )
        for op in ("square", "maximum", "softmax")
    ),
]

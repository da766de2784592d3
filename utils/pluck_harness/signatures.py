"""What a benchmark shape's sizes mean for each op."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from . import ops
from .types import DTYPES, Type


@dataclass(frozen=True)
class Signature:
    program: str
    inputs: list[Type]
    # What any kernel must move.
    floor_bytes: int
    description: str


@dataclass(frozen=True)
class Shape:
    name: str
    op: str
    element: str
    # The arguments of the op's function in `SIGNATURES`.
    sizes: tuple[int, ...]
    # Bounds by the name of a figure: lower ones for those in `AT_LEAST`, else upper ones.
    budget: dict[str, float] = field(default_factory=dict)
    # A clause, or a kind of data.
    variant: str = ""
    target: str = "sm_90"
    # Smaller sizes for the simulator, where the real ones would take it minutes.
    simulated: tuple[int, ...] = ()

    @property
    def signature(self) -> Signature:
        return SIGNATURES[self.op](self, *self.sizes)

    @property
    def element_bytes(self) -> int:
        return DTYPES[self.element].itemsize

    def tensor(self, *sizes: int) -> Type:
        return Type(self.element, sizes)

    def describe(self, text: str) -> str:
        return f"{text}, {self.variant}" if self.variant else text


AT_LEAST = {"blocks", "mma_share"}


def _i32(*sizes: int) -> Type:
    return Type("i32", sizes)


def _top_k(s: Shape, rows: int, size: int, k: int) -> Signature:
    return Signature(
        ops.top_k(s.tensor(rows, size), k, s.variant),
        [s.tensor(rows, size)],
        rows * (size * s.element_bytes + k * (s.element_bytes + 4)),
        s.describe(f"{rows} x {size} {s.element}, k {k}"),
    )


def _lookup(s: Shape, rows: int, width: int, ids: int) -> Signature:
    inputs, row_bytes = (s.tensor(rows, width), _i32(ids)), width * s.element_bytes
    return Signature(
        ops.embedding_lookup(*inputs),
        [*inputs],
        ids * (2 * row_bytes + (4 if row_bytes < 1024 else 0)),
        f"{ids} ids, {rows} x {width} {s.element}",
    )


def _re_routing(s: Shape, tokens: int, width: int, ranks: int, experts: int) -> Signature:
    """The variant is "scales"."""
    inputs = s.tensor(tokens, width), Type("i64", (ranks, experts))
    scales = Type("f32", (tokens,)) if s.variant == "scales" else None
    return Signature(
        ops.moe_re_routing(*inputs, scales=scales),
        [*inputs, *([scales] if scales else [])],
        2 * tokens * (width * s.element_bytes + (4 if scales else 0)),
        s.describe(f"{tokens} x {width} {s.element}, {ranks} x {experts} counts"),
    )


# The patterns that are made of 64 x 64 blocks.
BLOCK_PATTERNS = ("BigBird", "window")


def _attention(
    s: Shape, batches: int, heads: int, key_heads: int, rows: int, width: int, entries: int
) -> Signature:
    """The variant is the pattern. `entries` is the room in its columns.

    "random" has one for each head. The others are shared: "graph" has degrees that follow a power
    law, "band" and the causal "window" fill the room around the diagonal, and "BigBird" has 2
    global blocks, 3 around the diagonal and 3 at random.
    """
    block = 64 if s.variant in BLOCK_PATTERNS else 1
    clauses = "block(64)" * (block > 1) + " causal" * (s.variant == "window")
    leading = (batches, heads) if s.variant == "random" else (1, 1)
    q, k = s.tensor(batches, heads, rows, width), s.tensor(batches, key_heads, rows, width)
    pattern = _i32(*leading, -(-rows // block) + 1), _i32(*leading, entries)
    is_step = s.op == "attention_step"
    return Signature(
        ops.attention_step(q, k, *pattern, clauses)
        if is_step
        else ops.sparse_attention(q, k, k, *pattern, clauses, lse=False),
        [q, k, k, *pattern, *[q] * is_step],
        2 * batches * heads * entries * block * width * s.element_bytes,
        s.describe(
            f"{batches} x {heads} heads on {key_heads}, {rows} x {width} {s.element}, "
            f"{entries} {'blocks' if block > 1 else 'entries'}"
        ),
    )


SIGNATURES: dict[str, Callable[..., Signature]] = {
    "top_k": _top_k,
    "lookup": _lookup,
    "re_routing": _re_routing,
    "attention": _attention,
    "attention_step": _attention,
}

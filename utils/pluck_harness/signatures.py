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
SGD_RATE = 0.5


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
    """The variant is "scales", or "one expert" that takes every token."""
    inputs = s.tensor(tokens, width), Type("i64", (ranks, experts))
    scales = Type("f32", (tokens,)) if s.variant == "scales" else None
    return Signature(
        ops.moe_re_routing(*inputs, scales=scales),
        [*inputs, *([scales] if scales else [])],
        2 * tokens * (width * s.element_bytes + (4 if scales else 0)),
        s.describe(f"{tokens} x {width} {s.element}, {ranks} x {experts} counts"),
    )


def _single(
    s: Shape,
    op: str,
    inputs: dict[str, Type],
    clauses: str,
    results: list[Type],
    floor: int,
    text: str,
    **named: Type,
) -> Signature:
    program = ops.function(op, inputs, clauses, named, results)
    return Signature(program, [*inputs.values(), *named.values()], floor, s.describe(text))


def _bag(s: Shape, rows: int, width: int, bags: int, size: int) -> Signature:
    """The variant "skewed" gives the bags sizes that follow a power law."""
    return _single(
        s,
        "embedding_bag",
        {"table": s.tensor(rows, width), "ids": _i32(bags * size), "offsets": _i32(bags + 1)},
        "mode(sum)",
        [s.tensor(bags, width)],
        bags * (size + 1) * width * s.element_bytes,
        f"{bags} bags of {size}, {rows} x {width} {s.element}",
    )


def _lookup_grad(s: Shape, rows: int, width: int, ids: int) -> Signature:
    """The variant is how the ids are spread: evenly, by "Zipf" or over "3 ids"."""
    return _single(
        s,
        "embedding_lookup_grad",
        {"grad": s.tensor(ids, width), "ids": _i32(ids)},
        f"rows({rows})",
        [s.tensor(rows, width)],
        (ids + rows) * width * s.element_bytes,
        f"{ids} ids, {rows} x {width} {s.element}",
    )


def _sgd_step(s: Shape, rows: int, width: int, ids: int) -> Signature:
    """A sparse gradient and an update in place. The floor is for distinct ids."""
    inputs = s.tensor(rows, width), _i32(ids)
    return Signature(
        ops.sgd_step(*inputs, SGD_RATE),
        [*inputs, s.tensor(ids, width)],
        3 * ids * width * s.element_bytes,
        f"{ids} ids, {rows} x {width} {s.element}",
    )


def _table_ops(s: Shape, rows: int, width: int, bags: int, size: int) -> Signature:
    """The remaining ops on a table, side by side. It is for checks, not for times."""
    table, ids, offsets = s.tensor(rows, width), _i32(bags * size), _i32(bags + 1)
    grad, values, weights = (
        s.tensor(bags, width),
        s.tensor(bags * size, width),
        s.tensor(bags * size),
    )
    results = f"{table}, {weights}, {table}, {table}, {table}"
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
  return %0, %1, %2, %3, %4 : {results}
}}
"""
    return Signature(program, [table, ids, offsets, grad, values], 1024, "")


def _gate(s: Shape, tokens: int, experts: int, k: int, groups: int, kept: int) -> Signature:
    return _single(
        s,
        "moe_gate",
        {"logits": s.tensor(tokens, experts)},
        f"k({k}) score(sigmoid) groups({groups}) keep_groups({kept}) renormalize scale(2.5)",
        [Type("f32", (tokens, k)), _i32(tokens, k)],
        tokens * (experts * s.element_bytes + 8 * k),
        f"{tokens} x {experts} {s.element}, k {k}, {kept} of {groups} groups",
        bias=Type("f32", (experts,)),
    )


def _dispatch(s: Shape, tokens: int, width: int, k: int, experts: int) -> Signature:
    """The variant is "align(8)", or none."""
    rows = tokens * k + 7 * experts * bool(s.variant)
    return _single(
        s,
        "moe_dispatch",
        {"tokens": s.tensor(tokens, width), "experts": _i32(tokens, k)},
        f"num_experts({experts}) {s.variant}",
        [s.tensor(rows, width), _i32(tokens, k), _i32(experts)],
        (tokens + rows) * width * s.element_bytes,
        f"{tokens} x {width} {s.element}, {k} of {experts} experts",
    )


def _combine(s: Shape, tokens: int, width: int, k: int) -> Signature:
    return _single(
        s,
        "moe_combine",
        {"x": s.tensor(tokens * k, width), "slots": _i32(tokens, k)},
        "",
        [s.tensor(tokens, width)],
        tokens * (k + 1) * width * s.element_bytes,
        f"{tokens} x {width} {s.element}, {k} choices",
        weights=Type("f32", (tokens, k)),
    )


def _neighbours(s: Shape, rows: int, depth: int, columns: int) -> Signature:
    """A product, a softmax, and a top-k with ops to fuse on both sides."""
    x, w, y, best = (
        s.tensor(rows, depth),
        s.tensor(depth, columns),
        s.tensor(rows, columns),
        s.tensor(rows, 8),
    )
    program = f"""func.func @f(%x: {x}, %w: {w}) -> ({y}, {x}, {best}) {{
      %zeros = arith.constant dense<0.0> : {y}
      %y = linalg.matmul ins(%x, %w : {x}, {w}) outs(%zeros : {y}) -> {y}
      %p = linalg.softmax dimension(1) ins(%x : {x}) outs(%x : {x}) -> {x}
      %scores = arith.negf %x : {x}
      %best:2 = pluck.top_k %scores k(8) : {x} -> {best}, {_i32(rows, 8)}
      %q = linalg.softmax dimension(1) ins(%best#0 : {best}) outs(%best#0 : {best}) -> {best}
      return %y, %p, %q : {y}, {x}, {best}
    }}"""
    floor = (2 * rows * depth + (depth + rows) * columns) * s.element_bytes
    return Signature(program, [x, w], floor, f"{rows} x {depth} x {columns} {s.element}")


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
    "bag": _bag,
    "lookup_grad": _lookup_grad,
    "sgd_step": _sgd_step,
    "table_ops": _table_ops,
    "gate": _gate,
    "dispatch": _dispatch,
    "re_routing": _re_routing,
    "combine": _combine,
    "neighbours": _neighbours,
    "attention": _attention,
    "attention_step": _attention,
}

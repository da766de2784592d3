"""The benchmark shapes, with their floors and budgets. The bench and the GPU kit share them."""

from __future__ import annotations

from dataclasses import dataclass, field
from math import prod

from . import ops
from .types import DTYPES, Type


@dataclass(frozen=True)
class Shape:
    name: str
    op: str
    element: str
    # top_k: rows, size, k. lookup: table rows, width, ids. re_routing: tokens, width, ranks,
    # experts. attention: heads, rows, width, entries of a head.
    sizes: tuple[int, ...]
    # Upper bounds by the name of a figure, and a lower one for "blocks".
    budget: dict[str, float] = field(default_factory=dict)
    # A clause for top_k, "scales" for re_routing, "graph" for attention.
    variant: str = ""
    target: str = "sm_90"

    @property
    def inputs(self) -> list[Type]:
        a, b, c, *rest = self.sizes
        matrix = Type(self.element, (a, b))
        if self.op == "top_k":
            return [matrix]
        if self.op == "lookup":
            return [matrix, Type("i32", (c,))]
        if self.op == "re_routing":
            return [matrix, Type("i64", (c, *rest)), *([Type("f32", (a,))] if self.variant else [])]
        patterns = 1 if self.variant == "graph" else a
        heads = Type(self.element, (1, a, b, c))
        return [
            heads,
            heads,
            heads,
            Type("i32", (1, patterns, b + 1)),
            Type("i32", (1, patterns, *rest)),
        ]

    @property
    def program(self) -> str:
        first, *rest = self.inputs
        if self.op == "top_k":
            return ops.top_k(first, self.sizes[2], self.variant)
        if self.op == "lookup":
            return ops.embedding_lookup(first, rest[0])
        if self.op == "re_routing":
            return ops.moe_re_routing(first, rest[0], scales=rest[1] if self.variant else None)
        return ops.sparse_attention(first, rest[0], rest[1], rest[2], rest[3], lse=False)

    @property
    def floor_bytes(self) -> int:
        """What any kernel must move. For attention: a key and a value for each entry."""
        size = DTYPES[self.element].itemsize
        a, b, c, *_ = self.sizes
        if self.op == "top_k":
            return a * (b * size + c * (size + 4))
        if self.op == "lookup":
            return c * (2 * b * size + (4 if b * size < 1024 else 0))
        if self.op == "re_routing":
            return 2 * a * (b * size + (4 if self.variant else 0))
        return 2 * prod(self.sizes) // b * size

    @property
    def description(self) -> str:
        a, b, c, *rest = self.sizes
        text = {
            "top_k": f"{a} x {b} {self.element}, k {c}",
            "lookup": f"{c} ids, {a} x {b} {self.element}",
            "re_routing": f"{a} x {b} {self.element}, {c} x {prod(rest)} counts",
            "attention": f"{a} heads of {b} x {c} {self.element}, {prod(rest)} entries each",
        }[self.op]
        return ", ".join(filter(None, [text, self.variant * (self.variant != "graph")]))


def _one_launch(traffic: float, issue: float) -> dict[str, float]:
    return {"launches": 1, "traffic": traffic, "issue": issue}


ANY = "order(any)"

SHAPES = [
    Shape("sampling", "top_k", "f32", (256, 128256, 50), _one_launch(1.15, 80)),
    Shape("one-user", "top_k", "f32", (1, 128256, 50), {"launches": 1, "blocks": 8}),
    Shape(
        "one-user-sm80", "top_k", "f32", (1, 128256, 50), {"launches": 2, "blocks": 8}, "", "sm_80"
    ),
    Shape("indexer", "top_k", "f32", (1024, 131072, 2048), _one_launch(1.2, 120), ANY),
    Shape(
        "indexer-decode", "top_k", "f32", (64, 131072, 2048), {"blocks": 128, "traffic": 1.3}, ANY
    ),
    Shape("indexer-bf16", "top_k", "bf16", (1024, 32768, 512), _one_launch(1.25, 200), ANY),
    Shape("router", "top_k", "f32", (16384, 256, 8), _one_launch(1.1, 300)),
    Shape("retrieval", "top_k", "f32", (1, 2**26, 1000), {"launches": 3, "traffic": 1.2}),
    Shape("lookup-llama", "lookup", "bf16", (128256, 4096, 32768), _one_launch(1.05, 15)),
    Shape("lookup-gpt2", "lookup", "f32", (50257, 768, 65536), _one_launch(1.05, 15)),
    Shape("lookup-narrow", "lookup", "f32", (10**6, 32, 2**20), _one_launch(1.15, 40)),
    Shape("re-route", "re_routing", "bf16", (32768, 7168, 8, 32), _one_launch(1.05, 20)),
    Shape("re-route-i8", "re_routing", "i8", (32768, 7168, 8, 32), _one_launch(1.05, 20), "scales"),
    Shape(
        "re-route-decode",
        "re_routing",
        "bf16",
        (1024, 7168, 64, 4),
        {"launches": 1, "blocks": 132, "traffic": 1.15},
    ),
    Shape(
        "attention-random",
        "attention",
        "f32",
        (16, 4096, 64, 4096 * 4096 // 20),
        {"launches": 3, "traffic": 1.15, "per_entry": 20},
    ),
    Shape("attention-graph", "attention", "f32", (8, 169000, 32, 2500000), {"balance": 4}, "graph"),
]

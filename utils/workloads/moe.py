"""The steps of a mixture of experts."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from pluck_harness.types import Type

from .shape import Shape, Signature, Source, Workload, i32, make_normal, one_launch, sizes_of

QUANTIZED_GROUP = 128


def _sign_any_gate(s: Shape, clauses: str, label: str = "", **operands: Type) -> Signature:
    tokens, experts, k = s.sizes[:3]
    return s.sign_op(
        "moe_gate",
        {"logits": s.tensor(tokens, experts)},
        f"k({k}) {clauses}",
        [Type("f32", (tokens, k)), i32(tokens, k)],
        tokens * (experts * s.element_bytes + 8 * k),
        f"{tokens} x {experts} {s.element}, k {k}{label}",
        **operands,
    )


def _sign_gate(s: Shape, _tokens: int, experts: int, _k: int, groups: int, kept: int) -> Signature:
    clauses = f"score(sigmoid) groups({groups}) keep_groups({kept}) renormalize scale(2.5)"
    return _sign_any_gate(s, clauses, f", {kept} of {groups} groups", bias=Type("f32", (experts,)))


def _make_gate(_: Shape, source: Source, logits: Type, bias: Type) -> list[Any]:
    return [source.normal(logits), source.normal(bias) / 10]


def _sign_softmax_gate(s: Shape, *_sizes: int) -> Signature:
    """The variant is "renormalize", or none."""
    return _sign_any_gate(s, s.variant)


def _sign_dispatch(s: Shape, tokens: int, width: int, k: int, experts: int) -> Signature:
    """The variant is "align(8)", or none."""
    rows = tokens * k + 7 * experts * bool(s.variant)
    return s.sign_op(
        "moe_dispatch",
        {"tokens": s.tensor(tokens, width), "experts": i32(tokens, k)},
        f"num_experts({experts}) {s.variant}",
        [s.tensor(rows, width), i32(tokens, k), i32(experts)],
        (tokens + rows) * width * s.element_bytes,
        f"{tokens} x {width} {s.element}, {k} of {experts} experts",
    )


def _sign_quantize(s: Shape, tokens: int, width: int, k: int, experts: int) -> Signature:
    rows, groups = tokens * k, -(-width // QUANTIZED_GROUP)
    return s.sign_op(
        "moe_dispatch",
        {"tokens": s.tensor(tokens, width), "experts": i32(tokens, k)},
        f"num_experts({experts}) quantize({QUANTIZED_GROUP})",
        [
            Type("f8E4M3FN", (rows, width)),
            i32(tokens, k),
            i32(experts),
            Type("f32", (rows, groups)),
        ],
        tokens * width * s.element_bytes + rows * (width + 4 * groups),
        f"{tokens} x {width} {s.element} to fp8, {k} of {experts} experts",
    )


def _make_dispatch(shape: Shape, source: Source, tokens: Type, _: Type) -> list[Any]:
    count, _width, k, experts = shape.sizes
    rows = source.any_bits(tokens) if shape.op == "dispatch" else source.normal(tokens)
    return [rows, source.rng.random((count, experts)).argsort()[:, :k].astype(np.int32)]


def _sign_combine(s: Shape, tokens: int, width: int, k: int) -> Signature:
    return s.sign_op(
        "moe_combine",
        {"x": s.tensor(tokens * k, width), "slots": i32(tokens, k)},
        "",
        [s.tensor(tokens, width)],
        tokens * (k + 1) * width * s.element_bytes,
        f"{tokens} x {width} {s.element}, {k} choices",
        weights=Type("f32", (tokens, k)),
    )


def _make_combine(_: Shape, source: Source, rows: Type, slots: Type, weights: Type) -> list[Any]:
    order = source.rng.permutation(sizes_of(rows)[0]).reshape(sizes_of(slots)).astype(np.int32)
    return [source.normal(rows), order, source.normal(weights)]


def _sign_re_routing(s: Shape, tokens: int, width: int, ranks: int, experts: int) -> Signature:
    """The variant is "scales", or "one expert" that takes every token."""
    rows = s.tensor(tokens, width)
    scales = {"scales": Type("f32", (tokens,))} if s.variant == "scales" else {}
    return s.sign_op(
        "moe_re_routing",
        {"tokens": rows, "counts": Type("i64", (ranks, experts))},
        "",
        [rows, i32(tokens), Type("i64", (experts,)), *scales.values()],
        2 * tokens * (width * s.element_bytes + (4 if scales else 0)),
        f"{tokens} x {width} {s.element}, {ranks} x {experts} counts",
        **scales,
    )


def _make_re_routing(
    shape: Shape, source: Source, tokens: Type, counts: Type, *scales: Type
) -> list[Any]:
    shares = source.rng.dirichlet(np.full(math.prod(sizes_of(counts)), 4.0))
    if shape.variant == "one expert":
        shares = shares * (np.arange(len(shares)) % shape.sizes[3] == 0)
        shares /= shares.sum()
    runs = source.rng.multinomial(shape.sizes[0], shares).reshape(sizes_of(counts))
    return [source.any_bits(tokens), runs, *map(source.normal, scales)]


GATE = Workload("gate", _sign_gate, _make_gate)
SOFTMAX_GATE = Workload("softmax_gate", _sign_softmax_gate, make_normal)
DISPATCH = Workload("dispatch", _sign_dispatch, _make_dispatch)
QUANTIZE = Workload("quantized_dispatch", _sign_quantize, _make_dispatch)
COMBINE = Workload("combine", _sign_combine, _make_combine)
RE_ROUTING = Workload("re_routing", _sign_re_routing, _make_re_routing)

BENCH = [
    Shape("gate", GATE, "f32", (8192, 256, 8, 8, 4), {"launches": 1, "per_token": 450}),
    Shape("dispatch", DISPATCH, "bf16", (4096, 7168, 8, 256), {"launches": 3, "traffic": 1.05}),
    Shape("dispatch-decode", DISPATCH, "bf16", (128, 7168, 8, 256), {"launches": 1}),
    Shape("dispatch-fp8", QUANTIZE, "bf16", (4096, 7168, 8, 256), {"launches": 3, "cost": 1.1}),
    Shape("combine", COMBINE, "bf16", (4096, 7168, 8), one_launch(1.05, 80)),
    Shape(
        "re-route-wide", RE_ROUTING, "bf16", (8192, 7168, 256, 256), {"balance": 2}, "one expert"
    ),
    Shape("re-route", RE_ROUTING, "bf16", (32768, 7168, 8, 32), one_launch(1.05, 20)),
    Shape("re-route-i8", RE_ROUTING, "i8", (32768, 7168, 8, 32), one_launch(1.05, 20), "scales"),
    Shape(
        "re-route-decode",
        RE_ROUTING,
        "bf16",
        (1024, 7168, 64, 4),
        {"launches": 1, "blocks": 132, "traffic": 1.15},
    ),
]
SMALL = [
    Shape("few-tokens", GATE, "f32", (30, 96, 4, 4, 2)),
    Shape("few-choices", DISPATCH, "bf16", (20, 1200, 2, 6)),
    Shape("many-choices", DISPATCH, "i8", (600, 16, 7, 9), variant="align(8)"),
    Shape("few-groups", QUANTIZE, "f16", (20, 1200, 2, 6)),
    Shape("few-slots", COMBINE, "f64", (9, 300, 3)),
    Shape("few-runs", RE_ROUTING, "i8", (100, 2304, 4, 8), variant="scales"),
    Shape("many-runs", RE_ROUTING, "bf16", (300, 40, 50, 60)),
]
LARGE = [
    Shape("large-dispatch", DISPATCH, "i8", (38000, 7168, 8, 256)),
    Shape("large-re-route", RE_ROUTING, "i8", (300000, 7168, 8, 32)),
]

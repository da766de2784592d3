"""Routing for a mixture of experts."""

from __future__ import annotations

from typing import TypeVar

from ._dispatch import Body, Value, dispatched, op, run

T = TypeVar("T")
Optional = Value | None


def _gate(
    logits: Value,
    bias: Optional,
    k: int,
    score: str,
    groups: int | None,
    keep_groups: int | None,
    renormalize: bool,
    scale: float | None,
) -> Body:
    results = [Value("f32", logits.rank), Value("i32", logits.rank)]
    clauses = {"groups": groups, "keep_groups": keep_groups, "renormalize": bool(renormalize)}
    return op(
        "moe_gate",
        [logits],
        results,
        k=k,
        score=score,
        bias=bias,
        **clauses,
        scale=None if scale is None else float(scale),
    )


def _dispatch(
    tokens: Value,
    experts: Value,
    scales: Optional,
    expert_map: Optional,
    num_experts: int,
    align: int,
    quantize: int | None,
) -> Body:
    results = [tokens, Value("i32", 2), Value("i32", 1), *filter(None, [scales])]
    if quantize is not None:
        results[0], results[3:] = Value("f8E4M3FN", 2), [Value("f32", 2)]
    clauses = {"scales": scales, "expert_map": expert_map, "align": align, "quantize": quantize}
    return op("moe_dispatch", [tokens, experts], results, num_experts=num_experts, **clauses)


def _combine(rows: Value, slots: Value, weights: Optional) -> Body:
    return op("moe_combine", [rows, slots], [rows], weights=weights)


def _combine_grad(grad: Value, slots: Value, weights: Optional, rows: Value) -> Body:
    return op("moe_combine_grad", [grad, slots], [grad], rows=rows, weights=weights)


def _weights_grad(grad: Value, rows: Value, slots: Value) -> Body:
    results = [Value("f64" if grad.element == "f64" else "f32", slots.rank)]
    return op("moe_combine_weights_grad", [grad, rows, slots], results)


def _re_routing(
    tokens: Value, counts: Value, scales: Optional, idx_type: str, cumulative: bool
) -> Body:
    results = [tokens, Value("i32", 1), Value(counts.element, 1), *filter(None, [scales])]
    return op(
        "moe_re_routing",
        [tokens, counts],
        results,
        scales=scales,
        idx_type=idx_type,
        cumulative=bool(cumulative),
    )


@dispatched
def moe_gate(
    logits: T,
    k: int,
    score: str = "softmax",
    bias: T | None = None,
    groups: int | None = None,
    keep_groups: int | None = None,
    renormalize: bool = False,
    scale: float | None = None,
) -> tuple[T, T]:
    """Each token's k weights in float32, and its experts in int32.

    `logits` is `[..., experts]`. `score` is "softmax", "sigmoid" or "sqrt_softplus".
    """
    return run(_gate, (logits, bias), (), (k, score, groups, keep_groups, renormalize, scale))


@dispatched
def moe_dispatch(
    tokens: T,
    experts: T,
    num_experts: int,
    scales: T | None = None,
    align: int = 1,
    expert_map: T | None = None,
    quantize: int | None = None,
) -> tuple[T, ...]:
    """The tokens' rows by expert, each choice's row, each expert's count, and any scales.

    `expert_map` gives each expert's local number, or -1. With `quantize`, the rows are
    float8_e4m3fn, and each group of that many elements has a scale.
    """
    if isinstance(quantize, bool):
        raise TypeError("moe_dispatch requires quantize to be a group's size, such as 128, or None")
    return run(_dispatch, (tokens, experts, scales, expert_map), (), (num_experts, align, quantize))


@dispatched
def moe_combine(rows: T, slots: T, weights: T | None = None) -> T:
    """For each token, the weighted sum of the rows in its slots."""
    return run(_combine, (rows, slots, weights))


@dispatched
def moe_combine_grad(grad: T, slots: T, rows: int, weights: T | None = None) -> T:
    """The gradient of a combine, for its `rows` rows."""
    return run(_combine_grad, (grad, slots, weights), (rows,))


@dispatched
def moe_combine_weights_grad(grad: T, rows: T, slots: T) -> T:
    """The gradient of a combine, for its weights: in float32, or float64 for float64."""
    return run(_weights_grad, (grad, rows, slots))


@dispatched
def moe_re_routing(
    tokens: T,
    counts: T,
    scales: T | None = None,
    idx_type: str = "gather",
    cumulative: bool = False,
) -> tuple[T, ...]:
    """The rows in expert-major order, their index, each expert's count, and any scales."""
    return run(_re_routing, (tokens, counts, scales), (), (idx_type, cumulative))

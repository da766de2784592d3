"""The ops in plain NumPy, written from their descriptions and sharing nothing with Pluck."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .types import DTYPES, Array, bits


def _standing(row: Array) -> Array:
    """Integers that order as the scores do, with NaNs equal and on top, and one zero."""
    values = row if row.dtype.kind == "i" else row.astype(np.float64)
    return np.unique(values, return_inverse=True, equal_nan=True)[1]


def top_k(
    scores: Array,
    k: int,
    *,
    smallest: bool = False,
    ties: str = "first",
    order: str = "value",
    dim: int = -1,
    starts: Array | None = None,
    lengths: Array | None = None,
) -> tuple[Array, Array]:
    rows = np.moveaxis(scores, dim, -1)
    size = rows.shape[-1]
    worst: float = np.inf if smallest else -np.inf
    if scores.dtype.kind == "i":
        worst = np.iinfo(scores.dtype).max if smallest else np.iinfo(scores.dtype).min
    values = np.full((*rows.shape[:-1], k), worst, scores.dtype)
    indices = np.full(values.shape, -1, np.int64)
    for at in np.ndindex(rows.shape[:-1]):
        start = 0 if starts is None else min(max(int(starts[at]), 0), size)
        window = rows[at][start:][: size if lengths is None else max(int(lengths[at]), 0)]
        with np.errstate(invalid="ignore"):
            standing = _standing(window)
        positions = np.arange(len(window))
        keys = (positions if ties == "first" else -positions, standing if smallest else -standing)
        chosen = np.lexsort(keys)[:k]
        chosen = np.sort(chosen) if order == "index" else chosen
        indices[at][: len(chosen)] = chosen
        bits(values)[at][: len(chosen)] = bits(window)[chosen]
    return np.moveaxis(values, -1, dim), np.moveaxis(indices, -1, dim)


def _take_rows(source: Array, rows: Array) -> Array:
    """Row -1 gives zero bits."""
    zeros = np.zeros((1, *source.shape[1:]), bits(source).dtype)
    return np.asarray(np.concatenate([bits(source), zeros])[rows]).view(source.dtype)


def embedding_lookup(table: Array, ids: Array, offset: int = 0) -> Array:
    rows = [int(i) - offset for i in ids.flat]
    inside = [row if 0 <= row < len(table) else -1 for row in rows]
    return _take_rows(table, np.array(inside, np.int64).reshape(ids.shape))


def moe_re_routing(
    tokens: Array,
    counts: Array,
    scales: Array | None = None,
    *,
    idx_type: str = "gather",
    cumulative: bool = False,
) -> list[Array]:
    total, experts = len(tokens), counts.shape[1]
    labels = np.tile(np.arange(experts), counts.shape[0])
    expert_of = np.repeat(labels, np.clip(counts, 0, total).ravel())[:total]
    gather = np.full(total, -1)
    gather[: len(expert_of)] = np.argsort(expert_of, kind="stable")
    scatter = np.full(total, -1)
    scatter[gather[: len(expert_of)]] = np.arange(len(expert_of))
    per_expert = np.bincount(expert_of, minlength=experts)
    return [
        _take_rows(tokens, gather),
        gather if idx_type == "gather" else scatter,
        np.cumsum(per_expert) if cumulative else per_expert,
        *([] if scales is None else [_take_rows(scales, gather)]),
    ]


def quantize_rows(rows: Array, group: int) -> tuple[Array, Array]:
    with np.errstate(all="ignore"):
        x = rows.astype(np.float32)
        largest = np.maximum.reduceat(np.abs(x), np.arange(0, x.shape[1], group), 1)
        scales = np.maximum(largest, np.float32(1e-10)) / np.float32(448)
        quotients = x / scales[:, np.arange(x.shape[1]) // group]
        return quotients.clip(-448, 448).astype(DTYPES["f8E4M3FN"]), scales


def moe_dispatch(
    tokens: Array,
    experts: Array,
    scales: Array | None = None,
    *,
    num_experts: int,
    align: int = 1,
    expert_map: Array | None = None,
    quantize: int | None = None,
) -> list[Array]:
    if quantize:
        tokens, scales = quantize_rows(tokens, quantize)
    if expert_map is not None:
        is_known = (experts >= 0) & (experts < len(expert_map))
        experts = np.append(expert_map, -1)[np.where(is_known, experts, -1)]
    flat = experts.ravel()
    slots = np.full(flat.shape, -1)
    source = np.full(flat.size + num_experts * (align - 1), -1)
    valid = flat[(flat >= 0) & (flat < num_experts)]
    start = 0
    for expert in np.unique(valid):
        choices = np.flatnonzero(flat == expert)
        slots[choices] = start + np.arange(len(choices))
        source[slots[choices]] = choices // experts.shape[1]
        start += -(-len(choices) // align) * align
    return [
        _take_rows(tokens, source),
        slots.reshape(experts.shape),
        np.bincount(valid, minlength=num_experts),
        *([] if scales is None else [_take_rows(scales, source)]),
    ]


def moe_gate(
    logits: Array,
    k: int,
    *,
    score: str = "softmax",
    bias: Array | None = None,
    groups: int = 1,
    keep_groups: int | None = None,
    renormalize: bool = False,
    scale: float = 1,
) -> tuple[Array, Array]:
    """Scores are in f64, so it may choose otherwise where two are closer than f32 can tell."""
    x = logits.astype(np.float64)
    with np.errstate(all="ignore"):
        powers = np.exp(x - np.fmax.reduce(x, 1, keepdims=True, initial=-1e300))
        totals = powers.sum(1, keepdims=True)
        softmax = np.where(totals == 0, 0, powers / totals)
        others = {"sigmoid": 1 / (1 + np.exp(-x)), "sqrt_softplus": np.sqrt(np.logaddexp(x, 0))}
        scores = softmax if score == "softmax" else others[score]
        merits = x if bias is None else scores + bias.astype(np.float64)
        grouped = merits.reshape(len(x), groups, x.shape[1] // groups)
        best = top_k(grouped, 1 if bias is None else 2)[0].sum(2)
        kept = top_k(best, keep_groups or groups, order="index")[1]
        members = (kept[..., None] * grouped.shape[2] + np.arange(grouped.shape[2])).reshape(
            len(x), kept.shape[1] * grouped.shape[2]
        )
        experts = np.take_along_axis(
            members, top_k(np.take_along_axis(merits, members, 1), k)[1], 1
        )
        weights = np.take_along_axis(scores, experts, 1)
        sums = weights.sum(1, keepdims=True) if renormalize else np.ones((1, 1))
        return np.where(sums == 0, 0, weights / sums) * scale, experts


def _attention_rows(
    q: Array,
    k: Array,
    offsets: Array,
    columns: Array,
    *,
    key_padding_mask: Array | None = None,
    attn_mask: Array | None = None,
    causal: bool = False,
    block: int = 1,
) -> Iterator[tuple[tuple[int, ...], Any]]:
    """The index in q of each row that keeps a key, and the index in k of those keys."""
    batches, heads, rows, _ = q.shape
    keys = k.shape[2]
    offsets = offsets.clip(0, columns.shape[2])
    for b, h, i in np.ndindex(batches, heads, rows):
        pattern = b % len(offsets), h * offsets.shape[1] // heads
        listed = columns[pattern][slice(*offsets[pattern][i // block : i // block + 2])]
        listed = listed[(listed >= 0) & (listed < keys)].astype(np.int64)
        kept = (listed[:, None] * block + np.arange(block)).ravel()
        kept = kept[kept <= (i + keys - rows if causal else keys - 1)]
        if key_padding_mask is not None:
            kept = kept[key_padding_mask[b, kept].astype(np.float64) != 0]
        if attn_mask is not None:
            kept = kept[attn_mask[i, kept].astype(np.float64) != 0]
        if len(kept):
            yield (b, h, i), (b % len(k), h // (heads // k.shape[1]), kept)


def _cap(scores: Array, softcap: float | None) -> Array:
    return scores if softcap is None else softcap * np.tanh(scores / softcap)


def sparse_attention(
    q: Array,
    k: Array,
    v: Array,
    *pattern: Array,
    scale: float | None = None,
    softcap: float | None = None,
    sinks: Array | None = None,
    **clauses: Any,
) -> tuple[Array, Array]:
    """The result and the log-sum-exp, in f64."""
    scale = q.shape[3] ** -0.5 if scale is None else scale
    out = np.zeros((*q.shape[:3], v.shape[3]))
    lse = np.full(q.shape[:3], -np.inf)
    for row, keys in _attention_rows(q, k, *pattern, **clauses):
        scores = _cap(k[keys].astype(np.float64) @ q[row].astype(np.float64) * scale, softcap)
        weights = np.exp(scores - scores.max())
        lse[row] = scores.max() + np.log(weights.sum())
        with np.errstate(over="ignore"):
            sunk = 0 if sinks is None else np.exp(sinks[row[1]] - scores.max())
        out[row] = weights @ v[keys].astype(np.float64) / (weights.sum() + sunk)
    return out, lse


def selected_attention(
    q: Array, k: Array, v: Array, indices: Array, **clauses: Any
) -> tuple[Array, Array]:
    *leading, rows, length = indices.shape
    offsets = np.broadcast_to(np.arange(rows + 1) * length, (*leading, rows + 1))
    return sparse_attention(q, k, v, offsets, indices.reshape(*leading, rows * length), **clauses)


def sparse_attention_grad(
    q: Array,
    k: Array,
    v: Array,
    offsets: Array,
    columns: Array,
    out: Array,
    lse: Array,
    d_out: Array,
    *,
    scale: float | None = None,
    lse_grad: Array | None = None,
    softcap: float | None = None,
    sinks: Array | None = None,
    term: Callable[[Array], Array] = np.positive,
    **clauses: Any,
) -> list[Array]:
    """dq, dk and dv in f64. With `term=np.abs`, the sums of their terms' sizes."""
    q, k, v, out, d_out = (x.astype(np.float64) for x in (q, k, v, out, d_out))
    scale = q.shape[3] ** -0.5 if scale is None else scale
    dq, dk, dv = (np.zeros(x.shape) for x in (q, k, v))
    for row, keys in _attention_rows(q, k, offsets, columns, **clauses):
        scores = _cap(k[keys] @ q[row] * scale, softcap)
        slopes = scale if softcap is None else scale * (1 - (scores / softcap) ** 2)
        weights = np.exp(
            scores
            - np.logaddexp(lse[row], -np.inf if sinks is None else sinks[row[1]], dtype=np.float64)
        )
        d_scores = term(weights * ((v[keys] - out[row]) @ d_out[row]) * slopes)
        if lse_grad is not None:
            d_scores += term(np.exp(scores - lse[row]) * lse_grad[row] * slopes)
        dq[row] = d_scores @ term(k[keys])
        np.add.at(dk, keys, np.outer(d_scores, term(q[row])))
        np.add.at(dv, keys, np.outer(weights, term(d_out[row])))
    return [dq, dk, dv]

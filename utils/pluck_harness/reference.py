"""The ops in plain NumPy, written from their descriptions and sharing nothing with Pluck."""

from __future__ import annotations

import numpy as np

from .types import Array, bits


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


def sparse_attention(
    q: Array,
    k: Array,
    v: Array,
    offsets: Array,
    columns: Array,
    *,
    key_padding_mask: Array | None = None,
    attn_mask: Array | None = None,
    causal: bool = False,
    scale: float | None = None,
) -> tuple[Array, Array]:
    """The result and the log-sum-exp, in f64."""
    q, k, v = (x.astype(np.float64) for x in (q, k, v))
    batches, heads, rows, width = q.shape
    keys = k.shape[2]
    offsets = np.broadcast_to(offsets, (batches, heads, rows + 1)).clip(0, columns.shape[2])
    columns = np.broadcast_to(columns, (batches, heads, columns.shape[2]))
    out = np.zeros((batches, heads, rows, v.shape[3]))
    lse = np.full((batches, heads, rows), -np.inf)
    for b, h, i in np.ndindex(lse.shape):
        listed = columns[b, h, offsets[b, h, i] : offsets[b, h, i + 1]]
        kept = listed[(listed >= 0) & (listed < keys)]
        if causal:
            kept = kept[kept <= i + keys - rows]
        if key_padding_mask is not None:
            kept = kept[key_padding_mask[b, kept].astype(np.float64) != 0]
        if attn_mask is not None:
            kept = kept[attn_mask[i, kept].astype(np.float64) != 0]
        if len(kept):
            head = h // (heads // k.shape[1])
            scores = k[b, head, kept] @ q[b, h, i] * (width**-0.5 if scale is None else scale)
            lse[b, h, i] = np.logaddexp.reduce(scores)
            out[b, h, i] = np.exp(scores - lse[b, h, i]) @ v[b, head, kept]
    return out, lse

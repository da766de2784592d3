"""Attention's answers from PyTorch, and its peers."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable

import torch

from workloads.attention import block_of, is_causal
from workloads.shape import Shape

from .device import Call, Tensor

ROWS_AT_ONCE = 512


def _entry_rows(offsets: Tensor) -> Tensor:
    rows = torch.arange(len(offsets) - 1, device=offsets.device)
    return rows.repeat_interleave(offsets.diff().long())


def _count_entries(shape: Shape, offsets: Tensor, columns: Tensor, first: int) -> list[Tensor]:
    """The keys that the rows from `first` name, and how often each row names each."""
    block, size = block_of(shape), shape.sizes[3]
    starts = offsets[first // block : (first + ROWS_AT_ONCE) // block + 1]
    named, slots = columns[starts[0] : starts[-1]].long().unique(return_inverse=True)
    counts = torch.zeros(len(starts) - 1, len(named), dtype=torch.float64, device=named.device)
    counts.index_put_((_entry_rows(starts), slots), counts.new_ones(()), accumulate=True)
    counts = counts.repeat_interleave(block, 0).repeat_interleave(block, 1)[: size - first]
    keys = (named[:, None] * block + torch.arange(block, device=named.device)).flatten()
    if is_causal(shape):
        counts *= keys <= first + torch.arange(len(counts), device=named.device)[:, None]
    return [keys[keys < size], counts[:, keys < size]]


def attend(
    shape: Shape, q: Tensor, k: Tensor, v: Tensor, offsets: Tensor, columns: Tensor, *d_out: Tensor
) -> list[Tensor]:
    """Dense attention in f64 on some rows at a time. Gives the gradients if there is a `d_out`."""
    sharing = q.shape[1] // k.shape[1]
    results = [torch.zeros_like(q), *(torch.zeros_like(k, dtype=torch.float64) for _ in d_out * 2)]
    for head, first in itertools.product(
        range(offsets.shape[1]), range(0, q.shape[2], ROWS_AT_ONCE)
    ):
        keys, counts = _count_entries(shape, offsets[0, head], columns[0, head], first)
        heads = slice(None) if offsets.shape[1] == 1 else slice(head, head + 1)
        rows = (slice(None), heads, slice(first, first + ROWS_AT_ONCE))
        parts = [
            x.double().requires_grad_(bool(d_out))
            for x in (q[rows], k[:, heads, keys], v[:, heads, keys])
        ]
        scores = parts[0] @ parts[1].repeat_interleave(sharing, 1).mT * q.shape[3] ** -0.5
        weights = scores.exp() * counts
        out = weights @ parts[2].repeat_interleave(sharing, 1)
        out = out / weights.sum(3, keepdim=True).clamp(min=1e-100)
        found = torch.autograd.grad(out, parts, d_out[0][rows].double()) if d_out else [out]
        results[0][rows] = found[0].to(q.dtype)
        for total, part in zip(results[1:], found[1:], strict=True):
            total[:, heads].index_add_(2, keys, part)
    return [result.to(q.dtype) for result in results]


def _pattern_mask(inputs: list[Tensor]) -> Tensor:
    """For each head, a flag for each entry or block."""
    offsets, columns = inputs[3][0], inputs[4][0]
    size = offsets.shape[1] - 1
    if size > 16384:
        raise NotImplementedError("a dense mask would not fit")
    mask = offsets.new_zeros(len(offsets), size, size, dtype=torch.bool)
    for head, (starts, keys) in enumerate(zip(offsets, columns, strict=True)):
        mask[head, _entry_rows(starts), keys[: starts[-1]].long()] = True
    return mask


def _timed(function: Callable[..., Tensor], inputs: list[Tensor]) -> Call:
    """The forward op, followed by its gradient if there is a `d_out`."""
    leaves = [x.detach().requires_grad_(len(inputs) > 5) for x in inputs[:3]]
    call = functools.partial(function, *leaves, enable_gqa=leaves[0].shape != leaves[1].shape)
    return (lambda: torch.autograd.grad(call(), leaves, inputs[5])) if len(inputs) > 5 else call


def masked_sdpa(shape: Shape, inputs: list[Tensor]) -> Call:
    block, size = block_of(shape), shape.sizes[3]
    if size > 16384:
        raise NotImplementedError("a dense mask would not fit")
    mask = _pattern_mask(inputs).repeat_interleave(block, 1).repeat_interleave(block, 2)
    mask = (mask.tril() if is_causal(shape) else mask)[None, :, :size, :size]
    sdpa = torch.nn.functional.scaled_dot_product_attention
    return _timed(functools.partial(sdpa, attn_mask=mask), inputs)


def flex_attention(shape: Shape, inputs: list[Tensor]) -> Call:
    """Building its mask is not timed."""
    from torch.nn.attention import flex_attention as flex

    mask, block, size = _pattern_mask(inputs), block_of(shape), shape.sizes[3]

    def keeps(_: Tensor, head: Tensor, i: Tensor, j: Tensor) -> Tensor:
        listed = mask[head % len(mask), i // block, j // block]
        return listed & (j <= i) if is_causal(shape) else listed

    blocks = flex.create_block_mask(keeps, 1, len(mask), size, size, device=mask.device)
    return _timed(functools.partial(torch.compile(flex.flex_attention), block_mask=blocks), inputs)


def cusparse(shape: Shape, inputs: list[Tensor]) -> Call:
    """A sampled product, a softmax and a sparse product for each head."""
    if shape.variant not in ("random", "graph"):
        raise NotImplementedError("it is for scattered patterns")
    q, k, v, offsets, columns = (tensor[0] for tensor in inputs)
    size = q.shape[1]
    rows = [_entry_rows(starts) for starts in offsets]
    zeros = q.new_zeros(columns.shape[1])

    def attend_head(head: int) -> Tensor:
        i, key_head = head % len(offsets), head * len(k) // len(q)
        csr = functools.partial(torch.sparse_csr_tensor, offsets[i], columns[i], size=(size, size))
        scores = torch.sparse.sampled_addmm(
            csr(zeros), q[head], k[key_head].T, alpha=q.shape[2] ** -0.5
        ).values()
        peaks = q.new_zeros(size).scatter_reduce(0, rows[i], scores, "amax", include_self=False)
        weights = (scores - peaks[rows[i]]).exp()
        totals = q.new_zeros(size).index_add(0, rows[i], weights)
        return csr(weights / totals[rows[i]]) @ v[key_head]

    return lambda: [attend_head(head) for head in range(len(q))]

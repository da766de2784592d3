"""Bags, gradients, updates and MoE's steps in PyTorch. Each is both the answer and a peer."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch.nn import functional

from workloads import tables
from workloads.moe import QUANTIZED_GROUP
from workloads.shape import Shape

from .device import Tensor


def _bag(_: Shape, table: Tensor, ids: Tensor, offsets: Tensor) -> list[Tensor]:
    return [functional.embedding_bag(ids, table, offsets, mode="sum", include_last_offset=True)]


def _lookup_grad(shape: Shape, grad: Tensor, ids: Tensor) -> list[Tensor]:
    return [torch.ops.aten.embedding_dense_backward(grad, ids, shape.sizes[0], -1, False)]


def _tables(shape: Shape, *inputs: Tensor) -> list[Tensor]:
    each = tables.group(shape, inputs)
    return [torch.cat([_bag(shape, table, ids, offsets)[0] for table, _, ids, offsets in each], 1)]


def _table_step(shape: Shape, *inputs: Tensor) -> list[Tensor]:
    """As PyTorch's optimizers take a sparse gradient: only Adagrad first sums an id's rows."""
    results, column = [], 0
    for table, state, ids, offsets in tables.group(shape, inputs):
        rows = inputs[-1][:, column : column + table.shape[1]]
        column += table.shape[1]
        if offsets is not None:
            rows = rows.repeat_interleave(offsets.diff(), 0, output_size=len(ids))
        if state is not None:
            entries = (ids[None].long(), rows, table.shape)
            sums = torch.sparse_coo_tensor(*entries, check_invariants=False).coalesce()
            ids, rows = sums.indices()[0], sums.values()
            state.index_add_(0, ids, rows.square() if state.dim() == 2 else rows.square().mean(1))
            rows = rows / (state[ids].sqrt().view(len(ids), -1) + 1e-10)
        results.append(table.index_add_(0, ids, rows, alpha=-tables.RATE))
        results += [] if state is None else [state]
    return results


def _table_ops(
    _: Shape, table: Tensor, ids: Tensor, offsets: Tensor, grad: Tensor, values: Tensor
) -> list[Tensor]:
    leaf, weights = (x.detach().requires_grad_() for x in (table, values[:, 0]))
    largest = functional.embedding_bag(ids, leaf, offsets[:-1], mode="max")
    sums = functional.embedding_bag(
        ids, table, offsets[:-1], mode="sum", per_sample_weights=weights
    )
    positions = torch.arange(len(ids), device=ids.device)
    last = positions.new_full([len(table)], -1).scatter_reduce(0, ids.long(), positions, "amax")
    summed = torch.zeros_like(table).index_add(0, ids, values)
    return [
        *torch.autograd.grad([largest, sums], [leaf, weights], [grad, grad]),
        torch.embedding_renorm_(table.clone(), ids, 1.0, 2.0),
        torch.where(last[:, None] < 0, table, values[last]),
        table + summed,
        table - 0.5 * summed / (torch.hypot(table, summed) + 1e-10),
    ]


def _best(merits: Tensor, k: int) -> list[Tensor]:
    """An answer is computed in f64, and there the first of equal merits must win."""
    if merits.dtype == torch.float64:
        return [x[:, :k] for x in merits.sort(dim=1, descending=True, stable=True)]
    return list(merits.topk(k))


def _gate(shape: Shape, logits: Tensor, bias: Tensor) -> list[Tensor]:
    tokens, _, k, groups, kept = shape.sizes
    scores = logits.to(bias.dtype).sigmoid()
    merits = (scores + bias).view(tokens, groups, -1)
    if kept < groups:
        best = merits.topk(2).values.sum(2)
        dropped = best < best.topk(kept).values[:, -1:]
        merits = merits.masked_fill(dropped[..., None], -torch.inf)
    experts = _best(merits.flatten(1), k)[1]
    weights = scores.gather(1, experts)
    return [weights / weights.sum(1, keepdim=True) * 2.5, experts.int()]


def _softmax_gate(shape: Shape, logits: Tensor) -> list[Tensor]:
    weights, experts = _best(
        logits.softmax(1, torch.promote_types(logits.dtype, torch.float32)), shape.sizes[2]
    )
    return [weights / weights.sum(1, keepdim=True) if shape.variant else weights, experts.int()]


def _dispatch(shape: Shape, tokens: Tensor, experts: Tensor) -> list[Tensor]:
    _, width, k, count = shape.sizes
    keys, order = experts.flatten().sort(stable=True)
    counts = torch.searchsorted(keys, torch.arange(count + 1, device=keys.device)).diff()
    rows, places = tokens.index_select(0, order // k), torch.arange(len(keys), device=keys.device)
    if shape.variant:
        gaps = -counts % 8
        places = places + (gaps.cumsum(0) - gaps)[keys]
        rows = rows.new_zeros(len(rows) + 7 * count, width).index_copy(0, places, rows)
    slots = torch.empty_like(places).index_copy(0, order, places)
    return [rows, slots.view_as(experts).int(), counts.int()]


def _quantized_dispatch(shape: Shape, tokens: Tensor, experts: Tensor) -> list[Tensor]:
    count, width = tokens.shape
    groups = functional.pad(tokens.float(), (0, -width % QUANTIZED_GROUP))
    groups = groups.view(count, -1, QUANTIZED_GROUP)
    # On a GPU, PyTorch divides by a plain number through its reciprocal.
    largest = groups.abs().amax(2).clamp(min=1e-10)
    scales = largest / torch.full_like(largest, 448)
    small = (groups / scales[..., None]).flatten(1)[:, :width].to(torch.float8_e4m3fn)
    rows, *others = _dispatch(shape, small.view(torch.uint8), experts)
    return [rows.view(small.dtype), *others, _dispatch(shape, scales, experts)[0]]


def _combine(_: Shape, rows: Tensor, slots: Tensor, weights: Tensor) -> list[Tensor]:
    factors = weights.to(rows.dtype)
    return [functional.embedding_bag(slots, rows, mode="sum", per_sample_weights=factors)]


def _neighbours(shape: Shape, x: Tensor, w: Tensor) -> list[Tensor]:
    return [x @ w, x.softmax(1), (-x).topk(int(shape.variant or 8)).values.softmax(1)]


def _row_op(shape: Shape, x: Tensor) -> list[Tensor]:
    if shape.variant == "square":
        return [x * x]
    return [x.amax(1) if shape.variant == "maximum" else x.softmax(1)]


def _scans(_: Shape, x: Tensor, *_starts: Tensor) -> list[Tensor]:
    return [x.cumsum(0), x.cumsum(1), x.clone()]


FUNCTIONS: dict[str, Callable[..., list[Tensor]]] = {
    "bag": _bag,
    "lookup_grad": _lookup_grad,
    "tables": _tables,
    "table_step": _table_step,
    "table_ops": _table_ops,
    "gate": _gate,
    "softmax_gate": _softmax_gate,
    "dispatch": _dispatch,
    "quantized_dispatch": _quantized_dispatch,
    "combine": _combine,
    "neighbours": _neighbours,
    "rows": _row_op,
    "scans": _scans,
}


def compute_exactly(shape: Shape, inputs: list[Tensor]) -> list[Tensor]:
    """In f64 where there are sums, and then rounded."""
    if shape.op.endswith("dispatch"):
        return FUNCTIONS[shape.op](shape, *inputs)
    wide = [x.to(torch.float64, copy=True) if x.is_floating_point() else x for x in inputs]
    results = FUNCTIONS[shape.op](shape, *wide)
    dtype = torch.float32 if shape.op.endswith("gate") else inputs[0].dtype
    return [x.to(dtype) if x.is_floating_point() else x for x in results]

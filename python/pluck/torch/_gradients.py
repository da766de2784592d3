"""The backward pass of each op. Only an op's first result has a gradient."""

from __future__ import annotations

from types import SimpleNamespace as Arguments
from typing import Any

import torch
from torch import Tensor

Gradients = dict[str, Any]
ops = torch.ops.pluck


def top_k(a: Arguments, results: list[Tensor], grad: Tensor, needed: set[str]) -> Gradients:
    indices = results[1].long()
    is_real = indices >= 0
    if a.starts is not None:
        indices = indices + a.starts.unsqueeze(-1)
    if a.x.numel() == 0:
        return {"x": torch.zeros_like(a.x)}
    indices = indices.clamp(0, a.x.shape[a.dim] - 1)
    return {"x": grad.new_zeros(a.x.shape).scatter_add(a.dim, indices, grad.where(is_real, 0))}


def embedding_lookup(
    a: Arguments, results: list[Tensor], grad: Tensor, needed: set[str]
) -> Gradients:
    arguments = (grad, a.ids, a.table.shape[0], a.offset, a.padding_idx, a.scale_grad_by_freq)
    if not a.sparse:
        return {"table": ops.embedding_lookup_grad(*arguments)}
    rows, sums, count = ops.embedding_lookup_sparse_grad(*arguments)
    return {
        "table": torch.sparse_coo_tensor(
            rows[None, :count],
            sums[:count],
            a.table.shape,
            check_invariants=False,
            is_coalesced=True,
        )
    }


def embedding_bag(a: Arguments, results: list[Tensor], grad: Tensor, needed: set[str]) -> Gradients:
    found, table = {}, a.table if a.mode == "max" else None
    if "table" in needed:
        clauses = (a.mode, a.weights, table, a.offset, a.padding_idx)
        found["table"] = ops.embedding_bag_grad(grad, a.ids, a.offsets, a.table.shape[0], *clauses)
    if "weights" in needed:
        found["weights"] = ops.embedding_bag_weights_grad(
            grad, a.table, a.ids, a.offsets, a.offset, a.padding_idx
        )
    return found


def sparse_attention(
    a: Arguments, results: list[Tensor], grad: Tensor, needed: set[str]
) -> Gradients:
    clauses = (a.key_padding_mask, a.attn_mask, a.causal, a.scale, a.block)
    found = ops.sparse_attention_grad(a.q, a.k, a.v, a.offsets, a.columns, *results, grad, *clauses)
    return dict(zip("qkv", found, strict=True))


def moe_gate(a: Arguments, results: list[Tensor], grad: Tensor, needed: set[str]) -> Gradients:
    logits, experts = a.logits.float(), results[1].long()
    scores = logits.softmax(1) if a.score == "softmax" else logits.sigmoid()
    grad = grad * (1 if a.scale is None else a.scale)
    if a.renormalize:
        chosen = scores.gather(1, experts)
        total = chosen.sum(1, keepdim=True)
        grad = ((grad - (grad * chosen).sum(1, keepdim=True) / total) / total).where(total != 0, 0)
    grad = torch.zeros_like(scores).scatter(1, experts, grad) * scores
    others = grad.sum(1, keepdim=True) if a.score == "softmax" else grad
    return {"logits": (grad - scores * others).to(a.logits.dtype)}


def moe_dispatch(a: Arguments, results: list[Tensor], grad: Tensor, needed: set[str]) -> Gradients:
    return {"tokens": ops.moe_combine(grad, results[1])} if "tokens" in needed else {}


def moe_combine(a: Arguments, results: list[Tensor], grad: Tensor, needed: set[str]) -> Gradients:
    found = {}
    if "rows" in needed:
        found["rows"] = ops.moe_combine_grad(grad, a.slots, a.rows.shape[0], a.weights)
    if "weights" in needed:
        found["weights"] = ops.moe_combine_weights_grad(grad, a.rows, a.slots).to(a.weights.dtype)
    return found


def moe_re_routing(
    a: Arguments, results: list[Tensor], grad: Tensor, needed: set[str]
) -> Gradients:
    if "tokens" not in needed:
        return {}
    if a.idx_type == "scatter":
        return {"tokens": ops.embedding_lookup(grad, results[1], 0)}
    return {"tokens": ops.embedding_lookup_grad(grad, results[1], a.tokens.shape[0], 0)}

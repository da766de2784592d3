"""The derivative of sparse attention."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from ._autograd import Derivatives, Tensors

ops = torch.ops.pluck


class Attention(Derivatives):
    """A mask only keeps or drops keys, so its gradient is zero."""

    results = ("out", "lse")

    def reads(self) -> Mapping[str, str]:
        of_heads = "q k v offsets columns key_padding_mask attn_mask sinks out lse"
        return dict.fromkeys("qkv", of_heads) | {"sinks": "sinks out lse"}

    def backward(self, grads: Sequence[Any], needed: set[str]) -> Tensors:
        a, (d_out, lse_grad) = self.a, grads
        found: Tensors = {}
        if not needed & {*"qkv", "sinks"}:
            return found
        d_out = torch.zeros_like(a.out) if d_out is None else d_out
        if needed & set("qkv"):
            operands = (a.q, a.k, a.v, a.offsets, a.columns, a.out, a.lse, d_out)
            clauses = (a.key_padding_mask, a.attn_mask, a.causal, a.scale, a.block, lse_grad)
            heads = ops.sparse_attention_grad(*operands, *clauses, a.softcap, a.sinks)
            found = dict(zip("qkv", heads, strict=True))
        if "sinks" in needed:
            shares = (a.sinks[:, None] - a.lse).sigmoid().where(a.lse > -torch.inf, 0)
            dots = (a.out.to(shares.dtype) * d_out).sum(3)
            found["sinks"] = -(shares * dots).sum((0, 2))
        return found

"""The derivatives of attention."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from ._autograd import Derivatives, Tensors

ops = torch.ops.pluck


@torch.library.custom_op("pluck::no_attention_grad", mutates_args=())  # type: ignore[untyped-decorator]
def _refuse(grad: torch.Tensor, shape: list[int]) -> torch.Tensor:
    raise NotImplementedError(
        "selected_attention has no derivative; to train, use sparse_attention"
    )


_refuse.register_fake(lambda grad, shape: grad.new_empty(shape))


class Selected(Derivatives):
    """`torch.compile` traces a backward pass that may never run, so only running it is an error."""

    def backward(self, grads: Sequence[Any], needed: set[str]) -> Tensors:
        grad = next(x for x in grads if x is not None)
        return {name: _refuse(grad, getattr(self.a, name).shape) for name in needed}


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

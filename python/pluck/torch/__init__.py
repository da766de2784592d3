"""Pluck's functions as PyTorch custom ops, `torch.ops.pluck`, with autograd and shape functions.

They have the arguments of their namesakes in `pluck`, and `torch.compile` traces them.
"""

from __future__ import annotations

from typing import Any

import torch

import pluck

from . import _gradients
from ._export import export as export
from ._register import register

top_k = register(pluck.top_k, _gradients.top_k)
embedding_lookup = register(pluck.embedding_lookup, _gradients.embedding_lookup)
embedding_lookup_grad = register(pluck.embedding_lookup_grad)
embedding_lookup_sparse_grad = register(pluck.embedding_lookup_sparse_grad)
embedding_bag = register(pluck.embedding_bag, _gradients.embedding_bag)
embedding_bag_grad = register(pluck.embedding_bag_grad)
embedding_bag_sparse_grad = register(pluck.embedding_bag_sparse_grad)
embedding_bag_weights_grad = register(pluck.embedding_bag_weights_grad)
embedding_renorm = register(pluck.embedding_renorm)
embedding_renorm_ = register(pluck.embedding_renorm_)
embedding_update = register(pluck.embedding_update)
embedding_update_ = register(pluck.embedding_update_)
moe_gate = register(pluck.moe_gate, _gradients.moe_gate)
moe_dispatch = register(pluck.moe_dispatch, _gradients.moe_dispatch)
moe_combine = register(pluck.moe_combine, _gradients.moe_combine)
moe_combine_grad = register(pluck.moe_combine_grad)
moe_combine_weights_grad = register(pluck.moe_combine_weights_grad)
moe_re_routing = register(pluck.moe_re_routing, _gradients.moe_re_routing)
sparse_attention_grad = register(pluck.sparse_attention_grad)
# The gradient needs the log-sum-exp, so the op always gives it.
_attention = register(pluck.sparse_attention, _gradients.sparse_attention, return_lse=True)


def sparse_attention(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    offsets: torch.Tensor,
    columns: torch.Tensor,
    key_padding_mask: torch.Tensor | None = None,
    attn_mask: torch.Tensor | None = None,
    causal: bool = False,
    scale: float | None = None,
    block: int | None = None,
    return_lse: bool = False,
) -> Any:
    """As `pluck.sparse_attention`. The log-sum-exp has no gradient."""
    results = _attention(
        q, k, v, offsets, columns, key_padding_mask, attn_mask, causal, scale, block
    )
    return results if return_lse else results[0]

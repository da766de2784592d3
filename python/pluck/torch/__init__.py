"""Pluck's functions as PyTorch custom ops, `torch.ops.pluck`.

They have the arguments of their namesakes in `pluck`, shape functions, derivatives, and rules for
`vmap` and autocast. `pluck.torch.nn` has modules for embedding tables.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import torch

import pluck

from .. import _transforms
from .._sample import NAMES, check_top_k, choose_uniform
from . import _attention, _embeddings, _moe, _sample, _top_k, _vmap
from . import nn as nn
from ._autocast import register_autocast
from ._autograd import Derivatives, register_derivatives, register_in_place
from ._operator import Operator

P = ParamSpec("P")
R = TypeVar("R")
_operators: dict[str, Operator] = {}


def _register(
    function: Callable[P, R],
    derivatives: type[Derivatives] = Derivatives,
    batcher: _vmap.Batcher | None = None,
    **fixed: Any,
) -> Callable[P, R]:
    op = _operators[function.__name__] = Operator(function, **fixed)
    if op.is_in_place:
        register_in_place(op, _operators[op.name.removesuffix("_")])
    else:
        register_derivatives(op, derivatives)
    _vmap.register_vmap(op, batcher)
    return op.as_function()


top_k = _register(pluck.top_k, _top_k.TopK, _vmap.top_k)
ragged_top_k = _register(_transforms.ragged_top_k)
paged_top_k = _register(_transforms.paged_top_k)

_draw = _register(_sample.sample, batcher=_vmap.by_rows("logits", *NAMES))
embedding_lookup = _register(pluck.embedding_lookup, _embeddings.Lookup, _vmap.lookup)
embedding_lookup_grad = _register(pluck.embedding_lookup_grad, _embeddings.LookupGrad)
embedding_lookup_sparse_grad = _register(pluck.embedding_lookup_sparse_grad, _embeddings.LookupGrad)
embedding_bag = _register(pluck.embedding_bag, _embeddings.Bag)
embedding_bag_grad = _register(pluck.embedding_bag_grad, _embeddings.BagGrad)
embedding_bag_sparse_grad = _register(pluck.embedding_bag_sparse_grad, _embeddings.BagGrad)
embedding_bag_weights_grad = _register(pluck.embedding_bag_weights_grad, _embeddings.BagWeightsGrad)
embedding_renorm = _register(pluck.embedding_renorm, _embeddings.Renorm)
embedding_renorm_ = _register(pluck.embedding_renorm_)
embedding_update = _register(pluck.embedding_update, _embeddings.Update)
embedding_update_ = _register(pluck.embedding_update_)
embedding_adagrad = _register(pluck.embedding_adagrad)
embedding_adagrad_ = _register(pluck.embedding_adagrad_)

moe_gate = _register(pluck.moe_gate, _moe.Gate, _vmap.gate)
moe_dispatch = _register(pluck.moe_dispatch, _moe.Dispatch)
moe_re_routing = _register(pluck.moe_re_routing, _moe.ReRouting)
moe_combine = _register(pluck.moe_combine, _moe.Combine, _vmap.by_rows("slots", "weights"))
moe_combine_grad = _register(pluck.moe_combine_grad, _moe.CombineGrad)
moe_combine_weights_grad = _register(
    pluck.moe_combine_weights_grad, _moe.CombineWeightsGrad, _vmap.by_rows("grad", "slots")
)

# The gradient needs the log-sum-exp, so the op always gives it.
_attend = _register(pluck.sparse_attention, _attention.Attention, _vmap.attention, return_lse=True)
sparse_attention_grad = _register(pluck.sparse_attention_grad, batcher=_vmap.attention)
_select = _register(pluck.selected_attention, _attention.Selected, _vmap.attention, return_lse=True)

register_autocast(_operators["selected_attention"], "q", "k", "v")
register_autocast(_operators["sparse_attention"], "q", "k", "v")
register_autocast(_operators["sparse_attention_grad"], "q", "k", "v", like="out")
register_autocast(_operators["embedding_bag"], "weights", like="table")
register_autocast(_operators["embedding_update"], "values", like="table")
register_autocast(_operators["embedding_update_"], "values", like="table")
register_autocast(_operators["embedding_adagrad"], "grad", like="table")
register_autocast(_operators["embedding_adagrad_"], "grad", like="table")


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
    softcap: float | None = None,
    sinks: torch.Tensor | None = None,
) -> Any:
    """As `pluck.sparse_attention`."""
    clauses = (key_padding_mask, attn_mask, causal, scale, block)
    results = _attend(q, k, v, offsets, columns, *clauses, softcap=softcap, sinks=sinks)
    return results if return_lse else results[0]


def selected_attention(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    indices: torch.Tensor,
    scale: float | None = None,
    softcap: float | None = None,
    sinks: torch.Tensor | None = None,
    return_lse: bool = False,
) -> Any:
    """As `pluck.selected_attention`."""
    results = _select(q, k, v, indices, scale, softcap, sinks)
    return results if return_lse else results[0]


def sample(
    logits: torch.Tensor,
    temperature: torch.Tensor | float | None = None,
    top_k: torch.Tensor | int | None = None,
    top_p: torch.Tensor | float | None = None,
    min_p: torch.Tensor | float | None = None,
    uniform: torch.Tensor | float | None = None,
    generator: torch.Generator | None = None,
    index_dtype: str = "int64",
    return_cutoffs: bool = False,
) -> Any:
    """As `pluck.sample`."""

    def for_each_row(name: str, x: Any) -> Any:
        if x is None or isinstance(x, torch.Tensor):
            return x if x is None or x.dim() else x.expand(logits.shape[:1])
        if not isinstance(x, int | float):
            return torch.as_tensor(x, device=logits.device).expand(logits.shape[:1])
        if name == "top_k":
            return logits.new_full(logits.shape[:1], check_top_k(x), dtype=torch.int64)
        # `torch.compile` takes a factor as an input, but would compile a fill for each number.
        return logits.new_ones(logits.shape[:1], dtype=torch.float32) * x

    given = (choose_uniform(logits, uniform, generator), temperature, top_k, top_p, min_p)
    clauses = {name: for_each_row(name, x) for name, x in zip(NAMES, given, strict=True)}
    results = _draw(logits, **clauses, index_dtype=index_dtype)
    return results if return_cutoffs else results[0]


def export(model: torch.nn.Module, *inputs: Any, **options: Any) -> str:
    """The model as text for `pluck.compile`, `pluck-compile` and `pluck-run`. Needs torch-mlir.

    `options` are those of `torch_mlir.fx.export_and_import`, such as `dynamic_shapes`. Unlike that
    function, this one lets the model call `torch.ops.pluck`.
    """
    from . import _export

    return _export.export(model, inputs, options)

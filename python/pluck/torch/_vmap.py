"""The ops under `torch.vmap`: one call for all samples where the op allows, or else one each."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ._operator import Operator

Arguments = dict[str, Any]
# Takes the op, its arguments, and the names of those with a first dimension of samples. Gives
# results with such a dimension, or None if it cannot make them in one call.
Batcher = Callable[[Operator, Arguments, set[str], int], list[Tensor] | None]
_MAX_RANK = 8


def _spread(a: Arguments, names: set[str], mapped: set[str], count: int) -> Arguments:
    """The named tensors, each with a dimension of samples."""
    return {
        name: x if name in mapped else x.expand(count, *x.shape)
        for name, x in a.items()
        if name in names and x is not None
    }


def by_rows(*names: str) -> Batcher:
    """For an op whose named arguments and results start with one dimension of independent rows."""

    def batch(op: Operator, a: Arguments, mapped: set[str], count: int) -> list[Tensor] | None:
        spread = _spread(a, set(names), mapped, count)
        if not mapped <= spread.keys() or any(x.dim() < 2 for x in spread.values()):
            return None
        results = op.results_of(*(a | {k: x.flatten(0, 1) for k, x in spread.items()}).values())
        return [x.unflatten(0, spread[names[0]].shape[:2]) for x in results]

    return batch


def top_k(op: Operator, a: Arguments, mapped: set[str], count: int) -> list[Tensor] | None:
    spread = _spread(a, {"x", "starts", "lengths"}, mapped, count)
    rank = spread["x"].dim() - 1
    if rank == _MAX_RANK or not -rank <= a["dim"] < rank:
        return None
    return op.results_of(*(a | spread | {"dim": a["dim"] % rank + 1}).values())


def gate(op: Operator, a: Arguments, mapped: set[str], count: int) -> list[Tensor] | None:
    if mapped != {"logits"} or not 1 < a["logits"].dim() <= _MAX_RANK:
        return None
    return op.results_of(*a.values())


def lookup(op: Operator, a: Arguments, mapped: set[str], count: int) -> list[Tensor] | None:
    # Frequencies are counted within a sample.
    if mapped != {"ids"} or a["scale_grad_by_freq"] or a["ids"].dim() >= _MAX_RANK:
        return None
    return op.results_of(*a.values())


def attention(op: Operator, a: Arguments, mapped: set[str], count: int) -> list[Tensor] | None:
    names = ["q", "k", "v", "indices", "key_padding_mask", "out", "lse", "d_out", "lse_grad"]
    q_batches, k_batches = (a[name].shape[name in mapped :][:1] for name in "qk")
    # Each sample has its own pool, or its own gradient of one.
    if q_batches != k_batches:
        return None
    # One call would copy a cache that is longer than its queries.
    spread = _spread(a, {"q", "k", "v"}, mapped, count)
    if any(
        x.dim() == 5 == spread["q"].dim()
        and x.shape[3] > spread["q"].shape[3]
        and x.shape[1] > 1
        and x.stride(0) != x.stride(1) * x.shape[1]
        for x in (spread["k"], spread["v"])
    ):
        return None
    has_batches = "offsets" in a and a["offsets"].dim() == 3 and len(a["offsets"]) > 1
    if not mapped & {"offsets", "columns"} and has_batches:
        names += ["offsets", "columns"]
    return by_rows(*names)(op, a, mapped, count)


def _one_by_one(op: Operator, a: Arguments, mapped: set[str], count: int) -> list[Tensor]:
    if not mapped.issuperset(op.updated):
        raise RuntimeError(f"vmap: {op.name} cannot write each sample's update into one table")
    if count == 0:
        outlines = [
            x.new_empty(x.shape[name in mapped :], device="meta") if torch.is_tensor(x) else x
            for name, x in a.items()
        ]
        like = a[op.names[0]]
        return [like.new_empty(0, *x.shape, dtype=x.dtype) for x in op.results_of(*outlines)]
    samples = [
        op.results_of(*(x[i] if name in mapped else x for name, x in a.items()))
        for i in range(count)
    ]
    return [torch.stack(results) for results in zip(*samples, strict=True)]


def register_vmap(op: Operator, batcher: Batcher | None) -> None:
    def rule(info: Any, dims: tuple[int | None, ...], *args: Any) -> tuple[Any, int | None]:
        a = dict(zip(op.names, op.with_defaults(args), strict=True))
        mapped = {name: dim for name, dim in zip(op.names, dims, strict=False) if dim is not None}
        a |= {name: a[name].movedim(dim, 0) for name, dim in mapped.items()}
        call = (op, a, set(mapped), info.batch_size)
        results = (batcher and batcher(*call)) or _one_by_one(*call)
        return op.pack(results), 0 if results else None

    op.custom.register_vmap(rule)

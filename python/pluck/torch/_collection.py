"""The bags of many tables as custom ops, and the two ways to differentiate them."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .. import _tables
from ._embeddings import to_sparse


@torch.library.custom_op("pluck::pool_tables", mutates_args=())
def pool_tables(tables: list[Tensor], ids: list[Tensor], starts: list[Tensor], mode: str) -> Tensor:
    return _tables.pool(tables, ids, starts, mode)


@pool_tables.register_fake
def _(tables: list[Tensor], ids: list[Tensor], starts: list[Tensor], mode: str) -> Tensor:
    return tables[0].new_empty(starts[0].shape[0], sum(table.shape[1] for table in tables))


@torch.library.custom_op("pluck::pool_tables_grad", mutates_args=())
def _find_gradients(
    tables: list[Tensor], grad: Tensor, ids: list[Tensor], starts: list[Tensor], mode: str
) -> list[Tensor]:
    return list(_tables.find_gradients(tables, grad, ids, starts, mode))


@_find_gradients.register_fake
def _(tables: list[Tensor], grad: Tensor, ids: list[Tensor], *_: Any) -> list[Tensor]:
    return [
        grad.new_empty(shape, dtype=grad.dtype if len(shape) == 2 else torch.int64)
        for table, own in zip(tables, ids, strict=True)
        for shape in (own.shape, (own.shape[0], table.shape[1]), ())
    ]


@torch.library.custom_op("pluck::pool_tables_step", mutates_args=())
def _step(
    tables: list[Tensor],
    states: list[Tensor],
    grad: Tensor,
    ids: list[Tensor],
    starts: list[Tensor],
    mode: str,
    rate: Tensor,
    eps: float,
) -> Tensor:
    """It does not declare that it changes the tables, since a tracer would then copy them whole.

    It gives a gradient of 0 for `rate` instead, which keeps it in a traced backward pass.
    """
    # The tables may have been pooled twice before this pass, so their versions stay as they are.
    updated = ([x.data for x in tables], [x.data for x in states])
    _tables.step(*updated, grad, ids, starts, mode, rate.item(), eps)
    return torch.zeros_like(rate)


@_step.register_fake
def _(*arguments: Any) -> Tensor:
    return torch.empty_like(arguments[-2])


def _split(tensors: tuple[Tensor, ...], count: int) -> list[list[Tensor]]:
    """The tables, their ids, their offsets, and any states."""
    return [list(tensors[i * count : (i + 1) * count]) for i in range(4)]


class WithSparseGradients(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, mode: str, count: int, *tensors: Tensor) -> Tensor:
        ctx.mode, ctx.count = mode, count
        ctx.save_for_backward(*tensors)
        return pool_tables(*_split(tensors, count)[:3], mode)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        tables, ids, starts, _ = _split(ctx.saved_tensors, ctx.count)
        found = _find_gradients(tables, grad, ids, starts, ctx.mode)
        gradients = [
            to_sparse(found[3 * i], found[3 * i + 1], found[3 * i + 2], table.shape)
            for i, table in enumerate(tables)
        ]
        return None, None, *gradients, *[None] * (2 * ctx.count)


class WithStep(torch.autograd.Function):  # type: ignore[misc]
    """`rate` requires a gradient, so that autograd comes here. The tables do not."""

    @staticmethod
    def forward(
        ctx: Any, rate: Tensor, mode: str, eps: float, trained: tuple[bool, ...], *tensors: Tensor
    ) -> Tensor:
        ctx.mode, ctx.eps, ctx.trained = mode, eps, trained
        ctx.save_for_backward(rate, *tensors)
        return pool_tables(*_split(tensors, len(trained))[:3], mode)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        rate, tensors = ctx.saved_tensors[0], ctx.saved_tensors[1:]
        groups = _split(tensors, len(ctx.trained))
        if not all(ctx.trained):
            groups.append(list(grad.split([table.shape[1] for table in groups[0]], 1)))
            groups = [[x for i, x in enumerate(group) if ctx.trained[i]] for group in groups]
            grad = torch.cat(groups.pop(), 1)
        tables, ids, starts, states = groups
        zero = _step(tables, states, grad, ids, starts, ctx.mode, rate, ctx.eps)
        return zero, *[None] * (3 + len(tensors))

"""The bags of many tables as custom ops, and the two ways to differentiate them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .. import _tables
from ._embeddings import to_sparse


@torch.library.custom_op("pluck::pool_tables", mutates_args=())
def pool_tables(tables: list[Tensor], ids: list[Tensor], starts: list[Tensor], mode: str) -> Tensor:
    return _tables.pool(tables, ids, starts, mode)


def _outline_bags(tables: list[Tensor], ids: list[Tensor], starts: list[Tensor], *_: Any) -> Tensor:
    return tables[0].new_empty(starts[0].shape[0], sum(table.shape[1] for table in tables))


pool_tables.register_fake(_outline_bags)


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


def _split(tensors: Sequence[Tensor], count: int) -> list[list[Tensor]]:
    """The tables, their ids, their offsets, and any states."""
    return [list(tensors[i * count : (i + 1) * count]) for i in range(4)]


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    tables, ids, starts, ctx.mode = inputs
    ctx.save_for_backward(*tables, *ids, *starts)


def _give_sparse_gradients(ctx: Any, grad: Tensor) -> tuple[Any, ...]:
    tables, ids, starts, _ = _split(ctx.saved_tensors, len(ctx.saved_tensors) // 3)
    found = _find_gradients(tables, grad, ids, starts, ctx.mode)
    gradients = [
        to_sparse(found[3 * i], found[3 * i + 1], found[3 * i + 2], table.shape)
        for i, table in enumerate(tables)
    ]
    return gradients, [None] * len(ids), [None] * len(starts), None


pool_tables.register_autograd(_give_sparse_gradients, setup_context=_save)


@torch.library.custom_op("pluck::pool_tables_to_step", mutates_args=())
def pool_tables_to_step(
    tables: list[Tensor],
    ids: list[Tensor],
    starts: list[Tensor],
    mode: str,
    states: list[Tensor],
    rate: Tensor,
    eps: float,
    trained: list[bool],
) -> Tensor:
    """The same bags, whose backward pass is a step of the `trained` tables.

    `rate` requires a gradient, so that autograd comes here. The tables do not.
    """
    return _tables.pool(tables, ids, starts, mode)


pool_tables_to_step.register_fake(_outline_bags)


def _save_for_step(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    tables, ids, starts, ctx.mode, states, rate, ctx.eps, ctx.trained = inputs
    ctx.save_for_backward(rate, *tables, *ids, *starts, *states)


def _take_step(ctx: Any, grad: Tensor) -> tuple[Any, ...]:
    rate, *tensors = ctx.saved_tensors
    groups = _split(tensors, len(ctx.trained))
    unused = [[None] * len(group) for group in groups]
    if not all(ctx.trained):
        groups.append(list(grad.split([table.shape[1] for table in groups[0]], 1)))
        groups = [[x for i, x in enumerate(group) if ctx.trained[i]] for group in groups]
        grad = torch.cat(groups.pop(), 1)
    tables, ids, starts, states = groups
    zero = _step(tables, states, grad, ids, starts, ctx.mode, rate, ctx.eps)
    return *unused[:3], None, unused[3], zero, None, None


pool_tables_to_step.register_autograd(_take_step, setup_context=_save_for_step)

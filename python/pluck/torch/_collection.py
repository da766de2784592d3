"""The bags of many tables as custom ops, and the two ways to differentiate them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .. import _tables
from .._errors import ArgumentError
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
    eps: float,
    steps_before: Tensor,
    token: Tensor,
    progress: Tensor,
) -> Tensor:
    """It does not declare that it changes the tables, since a tracer would then copy them whole.

    It gives a gradient of 0 for `progress` instead, which keeps it in a traced backward pass. A
    `token` of its own keeps it from being merged with an equal step.
    """
    # A traced backward pass runs whole, even if only some other gradients were asked for.
    if not torch.autograd._is_checkpoint_valid():
        return torch.zeros_like(progress)
    rate, steps = progress.tolist()
    if mode == "max" and steps != steps_before.item():
        raise ArgumentError(
            'requires mode="max" to take no step between a call and its backward pass, since '
            "the maxima may move; call the collection once for each step, or use optimizer=None"
        )
    # The tables may have been pooled twice before this pass, so their versions stay as they are.
    updated = ([x.data for x in tables], [x.data for x in states])
    _tables.step(*updated, grad, ids, starts, mode, rate, eps)
    progress.data[1] += 1
    return torch.zeros_like(progress)


@_step.register_fake
def _(*arguments: Any) -> Tensor:
    return torch.empty_like(arguments[-1])


def _split(tensors: Sequence[Tensor], count: int) -> list[list[Tensor]]:
    """The tables, their ids, their offsets, and any states."""
    return [list(tensors[i * count : (i + 1) * count]) for i in range(4)]


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    tables, ids, starts, ctx.mode = inputs
    ctx.save_for_backward(*tables, *ids, *starts)


def _give_sparse_gradients(ctx: Any, grad: Tensor) -> tuple[Any, ...]:
    tables, ids, starts, _ = _split(ctx.saved_tensors, len(ctx.saved_tensors) // 3)
    found = _find_gradients(tables, grad, ids, starts, ctx.mode)
    gradients = [to_sparse(found[3 * i : 3 * i + 3], table.shape) for i, table in enumerate(tables)]
    return gradients, [None] * len(ids), [None] * len(starts), None


pool_tables.register_autograd(_give_sparse_gradients, setup_context=_save)


@torch.library.custom_op("pluck::pool_tables_to_step", mutates_args=())
def pool_tables_to_step(
    tables: list[Tensor],
    ids: list[Tensor],
    starts: list[Tensor],
    mode: str,
    states: list[Tensor],
    progress: Tensor,
    eps: float,
    trained: list[bool],
) -> tuple[Tensor, Tensor]:
    """The same bags, whose backward pass is a step of the `trained` tables, and the steps so far.

    `progress` holds the rate and the number of steps. It requires a gradient, so that autograd
    comes here. The tables do not.
    """
    return _tables.pool(tables, ids, starts, mode), progress[1].long()


@pool_tables_to_step.register_fake
def _(*arguments: Any) -> tuple[Tensor, Tensor]:
    return _outline_bags(*arguments), torch.empty((), dtype=torch.int64, device="cpu")


def _save_for_step(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    tables, ids, starts, ctx.mode, states, progress, ctx.eps, ctx.trained = inputs
    ctx.save_for_backward(output[1], progress, *tables, *ids, *starts, *states)


def _take_step(ctx: Any, grad: Tensor, _: Any) -> tuple[Any, ...]:
    steps, progress, *tensors = ctx.saved_tensors
    groups = _split(tensors, len(ctx.trained))
    unused = [[None] * len(group) for group in groups]
    if not all(ctx.trained):
        groups.append(list(grad.split([table.shape[1] for table in groups[0]], 1)))
        groups = [[x for i, x in enumerate(group) if ctx.trained[i]] for group in groups]
        grad = torch.cat(groups.pop(), 1)
    tables, ids, starts, states = groups
    token = torch.empty(1, device="cpu")
    zero = _step(tables, states, grad, ids, starts, ctx.mode, ctx.eps, steps, token, progress)
    return *unused[:3], None, unused[3], zero, None, None


pool_tables_to_step.register_autograd(_take_step, setup_context=_save_for_step)

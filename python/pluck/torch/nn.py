"""Modules for embedding tables."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .. import compat
from .._errors import ArgumentError
from .._tables import flatten_bags
from ._collection import pool_tables, pool_tables_to_step

__all__ = ["Embedding", "EmbeddingBag", "EmbeddingBagCollection"]


class Embedding(torch.nn.Embedding):  # type: ignore[misc]
    """`torch.nn.Embedding`, computed by Pluck."""

    def forward(self, input: Tensor) -> Tensor:
        clauses = (self.max_norm, self.norm_type, self.scale_grad_by_freq, self.sparse)
        return compat.embedding(input, self.weight, self.padding_idx, *clauses)


class EmbeddingBag(torch.nn.EmbeddingBag):  # type: ignore[misc]
    """`torch.nn.EmbeddingBag`, computed by Pluck."""

    def forward(
        self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        clauses = (self.max_norm, self.norm_type, self.scale_grad_by_freq, self.mode, self.sparse)
        others = (per_sample_weights, self.include_last_offset, self.padding_idx)
        return compat.embedding_bag(input, self.weight, offsets, *clauses, *others)


class _States(torch.nn.Module):  # type: ignore[misc]
    """A list of buffers, which stay float32 whatever type the module is given."""

    def __init__(self, states: Sequence[Tensor]) -> None:
        super().__init__()
        for i, state in enumerate(states):
            self.register_buffer(str(i), state)

    def __len__(self) -> int:
        return len(self._buffers)

    def __getitem__(self, i: int) -> Tensor:
        return getattr(self, str(range(len(self))[i]))

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        def move(state: Tensor) -> Tensor:
            moved = fn(state)
            return moved if moved.dtype == state.dtype else state.to(moved.device)

        return super()._apply(move, recurse)


# The rank of each optimizer's state.
_STATE_RANKS = {None: 0, "sgd": 0, "rowwise_adagrad": 1, "adagrad": 2}


def _require_among(name: str, found: Any, known: Sequence[Any]) -> None:
    if found not in known:
        raise ArgumentError(f"requires {name} to be among {list(known)}, but found {found!r}")


def _require_not_negative(name: str, number: float) -> float:
    if not isinstance(number, numbers.Real | Tensor) or not 0 <= number < math.inf:
        raise ArgumentError(f"requires {name} to be finite and at least 0, but found {number!r}")
    return float(number)


class EmbeddingBagCollection(torch.nn.Module):  # type: ignore[misc]
    """The bags of several tables, side by side. `tables` has the rows and the width of each.

    `mode` is "sum", "mean" or "max". `optimizer` is "sgd", "adagrad" or "rowwise_adagrad", which
    change `weights` during the backward pass, or None, which gives them sparse gradients. Adagrad
    keeps its sums in `states`. `lr` may be set between steps.
    """

    def __init__(
        self,
        tables: Sequence[tuple[int, int]],
        mode: str = "sum",
        optimizer: str | None = "sgd",
        lr: float = 0.1,
        eps: float = 1e-10,
        device: Any = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        _require_among("mode", mode, ["sum", "mean", "max"])
        _require_among("optimizer", optimizer, list(_STATE_RANKS))
        shapes = list(tables)
        if not shapes or any(np.shape(shape) != (2,) or min(shape) < 0 for shape in shapes):
            raise ArgumentError(
                f"requires the rows and the width of each table, but found {shapes}"
            )
        shapes = [(int(rows), int(width)) for rows, width in shapes]
        self.mode, self.eps = mode, _require_not_negative("eps", eps)
        self._optimizer, self._state_rank = optimizer, _STATE_RANKS[optimizer]
        self.weights = torch.nn.ParameterList(
            torch.empty(shape, device=device, dtype=dtype) for shape in shapes
        )
        rank = self._state_rank
        self.states = _States(
            [torch.empty(x[:rank], device=device, dtype=torch.float32) for x in shapes if rank]
        )
        # The rate and the number of steps. As a tensor they are an input of a compiled graph, and
        # on the CPU they are read without a wait.
        self._progress = torch.zeros(2, dtype=torch.float64, device="cpu", requires_grad=True)
        self.lr = lr
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws the weights as `torch.nn.EmbeddingBag` does, and clears the states."""
        for weight in self.weights:
            torch.nn.init.normal_(weight)
        for state in self.states.buffers():
            state.zero_()

    @property
    def lr(self) -> float:
        return float(self._progress[0].item())

    @lr.setter
    def lr(self, rate: float) -> None:
        self._progress.data[0] = _require_not_negative("lr", rate)

    @property
    def optimizer(self) -> str | None:
        return self._optimizer

    @optimizer.setter
    def optimizer(self, name: str | None) -> None:
        fitting = [x for x, rank in _STATE_RANKS.items() if x is None or rank == self._state_rank]
        _require_among("a later optimizer, which must fit the states,", name, fitting)
        self._optimizer = name

    def extra_repr(self) -> str:
        return f"mode={self.mode!r}, optimizer={self.optimizer!r}, lr={self.lr}"

    def _flatten(self, ids: Any, offsets: Any) -> tuple[list[Tensor], list[Tensor]]:
        count = len(self.weights)
        offsets = [None] * count if offsets is None else offsets
        if len(ids) != count or len(offsets) != count:
            raise ArgumentError(
                f"requires ids and offsets for each of {count} tables, "
                f"but found {len(ids)} and {len(offsets)}"
            )
        bags = [flatten_bags(ids[i], offsets[i], f" for table {i}") for i in range(count)]
        for i, (_, starts) in enumerate(bags):
            if starts.shape != bags[0][1].shape:
                raise ArgumentError(
                    f"requires as many bags for table {i} as for table 0, "
                    f"but found {starts.shape[0]} and {bags[0][1].shape[0]}"
                )
        return [own for own, _ in bags], [starts for _, starts in bags]

    def forward(
        self, ids: Sequence[Tensor], offsets: Sequence[Tensor | None] | None = None
    ) -> Tensor:
        """Takes each table's ids and offsets as `torch.nn.EmbeddingBag` does."""
        flat, starts = self._flatten(ids, offsets)
        weights = list(self.weights)
        if torch.compiler.is_exporting():
            each = zip(flat, weights, starts, strict=True)
            return torch.cat([compat.embedding_bag(*own, mode=self.mode) for own in each], 1)
        trained = [weight.requires_grad for weight in weights]
        if self.optimizer is None or not torch.is_grad_enabled() or not any(trained):
            return pool_tables(weights, flat, starts, self.mode)
        detached, states = [weight.detach() for weight in weights], list(self.states.buffers())
        step = (states, self._progress, self.eps, trained)
        return pool_tables_to_step(detached, flat, starts, self.mode, *step)[0]

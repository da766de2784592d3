"""The derivatives of lookups, bags, their gradients, and updates of a table."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Mapping, Sequence
from types import SimpleNamespace as Arguments
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ._autograd import Derivatives, Tensors

ops = torch.ops.pluck


def _look_up(table: Tensor, a: Arguments) -> Tensor:
    """The rows for `a.ids`. Any id outside the table gives zeros, and is no fault again."""
    return ops.embedding_lookup(table, a.ids, 0 if a.offset is None else a.offset)


def to_sparse(results: Sequence[Tensor], shape: torch.Size) -> Tensor:
    """The results of a sparse gradient, as PyTorch's sparse tensor."""
    rows, sums, count = results
    # A tracer must be told what it cannot read from the data.
    used = count.item()
    torch._check(used >= 0)
    torch._check(used <= rows.shape[0])
    entries = (rows[None, :used], sums[:used], shape)
    return torch.sparse_coo_tensor(*entries, check_invariants=False, is_coalesced=True)


def _positions(ids: Tensor) -> Tensor:
    return torch.arange(ids.numel(), device=ids.device).view(ids.shape)


def _at_maxima(table: Tensor, a: Arguments) -> Tensor:
    """For each bag and column, the entry of `table` where `a.table` has its maximum."""
    ids, count = a.ids, a.ids.numel()
    is_kept = (
        (ids >= 0)
        & (ids < table.shape[0])
        & (ids != (-1 if a.padding_idx is None else a.padding_idx))
    )
    # Each id gets a row of its own, so the gradient marks the ids that won.
    places, rows = _positions(ids).where(is_kept, count), _look_up(a.table.detach(), a)
    ones = rows.new_ones(a.offsets.shape[0] - 1, rows.shape[1])
    rows = torch.cat([rows, rows.new_zeros(1, rows.shape[1])])
    won = ops.embedding_bag_grad(ones, places, a.offsets, count + 1, "max", None, rows, None, count)
    winners = _look_up(table, a).where(won[:-1] != 0, 0)
    return ops.embedding_bag(winners, _positions(ids), a.offsets, "sum")


class Lookup(Derivatives):
    linear_in = (("table",),)

    def reads(self) -> Mapping[str, str]:
        return {"table": "ids"}

    def backward(self, grads: Sequence[Any], needed: set[str]) -> Tensors:
        a, shape = self.a, self.a.table.shape
        arguments = (grads[0], a.ids, shape[0], a.offset, a.padding_idx, a.scale_grad_by_freq)
        if not a.sparse:
            return {"table": ops.embedding_lookup_grad(*arguments)}
        return {"table": to_sparse(ops.embedding_lookup_sparse_grad(*arguments), shape)}


class Bag(Derivatives):
    linear_in = (("table",), ("weights",))

    def reads(self) -> Mapping[str, str]:
        for_table = "ids offsets weights" + " table" * (self.a.mode == "max")
        return {"table": for_table, "weights": "ids offsets table"}

    def backward(self, grads: Sequence[Any], needed: set[str]) -> Tensors:
        a, found = self.a, {}
        ids, left_out = (a.ids, a.offsets), (a.offset, a.padding_idx)
        if "table" in needed:
            clauses = (a.mode, a.weights, a.table if a.mode == "max" else None, *left_out)
            arguments = (grads[0], *ids, a.table.shape[0], *clauses, a.scale_grad_by_freq)
            found["table"] = (
                to_sparse(ops.embedding_bag_sparse_grad(*arguments), a.table.shape)
                if a.sparse
                else ops.embedding_bag_grad(*arguments)
            )
        if "weights" in needed:
            found["weights"] = ops.embedding_bag_weights_grad(grads[0], a.table, *ids, *left_out)
        return found

    def tangents(self, given: Tensors) -> Sequence[Any]:
        if self.a.mode == "max":
            return [_at_maxima(given["table"], self.a)]
        return super().tangents(given)


class _TableGradient(Derivatives):
    """A gradient for a table, dense or as the rows that were touched."""

    results = ("first", "d_rows", "count")

    def _reads_rows(self) -> str:
        return " first" * hasattr(self.a, "d_rows")

    def _as_table(self, grads: Sequence[Any]) -> Tensor:
        """The result's gradient as a whole table, scaled as the op scales its rows."""
        a = self.a
        table = (
            grads[0] if len(grads) == 1 else ops.embedding_lookup_grad(grads[1], a.first, a.rows, 0)
        )
        ones = torch.ones(*a.ids.shape, 1, dtype=torch.float64, device=table.device)
        offset = 0 if a.offset is None else a.offset
        counts = ops.embedding_lookup_grad(ones, a.ids, a.rows, offset, a.padding_idx)
        if a.scale_grad_by_freq:
            table = (table / counts.clamp(min=1)).to(table.dtype)
        return table.where(counts > 0, 0)


class LookupGrad(_TableGradient):
    linear_in = (("grad",),)

    def reads(self) -> Mapping[str, str]:
        return {"grad": "ids" + self._reads_rows()}

    def backward(self, grads: Sequence[Any], needed: set[str]) -> Tensors:
        return {"grad": _look_up(self._as_table(grads), self.a)}


class BagGrad(_TableGradient):
    linear_in = (("grad",), ("weights",))

    def reads(self) -> Mapping[str, str]:
        both = "ids offsets" + self._reads_rows()
        return {"grad": f"{both} weights table", "weights": f"{both} grad"}

    def backward(self, grads: Sequence[Any], needed: set[str]) -> Tensors:
        a, found = self.a, {}
        if not needed & {"grad", "weights"}:
            return {}
        bags, left_out = (self._as_table(grads), a.ids, a.offsets), (a.offset, a.padding_idx)
        if "grad" in needed and a.mode == "max":
            found["grad"] = _at_maxima(bags[0], a)
        elif "grad" in needed:
            found["grad"] = ops.embedding_bag(*bags, a.mode, a.weights, *left_out)
        if "weights" in needed:
            found["weights"] = ops.embedding_bag_weights_grad(a.grad, *bags, *left_out)
        return found


class BagWeightsGrad(Derivatives):
    linear_in = (("grad",), ("table",))

    def reads(self) -> Mapping[str, str]:
        return {"grad": "table ids offsets", "table": "grad ids offsets"}

    def backward(self, grads: Sequence[Any], needed: set[str]) -> Tensors:
        a, found = self.a, {}
        ids, left_out = (a.ids, a.offsets), (a.offset, a.padding_idx)
        if "grad" in needed:
            found["grad"] = ops.embedding_bag(a.table, *ids, "sum", grads[0], *left_out)
        if "table" in needed:
            clauses = ("sum", grads[0], None, *left_out)
            found["table"] = ops.embedding_bag_grad(a.grad, *ids, a.table.shape[0], *clauses)
        return found


class Update(Derivatives):
    linear_in = (("table", "values"),)

    def reads(self) -> Mapping[str, str]:
        return {"table": "ids" * (self.a.mode == "set"), "values": "ids"}

    def _set(self, table: Tensor, values: Tensor) -> Tensor:
        offset = 0 if self.a.offset is None else self.a.offset
        return ops.embedding_update(table, self.a.ids, values, "set", None, offset)

    def backward(self, grads: Sequence[Any], needed: set[str]) -> Tensors:
        a, grad = self.a, grads[0]
        found = {"table": grad}
        if "table" in needed and a.mode == "set":
            found["table"] = self._set(grad, grad.new_zeros(a.values.shape))
        if "values" in needed:
            is_used = (a.ids != -1).unsqueeze(-1)
            if a.mode == "set":
                places = _positions(a.ids).unsqueeze(-1)
                last = self._set(places.new_zeros(grad.shape[0], 1), places)
                is_used = is_used & (_look_up(last, a) == places)
            rows = _look_up(grad, a).where(is_used, 0)
            found["values"] = rows if a.scale is None else rows * ctypes.c_float(a.scale).value
        return found


class Renorm(Derivatives):
    """A row x becomes s * x, where s is `max_norm / (norm + 1e-7)` if it shrinks and else 1."""

    def reads(self) -> Mapping[str, str]:
        return {"table": "table ids"}

    def _factors(self) -> tuple[Tensor, Tensor, Tensor]:
        """The rows x over some c, the factors s, and c times the derivative of s by x."""
        a, p = self.a, self.a.norm_type
        x = a.table.to(torch.promote_types(a.table.dtype, torch.float32))
        ones = torch.ones(*a.ids.shape, 1, device=x.device)
        is_named = ops.embedding_lookup_grad(ones, a.ids, x.shape[0], 0) > 0
        # Over its largest entry, a row's powers neither overflow nor all vanish.
        limits, sizes = torch.finfo(x.dtype), functional.pad(x.detach().abs(), (0, 1))
        peak = sizes.amax(1, True).clamp(limits.tiny, limits.max)
        shrinks = is_named & (torch.linalg.vector_norm(x / peak, p, 1, True) * peak > a.max_norm)
        # Other rows may hold anything, so they are kept out of the arithmetic.
        peak = peak.where(shrinks, 1)
        unit = x.where(shrinks, 1) / peak
        length = torch.linalg.vector_norm(unit, p, 1, True)
        if p == math.inf:
            slope = (is_largest := unit.abs() == length) / is_largest.sum(1, True)
        else:
            slope = (unit.abs() / length).where(unit != 0, 1) ** (p - 1)
        c = peak.clamp(min=1)
        divisor = peak / c * length + 1e-7 / c
        factor = a.max_norm / c / divisor
        derivative = -factor / divisor * slope * unit.sign()
        return unit * (peak / c), factor.where(shrinks, 1), derivative.where(shrinks, 0)

    def backward(self, grads: Sequence[Any], needed: set[str]) -> Tensors:
        x, factor, derivative = self._factors()
        return {"table": factor * grads[0] + derivative * (x * grads[0]).sum(1, True)}

    def tangents(self, given: Tensors) -> Sequence[Any]:
        (x, factor, derivative), tangent = self._factors(), given["table"]
        return [(factor * tangent + x * (derivative * tangent).sum(1, True)).to(tangent.dtype)]

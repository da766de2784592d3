"""Bags as PyTorch gives them, and one program for the bags of many tables."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ._dispatch import SCALAR, Body, Single, Value, op, run
from ._errors import ArgumentError


def _library(ids: Any) -> Any:
    return np if isinstance(ids, np.ndarray) else sys.modules["torch"]


def flatten_bags(ids: Any, offsets: Any, whose: str = "") -> tuple[Any, Any]:
    """The ids, and where each bag starts. Each row of a matrix of ids is a bag."""
    for x in (ids,) if offsets is None else (ids, offsets):
        if not hasattr(x, "ndim"):
            raise ArgumentError(
                f"requires tensors as ids and offsets{whose}, but found a {type(x).__name__}"
            )
    if ids.ndim == 1 and offsets is not None and offsets.ndim == 1:
        return ids, offsets
    if ids.ndim != 2 or offsets is not None:
        found = "no offsets" if offsets is None else f"offsets of rank {offsets.ndim}"
        raise ArgumentError(
            f"requires ids and offsets of rank 1, or ids of rank 2 alone{whose}, "
            f"but found ids of rank {ids.ndim} and {found}"
        )
    return ids.reshape(-1), _library(ids).arange(ids.shape[0], device=ids.device) * ids.shape[1]


def end_offsets(ids: Any, starts: Any) -> Any:
    """The offsets as Pluck's ops take them, with the end of the last bag."""
    library = _library(ids)
    end = library.full((1,), ids.shape[0], dtype=starts.dtype, device=starts.device)
    return library.concat([starts, end])


class _Table(NamedTuple):
    """A table's arguments. The names that its ops define start with `name`."""

    number: int
    table: Value
    ids: Value
    starts: Value

    @property
    def name(self) -> str:
        return f"%t{self.number}"

    @property
    def offsets(self) -> Value:
        return Value(self.starts.element, 1, f"{self.name}_offsets")

    def define(self, body: Body, *names: str) -> str:
        """The one op of `body`, with these names for its results. Its errors name the table."""
        return f'{", ".join(names)} ={body.text.partition("=")[2]} loc("table {self.number}")\n'

    def prepare(self) -> str:
        name, index, starts = self.name, self.starts.element, self.starts
        return f"""{name}_rows = tensor.dim {self.table.name}, %zero : {self.table}
        {name}_width = tensor.dim {self.table.name}, %one : {self.table}
        {name}_count = tensor.dim {self.ids.name}, %zero : {self.ids}
        {name}_last = arith.index_cast {name}_count : index to {index}
        {name}_end = tensor.from_elements {name}_last : tensor<1x{index}>
        {name}_offsets = tensor.concat dim(0) {starts.name}, {name}_end
            : ({starts}, tensor<1x{index}>) -> {starts}
        """


def _start(count: int, values: Sequence[Value]) -> tuple[list[_Table], str]:
    """`values` start with the tables, and end with their ids and then their offsets."""
    columns = (values[:count], values[-2 * count : -count], values[-count:])
    tables = [_Table(i, *own) for i, own in enumerate(zip(*columns, strict=True))]
    constants = "%zero = arith.constant 0 : index\n%one = arith.constant 1 : index\n"
    return tables, constants + "".join(table.prepare() for table in tables)


def _write_bags(*arguments: Any) -> Body:
    *values, count, mode = arguments
    tables, text = _start(count, values)
    matrix = Value(values[0].element, 2)
    for t in tables:
        text += t.define(
            op("embedding_bag", [t.table, t.ids, t.offsets], [matrix], mode=mode), t.name
        )
    names, types = ", ".join(t.name for t in tables), ", ".join([str(matrix)] * count)
    return Body(f"{text}%r0 = tensor.concat dim(1) {names} : ({types}) -> {matrix}", [matrix])


def _write_gradients(tables: list[_Table], grad: Value, mode: str) -> tuple[list[list[Value]], str]:
    """Each table's sparse gradient, from its own columns of `grad`."""
    text, column, gradients = f"%bags = tensor.dim {grad.name}, %zero : {grad}\n", "%zero", []
    for t in tables:
        name = t.name
        own = Value(grad.element, 2, f"{name}_grad")
        text += f"""{own.name} = tensor.extract_slice {grad.name}[0, {column}]
            [%bags, {name}_width] [1, 1] : {grad} to {own}
        {name}_next = arith.addi {column}, {name}_width : index
        """
        column = f"{name}_next"
        results = [
            Value("i64", 1, f"{name}_touched"),
            Value(grad.element, 2, f"{name}_sums"),
            Value("i64", 0, f"{name}_distinct"),
        ]
        clauses = {"rows": Value("index", SCALAR, f"{name}_rows"), "mode": mode}
        operands = [own, t.ids, t.offsets]
        body = op(
            "embedding_bag_sparse_grad",
            operands,
            results,
            **clauses,
            table=mode == "max" and t.table,
        )
        text += t.define(body, *(x.name for x in results))
        gradients.append(results)
    return gradients, text


def _write_sparse(*arguments: Any) -> Body:
    *values, count, mode = arguments
    tables, text = _start(count, values)
    gradients, steps = _write_gradients(tables, values[count], mode)
    results = [x for gradient in gradients for x in gradient]
    text += steps + "".join(
        f"%r{i} = tensor.cast {x.name} : {x} to {x}\n" for i, x in enumerate(results)
    )
    return Body(text, results)


def _write_step(*arguments: Any) -> Body:
    *values, rate, count, mode, eps = arguments
    tables, text = _start(count, values)
    *updated, grad = values[: -2 * count]
    gradients, steps = _write_gradients(tables, grad, mode)
    for i, (rows, sums, _) in enumerate(gradients):
        own = updated[i::count]
        if len(own) == 1:
            body = op("embedding_update", [*own, rows, sums], own, mode="add", scale=rate)
        else:
            body = op("embedding_adagrad", [*own, rows, sums], own, rate=rate, eps=eps)
        steps += tables[i].define(body, *(f"%r{j}" for j in range(i, len(updated), count)))
    return Body(text + steps, updated, in_place=len(updated))


Tensors = Sequence[Any]


def pool(tables: Tensors, ids: Tensors, starts: Tensors, mode: str) -> Any:
    """Each table's bags, side by side."""
    return run(_write_bags, (*tables, *ids, *starts), (), (len(tables), mode))


def find_gradients(tables: Tensors, grad: Any, ids: Tensors, starts: Tensors, mode: str) -> Any:
    """The three results of each table's sparse gradient."""
    return run(_write_sparse, (*tables, grad, *ids, *starts), (), (len(tables), mode))


def step(
    tables: Tensors,
    states: Tensors,
    grad: Any,
    ids: Tensors,
    starts: Tensors,
    mode: str,
    rate: float,
    eps: float,
) -> None:
    """Adagrad in place, or without any states SGD."""
    tensors, scale = (*tables, *states, grad, *ids, *starts), Single(rate if states else -rate)
    run(_write_step, tensors, (scale,), (len(tables), mode, eps))

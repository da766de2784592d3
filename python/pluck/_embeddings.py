"""Lookups, bags, their gradients, and updates of a table."""

from __future__ import annotations

from dataclasses import replace
from typing import TypeVar

from ._dispatch import Body, Single, Value, dispatched, op, run

T = TypeVar("T")
Optional = Value | None


def _gradient(grad: Value, is_sparse: bool) -> list[Value]:
    rows = Value(grad.element, 2)
    return [Value("i64", 1), rows, Value("i64", 0)] if is_sparse else [rows]


def _lookup(table: Value, ids: Value, offset: Optional) -> Body:
    return op("embedding_lookup", [table, ids], [Value(table.element, ids.rank + 1)], offset=offset)


def _lookup_grad(
    grad: Value,
    ids: Value,
    rows: Value,
    offset: Optional,
    padding_idx: int | None,
    by_freq: bool,
    is_sparse: bool,
) -> Body:
    name, results = f"embedding_lookup{'_sparse' * is_sparse}_grad", _gradient(grad, is_sparse)
    return op(
        name,
        [grad, ids],
        results,
        rows=rows,
        offset=offset,
        padding_idx=padding_idx,
        scale_grad_by_freq=bool(by_freq),
    )


def _bag(
    table: Value,
    ids: Value,
    offsets: Value,
    weights: Optional,
    offset: Optional,
    mode: str,
    padding_idx: int | None,
) -> Body:
    results = [Value(table.element, 2)]
    return op(
        "embedding_bag",
        [table, ids, offsets],
        results,
        mode=mode,
        weights=weights,
        offset=offset,
        padding_idx=padding_idx,
    )


def _bag_grad(
    grad: Value,
    ids: Value,
    offsets: Value,
    weights: Optional,
    table: Optional,
    rows: Value,
    offset: Optional,
    mode: str,
    padding_idx: int | None,
    by_freq: bool,
    is_sparse: bool,
) -> Body:
    name, results = f"embedding_bag{'_sparse' * is_sparse}_grad", _gradient(grad, is_sparse)
    clauses = {"weights": weights, "table": table, "offset": offset, "padding_idx": padding_idx}
    return op(
        name,
        [grad, ids, offsets],
        results,
        rows=rows,
        mode=mode,
        **clauses,
        scale_grad_by_freq=bool(by_freq),
    )


def _weights_grad(
    grad: Value, table: Value, ids: Value, offsets: Value, offset: Optional, padding_idx: int | None
) -> Body:
    operands, results = [grad, table, ids, offsets], [Value(grad.element, 1)]
    return op(
        "embedding_bag_weights_grad", operands, results, offset=offset, padding_idx=padding_idx
    )


def _renorm(table: Value, ids: Value, max_norm: float, norm_type: float, in_place: bool) -> Body:
    body = op(
        "embedding_renorm",
        [table, ids],
        [table],
        max_norm=float(max_norm),
        norm_type=float(norm_type),
    )
    return Body(body.text, body.results, in_place)


def _update(
    table: Value,
    ids: Value,
    values: Value,
    scale: Optional,
    offset: Optional,
    mode: str,
    in_place: bool,
) -> Body:
    scale = scale and replace(scale, element="f32")
    body = op(
        "embedding_update", [table, ids, values], [table], mode=mode, scale=scale, offset=offset
    )
    return Body(body.text, body.results, in_place, [scale] if scale else [])


def _adagrad(
    table: Value,
    state: Value,
    ids: Value,
    grad: Value,
    rate: Value,
    offset: Optional,
    eps: float,
    in_place: bool,
) -> Body:
    operands = [table, state, ids, grad]
    body = op(
        "embedding_adagrad", operands, [table, state], rate=rate, eps=float(eps), offset=offset
    )
    return replace(body, in_place=2 * in_place)


@dispatched
def embedding_lookup(
    table: T,
    ids: T,
    offset: int | None = None,
    padding_idx: int | None = None,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> T:
    """The table's row for each id. One outside the table is a fault.

    With `offset`, the table starts at that id, and any other id gives zeros. The last three
    arguments affect only PyTorch's gradient.
    """
    return run(_lookup, (table, ids), (offset,))


@dispatched
def embedding_lookup_grad(
    grad: T,
    ids: T,
    rows: int,
    offset: int | None = None,
    padding_idx: int | None = None,
    scale_grad_by_freq: bool = False,
) -> T:
    """The gradient of a lookup, for a table of `rows` rows."""
    return run(_lookup_grad, (grad, ids), (rows, offset), (padding_idx, scale_grad_by_freq, False))


@dispatched
def embedding_lookup_sparse_grad(
    grad: T,
    ids: T,
    rows: int,
    offset: int | None = None,
    padding_idx: int | None = None,
    scale_grad_by_freq: bool = False,
) -> tuple[T, T, T]:
    """The rows that a lookup touched, padded with -1; their gradients; and their count."""
    return run(_lookup_grad, (grad, ids), (rows, offset), (padding_idx, scale_grad_by_freq, True))


@dispatched
def embedding_bag(
    table: T,
    ids: T,
    offsets: T,
    mode: str = "mean",
    weights: T | None = None,
    offset: int | None = None,
    padding_idx: int | None = None,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> T:
    """For each bag b, the "sum", "mean" or "max" of rows `ids[offsets[b] : offsets[b + 1]]`.

    The last two arguments affect only PyTorch's gradient.
    """
    return run(_bag, (table, ids, offsets, weights), (offset,), (mode, padding_idx))


@dispatched
def embedding_bag_grad(
    grad: T,
    ids: T,
    offsets: T,
    rows: int,
    mode: str = "mean",
    weights: T | None = None,
    table: T | None = None,
    offset: int | None = None,
    padding_idx: int | None = None,
    scale_grad_by_freq: bool = False,
) -> T:
    """The gradient of bags, for a table of `rows` rows. "max" needs the table."""
    clauses = (mode, padding_idx, scale_grad_by_freq, False)
    return run(_bag_grad, (grad, ids, offsets, weights, table), (rows, offset), clauses)


@dispatched
def embedding_bag_sparse_grad(
    grad: T,
    ids: T,
    offsets: T,
    rows: int,
    mode: str = "mean",
    weights: T | None = None,
    table: T | None = None,
    offset: int | None = None,
    padding_idx: int | None = None,
    scale_grad_by_freq: bool = False,
) -> tuple[T, T, T]:
    """The gradient of bags, in the form of `embedding_lookup_sparse_grad`."""
    clauses = (mode, padding_idx, scale_grad_by_freq, True)
    return run(_bag_grad, (grad, ids, offsets, weights, table), (rows, offset), clauses)


@dispatched
def embedding_bag_weights_grad(
    grad: T, table: T, ids: T, offsets: T, offset: int | None = None, padding_idx: int | None = None
) -> T:
    """The gradient of summed bags, for their weights."""
    return run(_weights_grad, (grad, table, ids, offsets), (offset,), (padding_idx,))


@dispatched
def embedding_renorm(table: T, ids: T, max_norm: float, norm_type: float = 2.0) -> T:
    """A copy of the table, in which no row that `ids` names has a norm above `max_norm`."""
    return run(_renorm, (table, ids), (), (max_norm, norm_type, False))


@dispatched
def embedding_renorm_(table: T, ids: T, max_norm: float, norm_type: float = 2.0) -> None:
    """The same in place. Autograd does not see the update of a parameter."""
    run(_renorm, (table, ids), (), (max_norm, norm_type, True))


@dispatched
def embedding_update(
    table: T,
    ids: T,
    values: T,
    mode: str = "add",
    scale: float | None = None,
    offset: int | None = None,
) -> T:
    """A copy of the table with `scale * values` added to rows, or rows "set". -1 is skipped.

    `scale` is rounded to float32, whatever the table's type.
    """
    return run(_update, (table, ids, values), (scale, offset), (mode, False))


@dispatched
def embedding_update_(
    table: T,
    ids: T,
    values: T,
    mode: str = "add",
    scale: float | None = None,
    offset: int | None = None,
) -> None:
    """The same in place. Autograd does not see the update of a parameter."""
    run(_update, (table, ids, values), (scale, offset), (mode, True))


@dispatched
def embedding_adagrad(
    table: T, state: T, ids: T, grad: T, rate: float, eps: float = 1e-10, offset: int | None = None
) -> tuple[T, T]:
    """Copies of the table and its state after a step of Adagrad. -1 is skipped.

    The state is float32. With a number for each row in place of each element, the step is
    row-wise. `rate` is rounded to float32, whatever the table's type.
    """
    return run(_adagrad, (table, state, ids, grad), (Single(rate), offset), (eps, False))


@dispatched
def embedding_adagrad_(
    table: T, state: T, ids: T, grad: T, rate: float, eps: float = 1e-10, offset: int | None = None
) -> None:
    """The same in place. Autograd does not see the update of a parameter."""
    run(_adagrad, (table, state, ids, grad), (Single(rate), offset), (eps, True))

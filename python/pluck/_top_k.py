"""Top-k."""

from __future__ import annotations

from typing import TypeVar

from ._arrays import element_of
from ._dispatch import Body, Value, differentiable, op, run

T = TypeVar("T")


def write_top_k(
    x: Value,
    starts: Value | None,
    lengths: Value | None,
    k: Value,
    dim: int,
    largest: bool,
    ties: str,
    order: str,
    index: str,
) -> Body:
    sizes = [k.number if dim in (i, i - len(x.sizes)) else n for i, n in enumerate(x.sizes)]
    results = [x.like(*sizes), x.like(*sizes, element=element_of(index))]
    return op(
        "top_k",
        [x],
        results,
        k=k,
        dim=dim,
        smallest=not largest,
        ties=ties,
        order=order,
        starts=starts,
        lengths=lengths,
    )


@differentiable
def top_k(
    x: T,
    k: int,
    dim: int = -1,
    largest: bool = True,
    sorted: bool = True,
    ties: str = "first",
    order: str | None = None,
    starts: T | None = None,
    lengths: T | None = None,
    index_dtype: str = "int64",
) -> tuple[T, T]:
    """The k best scores along `dim`, and their indices.

    NaN is the largest. `ties` is "first" or "last". `order` is "value", "index" or "any"; without
    it, `sorted` chooses between the first two. `starts` and `lengths` limit each row to a window,
    which indices count from. A short window is padded with index -1.
    """
    clauses = (dim, largest, ties, order or ("value" if sorted else "index"), index_dtype)
    return run(write_top_k, (x, starts, lengths), (k,), clauses)

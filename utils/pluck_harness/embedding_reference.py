"""Bags, their gradients and updates in plain NumPy and f64, written from the ops' descriptions.

A lookup is bags of one id, and a combine is bags of K slots.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from .types import Array, bits


def find_rows(ids: Array, rows: int, offset: int | None, padding_idx: int | None = None) -> Array:
    """The row of each id, or -1."""
    found = [-1 if i == padding_idx else int(i) - (offset or 0) for i in ids.flat]
    return np.array([row if 0 <= row < rows else -1 for row in found], np.int64)


def _bags(rows: Array, offsets: Array) -> Iterator[tuple[int, Array]]:
    """Each bag that has rows, and their positions."""
    bounds = offsets.clip(0, len(rows))
    for bag in range(len(bounds) - 1):
        positions = np.arange(bounds[bag], bounds[bag + 1])
        if (rows[positions] >= 0).any():
            yield bag, positions[rows[positions] >= 0]


def _factors(weights: Array | None, positions: Array) -> Array:
    chosen = np.ones(len(positions)) if weights is None else weights.ravel()[positions]
    return chosen.astype(np.float64)[:, None]


def bag(table: Array, rows: Array, offsets: Array, mode: str, weights: Array | None) -> Array:
    result = np.zeros((len(offsets) - 1, table.shape[1]))
    for number, positions in _bags(rows, offsets):
        terms = table[rows[positions]].astype(np.float64) * _factors(weights, positions)
        result[number] = getattr(terms, mode)(0)
    return result


def table_gradient(
    grad: Array,
    rows: Array,
    offsets: Array,
    mode: str = "sum",
    weights: Array | None = None,
    table: Array | None = None,
    by_frequency: bool = False,
) -> tuple[Array, Array]:
    """The rows that are touched, and their gradients."""
    bags = list(_bags(rows, offsets))
    named = np.concatenate([rows[:0], *(rows[positions] for _, positions in bags)])
    touched, counts = np.unique(named, return_counts=True)
    sums = np.zeros((len(touched), grad.shape[1]))
    for number, positions in bags:
        terms = grad[number].astype(np.float64) * _factors(weights, positions)
        if mode == "mean":
            terms /= len(positions)
        if table is not None:
            winners = table[rows[positions]].astype(np.float64).argmax(0)
            terms *= np.arange(len(positions))[:, None] == winners
        np.add.at(sums, np.searchsorted(touched, rows[positions]), terms)
    return touched, sums / counts[:, None] if by_frequency else sums


def weights_gradient(grad: Array, table: Array, rows: Array, offsets: Array) -> Array:
    result = np.zeros(len(rows))
    for number, positions in _bags(rows, offsets):
        result[positions] = table[rows[positions]].astype(np.float64) @ grad[number].astype(float)
    return result


def renorm(table: Array, rows: Array, max_norm: float, norm_type: float) -> Array:
    result = table.astype(np.float64)
    for row in set(rows[rows >= 0]):
        if result.shape[1] and (norm := np.linalg.norm(result[row], norm_type)) > max_norm:
            result[row] *= max_norm / (norm + 1e-7)
    return result


def set_rows(table: Array, rows: Array, values: Array) -> Array:
    result = table.copy()
    for row, value in zip(rows, bits(values).reshape(len(rows), table.shape[1]), strict=True):
        if row >= 0:
            bits(result)[row] = value
    return result


def step(
    table: Array, state: Array | None, touched: Array, sums: Array, rate: float, eps: float = 1e-10
) -> list[Array]:
    """The table after SGD, or the table and its state after Adagrad."""
    table = table.astype(np.float64)
    if state is None:
        table[touched] -= rate * sums
        return [table]
    state = state.astype(np.float64)
    state[touched] += (sums**2).sum(1) / max(sums.shape[1], 1) if state.ndim == 1 else sums**2
    divisors = np.sqrt(state[touched]) + eps
    table[touched] -= rate * sums / (divisors[:, None] if state.ndim == 1 else divisors)
    return [table, state]

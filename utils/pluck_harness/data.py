"""Scores that are hard for a top-k or for sampling, by name."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .types import DTYPES, Array

Maker = Callable[[np.random.Generator, tuple[int, ...]], Array]


def _normal(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    return rng.standard_normal(shape, np.float32)


# The data that costs are compared on: the first is the usual case.
SCORES: dict[str, Maker] = {
    "normal": _normal,
    "sorted": lambda rng, shape: np.sort(_normal(rng, shape)),
    "reversed": lambda rng, shape: -np.sort(_normal(rng, shape)),
    "equal": lambda rng, shape: np.full(shape, 1.5, np.float32),
    "mostly zero": lambda rng, shape: _normal(rng, shape) * (rng.random(shape, np.float32) < 0.01),
    "packed": lambda rng, shape: 1 + rng.random(shape, np.float32) / 4,
}


def _masked(fill: float) -> Maker:
    return lambda rng, shape: np.where(
        rng.random(shape, np.float32) < 0.002, _normal(rng, shape), np.float32(fill)
    )


def _one_hot(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    hot = np.arange(shape[-1]) == rng.integers(shape[-1], size=(*shape[:-1], 1))
    return np.where(hot, np.float32(20), np.float32(0))


# The same for sampling.
LOGITS: dict[str, Maker] = {
    "normal": _normal,
    "peaked": lambda rng, shape: 4 * _normal(rng, shape),
    "sorted": SCORES["sorted"],
    "flat": lambda rng, shape: 1 + _normal(rng, shape) / 1000,
    "equal": SCORES["equal"],
    "few values": lambda rng, shape: _normal(rng, shape).round(),
    "one-hot": _one_hot,
    "masked": _masked(-np.inf),
    "masked with -1e4": _masked(-1e4),
}


def make_logits(kind: str, shape: tuple[int, ...], element: str, seed: int = 0) -> Array:
    return LOGITS[kind](np.random.default_rng(seed), shape).astype(DTYPES[element])


def make_scores(kind: str, shape: tuple[int, ...], element: str, seed: int = 0) -> Array:
    scores = SCORES[kind](np.random.default_rng(seed), shape)
    dtype = DTYPES[element]
    if dtype.kind == "i":
        limit = 2.0 ** (8 * dtype.itemsize - 1)
        scores = np.clip(scores.astype(np.float64) / 4, -1, 1 - 1e-9) * limit
    return scores.astype(dtype)

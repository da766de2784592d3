"""Sampling as a custom op, which takes only tensors and holds no random state."""

from __future__ import annotations

from typing import TypeVar

from .._sample import compute

T = TypeVar("T")


def sample(
    logits: T,
    uniform: T,
    temperature: T | None = None,
    top_k: T | None = None,
    top_p: T | None = None,
    min_p: T | None = None,
    index_dtype: str = "int64",
) -> tuple[T, T]:
    """The tokens and the cutoffs."""
    return compute(logits, (uniform, temperature, top_k, top_p, min_p), index_dtype, True)

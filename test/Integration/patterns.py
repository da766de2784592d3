"""Inputs for attention."""

import numpy as np

from pluck_harness.types import DTYPES


def to_csr(keep, index=np.int32):
    """From flags of shape [B, H, Sq, Sk]. Heads with fewer entries end in junk."""
    offsets = np.pad(keep.sum(-1).cumsum(-1), [(0, 0), (0, 0), (1, 0)])
    columns = np.full((*keep.shape[:2], offsets.max(initial=0)), 10**6)
    for at in np.ndindex(keep.shape[:2]):
        columns[at][: offsets[at][-1]] = keep[at].nonzero()[1]
    return offsets.astype(index), columns.astype(index)


def pattern(offsets, columns):
    return np.array([[offsets]], np.int32), np.array([[columns]], np.int32)


def normal(rng, shapes, element="f32"):
    return [rng.standard_normal(shape).astype(DTYPES[element]) for shape in shapes]


def from_lists(rows):
    """One pattern, from each row's columns."""
    return pattern(np.cumsum([0, *map(len, rows)]), np.concatenate([[], *rows]))


def band(rows, keys, reach):
    """Flags for the keys within `reach` of each row."""
    i, j = np.indices((rows, keys))
    return np.abs(i - j) <= reach


def heads(rng, element, rows, keys, width=16, value_width=None, *, counts=(1, 1, 1)):
    """q, k and v. `counts` are the batches, the heads and the key heads."""
    batches, query_heads, key_heads = counts
    shapes = [(batches, key_heads, keys, size) for size in (width, value_width or width)]
    return normal(rng, [(batches, query_heads, rows, width), *shapes], element)

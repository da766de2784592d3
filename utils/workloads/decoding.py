"""Attention over selected keys, with one query for each request and one pool of keys for all.

In the variant "latent" the values are the first columns of the keys. In "padded" each request has
a random share of its entries, and the rest are -1.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from pluck_harness import ops
from pluck_harness.types import Type

from .shape import Shape, Signature, Source, Workload, i32


def _sign(
    s: Shape, requests: int, heads: int, key_heads: int, pool: int, n: int, *widths: int
) -> Signature:
    """`widths` are D and Dv. The floor is each request's keys and values once, q and the result."""
    q, out = (s.tensor(requests, heads, 1, width) for width in widths)
    k, v = (s.tensor(1, key_heads, pool, width) for width in widths)
    indices = i32(requests, 1, 1, n)
    is_latent = s.variant == "latent"
    key_size = widths[0] if is_latent else sum(widths)
    floor = requests * (key_heads * n * key_size + heads * sum(widths)) * s.element_bytes
    text = f"{requests} x {heads} heads on {key_heads}, {n} keys of {widths[0]} {s.element}"
    inputs = [q, k, indices] if is_latent else [q, k, v, indices]
    if s.is_dynamic:
        q, out, indices = (replace(x, shape=(None,) * 4) for x in (q, out, indices))
        k, v = (replace(x, shape=(1, None, None, None)) for x in (k, v))
    program = ops.latent_attention if is_latent else ops.selected_attention
    scalars = widths[1:] if is_latent and s.is_dynamic else ()
    text += f", {s.variant}" * bool(s.variant)
    return Signature(program(q, k, v, indices, lse=False), inputs, floor, text, scalars)


def _make(shape: Shape, source: Source, *kinds: Type) -> list[Any]:
    """No two requests name the same key."""
    requests, _, _, pool, n = shape.sizes[:5]
    indices = source.rng.permutation(pool)[: requests * n].reshape(requests, 1, 1, n)
    if shape.variant == "padded":
        indices[source.rng.random(indices.shape) > source.rng.random((requests, 1, 1, 1))] = -1
    return [*map(source.normal, kinds[:-1]), indices.astype(np.int32)]


SELECTED = Workload("selected_attention", _sign, _make)

_FULL: dict[str, float] = {"blocks": 128, "launches": 2, "mma_share": 0.04}
_LEAN = _FULL | {"cost": 1.3}
BENCH = [
    Shape("decode-grouped", SELECTED, "bf16", (16, 32, 8, 65536, 2048, 128, 128), _LEAN),
    Shape("decode-one", SELECTED, "bf16", (1, 32, 8, 8192, 2048, 128, 128), _FULL | {"blocks": 64}),
    Shape("decode-latent", SELECTED, "bf16", (32, 16, 1, 2**18, 2048, 576, 512), _LEAN, "latent"),
    Shape(
        "decode-latent-128",
        SELECTED,
        "bf16",
        (32, 128, 1, 2**18, 2048, 576, 512),
        _FULL | {"traffic": 4.5},
        "latent",
    ),
    Shape(
        "hopper-latent-128",
        SELECTED,
        "bf16",
        (32, 128, 1, 2**18, 2048, 576, 512),
        {"blocks": 128, "launches": 2, "wgmma_share": 1, "traffic": 2.5},
        "latent",
        "sm_90a",
    ),
]
SMALL = [
    Shape("short-lists", SELECTED, "f16", (3, 6, 2, 200, 40, 72, 24), variant="padded"),
    Shape("latent-lists", SELECTED, "bf16", (2, 20, 1, 400, 150, 576, 512), variant="latent"),
    Shape("lists-f32", SELECTED, "f32", (2, 4, 2, 900, 400, 20, 20), variant="padded"),
    Shape("hopper-lists", SELECTED, "f16", (2, 70, 1, 900, 400, 72, 24), {}, "padded", "sm_90a"),
    Shape(
        "hopper-latent", SELECTED, "bf16", (1, 64, 1, 400, 300, 576, 512), {}, "latent", "sm_90a"
    ),
]
LARGE = [
    Shape("large-pool", SELECTED, "bf16", (64, 16, 1, 2**22, 2048, 576, 512), variant="latent")
]

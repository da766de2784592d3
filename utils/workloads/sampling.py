"""Sampling. The variant names the filters, and each row has numbers of its own."""

from __future__ import annotations

from typing import Any

import numpy as np

from pluck_harness.types import Type

from .shape import Shape, Signature, Source, Workload, i32

BOTH = "top_k top_p"


def list_clauses(shape: Shape) -> list[str]:
    """Those whose tensors follow the logits and the uniforms."""
    return ["temperature", *shape.variant.split()]


def can_flashinfer_run(shape: Shape) -> bool:
    """Its sampling takes f32, and here ends with top-p."""
    return shape.op == "sample" and shape.element == "f32" and shape.variant.endswith("top_p")


def _sign(s: Shape, rows: int, size: int) -> Signature:
    numbers = Type("f32", (rows,))
    return s.sign_op(
        "sample",
        {"logits": s.tensor(rows, size), "uniform": numbers},
        "",
        [i32(rows)],
        rows * size * s.element_bytes,
        f"{rows} x {size} {s.element}",
        **{name: i32(rows) if name == "top_k" else numbers for name in list_clauses(s)},
    )


def _make(shape: Shape, source: Source, logits: Type, *_: Type) -> list[Any]:
    ranges = {"uniform": (0, 0.99), "temperature": (0.6, 1.2), "top_k": (1, 1025)}
    ranges |= {"top_p": (0.8, 0.99), "min_p": (0.01, 0.1)}
    return [
        source.scores(logits),
        *(
            source.rng.uniform(*ranges[name], shape.sizes[0]).astype(
                np.int32 if name == "top_k" else np.float32
            )
            for name in ["uniform", *list_clauses(shape)]
        ),
    ]


SAMPLE = Workload("sample", _sign, _make)

_ONE_READ = {"launches": 1, "cost": 1.25}
_TWO_READS = {"launches": 1, "cost": 2.5}
BENCH = [
    Shape("sample", SAMPLE, "f32", (256, 128256), _ONE_READ, BOTH),
    Shape("sample-bf16", SAMPLE, "bf16", (256, 128256), _ONE_READ, BOTH),
    Shape("sample-32", SAMPLE, "f32", (32, 128256), {"launches": 1}, BOTH),
    Shape("sample-one", SAMPLE, "f32", (1, 128256), {"launches": 1, "blocks": 8}, BOTH),
    Shape("sample-top-p", SAMPLE, "f32", (256, 128256), _TWO_READS, "top_p"),
    Shape("sample-top-p-bf16", SAMPLE, "bf16", (256, 128256), _TWO_READS, "top_p"),
    Shape("sample-min-p", SAMPLE, "bf16", (256, 128256), _TWO_READS, "min_p"),
    Shape("sample-all", SAMPLE, "bf16", (256, 128256), _TWO_READS),
]
SMALL = [
    Shape("few-requests", SAMPLE, "f32", (3, 20001), variant=BOTH),
    Shape("nucleus", SAMPLE, "bf16", (3, 20001), variant="top_p min_p"),
]
LARGE = [Shape("large-sample", SAMPLE, "bf16", (16400, 131072), variant=BOTH)]

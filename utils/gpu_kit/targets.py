"""Pluck's targets on an H100, and how each follows from the kit's times."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from workloads import CORNERS, RANGES

from .jobs import Result

# By the shape, and the build or the peer.
Times = Mapping[tuple[str, str], Result]

# FlashInfer cannot run `retrieval`.
_TOP_K = ["sampling", "one-user", "indexer", "indexer-decode", "indexer-bf16", "router"]
_TOP_K += [shape.name for shape in CORNERS]
_IN_RANGES = [shape.name for shapes in RANGES.values() for shape in shapes]
_TOP_K_RANGES = [s.name for shapes in RANGES.values() for s in shapes if s.op == "top_k"]
_MOVES = [
    "lookup-llama",
    "lookup-gpt2",
    "lookup-narrow",
    "bags",
    "bags-skewed",
    "dispatch",
    "combine",
    "re-route",
    "re-route-i8",
    "re-route-wide",
]


@dataclass(frozen=True)
class Target:
    text: str
    shapes: list[str]
    # Pluck's speed is taken over this peer's. Without one, it is in TFLOP/s.
    peer: str
    goal: float
    combine: Callable[[Iterable[float]], float] = min
    # The target of the builds, if it is not the card's usual one.
    build: str = ""

    def measure(self, times: Times, build: str) -> float | None:
        """Nothing unless every shape has been timed."""
        figures = []
        for shape in self.shapes:
            ours, theirs = (times.get((shape, x)) for x in (build, self.peer or build))
            if not (ours and ours.us and theirs and theirs.us):
                return None
            figures.append((theirs.us if self.peer else (ours.flops or 0) / 1e6) / ours.us)
        return self.combine(figures)


TARGETS = [
    Target(
        "Top-k: speed over FlashInfer's, as a geometric mean",
        _TOP_K,
        "FlashInfer",
        1.5,
        statistics.geometric_mean,
    ),
    Target("Top-k: speed over FlashInfer's", _TOP_K, "FlashInfer", 1),
    Target(
        "Top-k over its range: speed over FlashInfer's, as a geometric mean",
        _TOP_K_RANGES,
        "FlashInfer",
        1.5,
        statistics.geometric_mean,
    ),
    Target("Top-k over its range: speed over FlashInfer's", _TOP_K_RANGES, "FlashInfer", 1),
    Target("Every op over its range: speed over PyTorch's", _IN_RANGES, "PyTorch", 1),
    Target(
        "Top-k of large batches: share of a copy's bandwidth",
        ["sampling", "indexer", "indexer-bf16"],
        "copy",
        0.8,
    ),
    Target(
        "Lookup, bags, dispatch, re-routing and combine: share of a copy's bandwidth",
        _MOVES,
        "copy",
        0.9,
    ),
    Target(
        "Embedding gradients on Zipf ids: speed over PyTorch's",
        ["grad-llama-zipf", "grad-gpt2-zipf"],
        "PyTorch",
        2,
    ),
    Target("Bags of 26 tables: share of a copy's bandwidth", ["tables"], "copy", 0.85),
    Target(
        "A step of SGD or Adagrad, on 1 and 26 tables: speed over PyTorch's",
        ["sgd-step", "adagrad-step", "tables-step"],
        "PyTorch",
        3,
    ),
    Target(
        "Attention on block patterns: TFLOP/s", ["attention-bigbird", "attention-window"], "", 300
    ),
    Target(
        "Attention on block patterns, for sm_90a: speed over FlexAttention's",
        ["hopper-bigbird", "hopper-window", "hopper-window-128"],
        "FlexAttention",
        1,
        build="sm_90a",
    ),
    Target(
        "Attention on scattered patterns: speed over cuSPARSE's",
        ["attention-random", "attention-graph"],
        "cuSPARSE",
        3,
    ),
    Target(
        "Sampling of 1, 32 and 256 rows: speed over FlashInfer's",
        ["sample-one", "sample-32", "sample"],
        "FlashInfer",
        2,
    ),
    Target(
        "Latent attention with 16 heads: share of a copy's bandwidth",
        ["decode-latent"],
        "copy",
        0.8,
    ),
]

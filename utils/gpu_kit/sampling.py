"""Sampling: its answer from PyTorch, and its peers."""

from __future__ import annotations

import ctypes
import functools

import torch

from workloads.sampling import can_flashinfer_run, list_clauses
from workloads.shape import Shape

from .device import Call, Device, Tensor
from .jobs import KIT

# What a sum may be wrong by, as a share of the total.
SLACK = 1e-5


def _sum_kept(shape: Shape, logits: Tensor, others: list[Tensor], slack: float = 0) -> Tensor:
    """By a sort: the running sum of each row's kept weights, as a share of their total."""
    given = {n: x[:, None] for n, x in zip(list_clauses(shape), others, strict=True)}
    best = logits.sort(descending=True).values

    def weigh(x: Tensor) -> Tensor:
        return ((x - best[:, :1]) / given["temperature"]).exp()

    weights = weigh(best)
    kept = weights >= given.get("min_p", 0) * (1 - slack)
    if "top_k" in given:
        kept &= best >= best.gather(1, given["top_k"].long() - 1)
    if "top_p" in given:
        sums = (weights * kept).cumsum(1)
        kept &= sums - weights < (given["top_p"].to(sums.dtype) + slack) * sums[:, -1:]
    sums = (weigh(logits) * (logits >= best.gather(1, kept.sum(1, True) - 1))).cumsum(1)
    return sums / sums[:, -1:]


def find_bounds(shape: Shape, inputs: list[Tensor]) -> Tensor:
    """For each row, the least and the greatest token that sums within `SLACK` can give."""
    bounds = []
    step = max(1, 2**24 // shape.sizes[1])
    for logits, uniform, *others in zip(*(x.split(step) for x in inputs), strict=True):
        edges = uniform.double()[:, None] + torch.tensor([-SLACK, SLACK], device=uniform.device)
        found = torch.cat(
            [
                torch.searchsorted(_sum_kept(shape, logits.double(), others, slack), edges)
                for slack in (-SLACK, 0, SLACK)
            ],
            1,
        )
        bounds.append(torch.stack(found.aminmax(dim=1), 1))
    return torch.cat(bounds)


def require_within(tokens: Tensor, bounds: Tensor) -> None:
    if wrong := int(((tokens < bounds[:, 0]) | (tokens > bounds[:, 1])).sum()):
        raise AssertionError(f"{wrong} of {len(tokens)} tokens differ")


def sort_and_sum(shape: Shape, inputs: list[Tensor]) -> Call:
    logits, uniform, *others = inputs
    return lambda: torch.searchsorted(_sum_kept(shape, logits.float(), others), uniform[:, None])


@functools.cache
def _load_flashinfer() -> ctypes.CDLL:
    return ctypes.CDLL(str(KIT / "peers" / "flashinfer_sampling.so"))


def flashinfer_kernels(device: Device, shape: Shape, inputs: list[Tensor]) -> Call:
    if not can_flashinfer_run(shape):
        raise NotImplementedError("it was built for f32 with top_p")
    logits, _, *others = inputs
    clauses = dict(zip(list_clauses(shape), others, strict=True))
    scratch = device.empty([(3 << 20) + 2 * logits.nbytes], torch.uint8)
    scratch[: 1 << 20] = 0
    tokens = device.empty([len(logits)], torch.int32)

    def call() -> None:
        tensors = [logits, *map(clauses.get, ("temperature", "top_k", "top_p")), tokens, scratch]
        *arrays, memory = (ctypes.c_void_p(0 if x is None else x.data_ptr()) for x in tensors)
        if status := _load_flashinfer().sample(*arrays, *shape.sizes, memory):
            raise RuntimeError(f"error {status}")

    return call

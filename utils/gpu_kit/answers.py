"""Each op's inputs, and its answer from PyTorch."""

from __future__ import annotations

from typing import Any

import torch

from pluck_harness.types import Type
from workloads.shape import Shape, Source, sizes_of

from . import attention, decoding, rows, sampling
from .device import DTYPES, Tensor

# The ops whose results involve no arithmetic.
EXACT = ("top_k", "top_k_of_columns", "lookup", "dispatch", "quantized_dispatch", "re_routing")
TOLERANCES = {torch.float16: 1e-3, torch.bfloat16: 8e-3, torch.float32: 1e-5, torch.float64: 1e-12}


class _DeviceSource(Source):
    def __init__(self, device: Any) -> None:
        super().__init__()
        self._drawn = {"device": device, "generator": torch.Generator(device).manual_seed(0)}

    def normal(self, kind: Type) -> Tensor:
        return torch.randn(kind.sizes, dtype=DTYPES[kind.element], **self._drawn)

    def any_bits(self, kind: Type) -> Tensor:
        height, width = sizes_of(kind)
        sizes = (height, width * kind.element_bytes)
        return torch.randint(256, sizes, dtype=torch.uint8, **self._drawn).view(
            DTYPES[kind.element]
        )

    scores = normal


def make_inputs(shape: Shape, device: Any) -> list[Tensor]:
    return [torch.as_tensor(x, device=device) for x in shape.make_inputs(_DeviceSource(device))]


def re_route(tokens: Tensor, counts: Tensor, *scales: Tensor) -> list[Tensor]:
    labels = torch.arange(counts.shape[1], device=tokens.device).repeat(counts.shape[0])
    order = labels.repeat_interleave(counts.flatten(), output_size=len(tokens)).argsort(stable=True)
    return [tokens.index_select(0, order), order.int(), counts.sum(0), *(s[order] for s in scales)]


def expected(shape: Shape, inputs: list[Tensor]) -> list[Tensor]:
    if shape.op in rows.FUNCTIONS:
        return rows.compute_exactly(shape, inputs)
    if shape.op == "sample":
        return [sampling.find_bounds(shape, inputs)]
    if shape.op == "lookup":
        return [torch.nn.functional.embedding(inputs[1], inputs[0])]
    if shape.op == "re_routing":
        return re_route(*inputs)
    if shape.op == "selected_attention":
        return decoding.attend(shape, inputs)
    if shape.op.startswith("attention"):
        return attention.attend(shape, *inputs)
    if shape.op == "top_k_of_columns":
        return [x.T.contiguous() for x in _top_k(inputs[0].T.contiguous(), shape.sizes[2])]
    return _top_k(inputs[0], shape.sizes[2])


def _top_k(scores: Tensor, k: int) -> list[Tensor]:
    chunks = scores.split(max(1, 2**27 // scores.shape[1]))
    order = torch.cat(
        [c.argsort(dim=1, descending=True, stable=True)[:, :k].clone() for c in chunks]
    )
    return [scores.gather(1, order), order.int()]


def normalize(shape: Shape, results: list[Tensor]) -> list[Tensor]:
    """Puts results whose order is open into a fixed one."""
    if shape.variant != "order(any)":
        return results
    order = results[1].argsort(1)
    return [result.gather(1, order) for result in results]


def _require_close(found: Tensor, wanted: Tensor, reach: int) -> None:
    """An error may be the tolerance times the element, and 4 times that of its neighbours' size.

    That size is the root mean square of all rows or of a row within `reach` of its own, whichever
    is largest. It has no lower bound, since attention's results are means, and far below 1.
    """
    tolerance, width = TOLERANCES[found.dtype], found.shape[-1]
    chunks = (x.reshape(-1, width).split(max(1, 2**24 // width)) for x in (found, wanted))
    for part, other in zip(*chunks, strict=True):
        exact = other.double()
        squares = exact.square().mean(1, keepdim=True)
        nearby = torch.nn.functional.max_pool1d(squares.T, 2 * reach + 1, 1, reach).T
        slack = tolerance * (exact.abs() + 4 * nearby.clamp(min=squares.mean()).sqrt())
        if wrong := int((~((part.double() - exact).abs() <= slack)).sum()):
            worst = (part.double() - exact).abs().max()
            raise AssertionError(
                f"{wrong} of {exact.numel()} elements differ, by up to {worst:.3g}"
            )


def require_equal(
    shape: Shape, found: list[Tensor], wanted: list[Tensor], exact: bool = False
) -> None:
    if shape.op == "sample" and not exact:
        sampling.require_within(found[0], wanted[0])
        return
    if shape.op.endswith("gate") and not exact:
        # Scores that differ in their last bits may swap, in a token in a thousand.
        agree = (found[1] == wanted[1]).all(1)
        if 1000 * (~agree).sum() > len(agree):
            raise AssertionError("the experts differ")
        found, wanted = [found[0][agree]], [wanted[0][agree]]
    for a, b in zip(normalize(shape, found), normalize(shape, wanted), strict=True):
        if shape.op not in EXACT and not exact:
            # The gradient starts from the rounded `out`, whose error stays where a row cancels.
            _require_close(a, b, reach=8 if shape.op == "attention_step" else 0)
        elif not torch.equal(*(x.flatten().view(torch.uint8) for x in (a, b))):
            raise AssertionError("the bits of a result differ")

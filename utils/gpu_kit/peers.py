"""The peers that each op is timed beside. Each maker takes inputs, and gives what to time."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import torch

from workloads.shape import Shape

from . import answers, attention, decoding, rows, sampling
from .device import Call, Device, Tensor
from .jobs import KIT

Maker = Callable[[Shape, list[Tensor]], Call]

# nvcc builds these two, and the simulator can run them.
LIBRARIES = ("FlashInfer", "CUB")


def _library_top_k(name: str, device: Device, shape: Shape, scores: Tensor) -> Call:
    count, size, k = shape.sizes
    if shape.element not in ("f32", "bf16"):
        raise NotImplementedError("it was built for f32 and bf16")
    if name == "CUB" and count > 64:
        raise NotImplementedError("it takes one row at a time")
    if name == "FlashInfer" and size > 2**22:
        raise NotImplementedError(
            "its blocks for so long a row do not fit together, and would hang"
        )
    library = ctypes.CDLL(str(KIT / "peers" / f"{name}.so"))
    results = [device.empty([count, k], dtype) for dtype in (scores.dtype, torch.int32)]
    scratch = device.empty([1 << 26], torch.uint8)
    scratch[: 1 << 20] = 0

    def call() -> None:
        *arrays, memory = (ctypes.c_void_p(t.data_ptr()) for t in (scores, *results, scratch))
        flags = [shape.element == "bf16", not shape.variant]
        if status := library.top_k(
            *arrays, count, size, k, *flags, memory, ctypes.c_size_t(len(scratch))
        ):
            raise RuntimeError(f"error {status}")

    return call


def _copy(shape: Shape, inputs: list[Tensor]) -> Call:
    """It reads and writes as many bytes as any kernel must."""
    # Each half starts at a multiple of 16 bytes, as the fastest copy needs.
    halves = inputs[0].new_ones([2, shape.signature.floor_bytes // 32 * 4], dtype=torch.int32)
    return functools.partial(halves[0].copy_, halves[1])


def _jax_top_k(shape: Shape, inputs: list[Tensor]) -> Call:
    """JAX has a stream of its own, so this time includes its dispatch and a wait."""
    import jax

    scores = jax.dlpack.from_dlpack(inputs[0])
    select = jax.jit(jax.lax.top_k, static_argnums=1).lower(scores, shape.sizes[2]).compile()

    def call() -> None:
        # The events must not start before the work does.
        if inputs[0].is_cuda:
            torch.cuda.synchronize()
        jax.block_until_ready(select(scores))

    return call


def _embed(table: Tensor, ids: Tensor) -> Tensor:
    return torch.nn.functional.embedding(ids, table)


def _eager(function: Callable[..., Any]) -> Maker:
    return lambda _, inputs: functools.partial(function, *inputs)


def _compiled(function: Callable[..., Any]) -> Maker:
    return lambda _, inputs: functools.partial(torch.compile(function, dynamic=False), *inputs)


def _rows_peer(shape: Shape, inputs: list[Tensor], compiles: bool = False) -> Call:
    function = functools.partial(rows.FUNCTIONS[shape.op], shape)
    return (_compiled if compiles else _eager)(function)(shape, inputs)


EAGER: dict[str, dict[str, Maker]] = {
    "top_k": {
        "PyTorch": lambda shape, x: lambda: x[0].topk(shape.sizes[2], sorted=not shape.variant),
    },
    "top_k_of_columns": {"PyTorch": lambda shape, x: lambda: x[0].topk(shape.sizes[2], 0)},
    "sample": {"PyTorch": sampling.sort_and_sum},
    "lookup": {"PyTorch": _eager(_embed)},
    **{op: {"PyTorch": _rows_peer} for op in rows.FUNCTIONS},
    "re_routing": {"PyTorch": _eager(answers.re_route)},
    "attention": {"masked SDPA": attention.masked_sdpa, "cuSPARSE": attention.cusparse},
    "attention_step": {"masked SDPA": attention.masked_sdpa},
    "selected_attention": {"gather and SDPA": decoding.gather_and_sdpa},
}

# These take seconds to compile, so they have a part of their own.
COMPILED: dict[str, dict[str, Maker]] = {
    "top_k": {"JAX with dispatch": _jax_top_k},
    "lookup": {"torch.compile": _compiled(_embed)},
    **{
        op: {"torch.compile": functools.partial(_rows_peer, compiles=True)}
        for op in ("gate", "dispatch", "quantized_dispatch", "combine")
    },
    "re_routing": {"torch.compile": _compiled(answers.re_route)},
    "attention": {"FlexAttention": attention.flex_attention},
    "attention_step": {"FlexAttention": attention.flex_attention},
    "selected_attention": {"FlashInfer's decoding": decoding.flashinfer_decode},
}


def make(name: str, device: Device, shape: Shape, inputs: list[Tensor]) -> Call:
    if name in LIBRARIES and shape.op == "sample":
        return sampling.flashinfer_kernels(device, shape, inputs)
    if name in LIBRARIES:
        return _library_top_k(name, device, shape, inputs[0])
    return {"copy": _copy, **EAGER.get(shape.op, {}), **COMPILED.get(shape.op, {})}[name](
        shape, inputs
    )

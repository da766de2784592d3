"""The peers that each op is timed beside. Each maker takes inputs, and gives what to time."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import torch

import kit_ops
from kit_device import HERE, Case, Tensor

Call = Callable[[], Any]
Maker = Callable[[Case, list[Tensor]], Call]


def _library_top_k(name: str, case: Case, inputs: list[Tensor]) -> Call:
    scores, (rows, size, k) = inputs[0], case["sizes"]
    if not scores.is_cuda or (name == "CUB" and rows > 64):
        raise NotImplementedError("it needs a GPU, and CUB takes one row at a time")
    if name == "FlashInfer" and size > 2**22:
        raise NotImplementedError(
            "its blocks for so long a row do not fit together, and would hang"
        )
    library = ctypes.CDLL(str(HERE / "peers" / f"{name}.so"))
    results = [scores.new_empty(rows, k), scores.new_empty(rows, k, dtype=torch.int32)]
    scratch = scores.new_zeros(1 << 26, dtype=torch.uint8)

    def call() -> None:
        *arrays, memory = (ctypes.c_void_p(t.data_ptr()) for t in (scores, *results, scratch))
        flags = [case["element"] == "bf16", not case["variant"]]
        if status := library.top_k(
            *arrays, rows, size, k, *flags, memory, ctypes.c_size_t(len(scratch))
        ):
            raise RuntimeError(f"error {status}")

    return call


def _jax_top_k(case: Case, inputs: list[Tensor]) -> Call:
    """JAX has a stream of its own, so this time includes its dispatch and a wait."""
    import jax

    scores = jax.dlpack.from_dlpack(inputs[0])
    select = jax.jit(lambda x: jax.lax.top_k(x, case["sizes"][2]))
    return lambda: jax.block_until_ready(select(scores))


def _dense_mask(inputs: list[Tensor]) -> Tensor:
    offsets, columns = inputs[3][0], inputs[4][0]
    size = offsets.shape[1] - 1
    if size > 16384:
        raise NotImplementedError("a dense mask would not fit")
    mask = offsets.new_zeros(len(offsets), size, size, dtype=torch.bool)
    for head, (starts, keys) in enumerate(zip(offsets, columns, strict=True)):
        mask[head, kit_ops.entry_rows(starts, len(keys)), keys.long()] = True
    return mask


def _masked_sdpa(_: Case, inputs: list[Tensor]) -> Call:
    attend = torch.nn.functional.scaled_dot_product_attention
    return functools.partial(attend, *inputs[:3], _dense_mask(inputs)[None])


def _flex_attention(_: Case, inputs: list[Tensor]) -> Call:
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    mask = _dense_mask(inputs).expand(inputs[0].shape[1], -1, -1)
    blocks = create_block_mask(lambda b, h, i, j: mask[h, i, j], 1, *mask.shape, device=mask.device)
    return functools.partial(torch.compile(flex_attention), *inputs[:3], block_mask=blocks)


def _cusparse(_: Case, inputs: list[Tensor]) -> Call:
    """A sampled product, a softmax and a sparse product for each head."""
    q, k, v, offsets, columns = (tensor[0] for tensor in inputs)
    size = q.shape[1]
    rows = [kit_ops.entry_rows(starts, columns.shape[1]) for starts in offsets]
    zeros = q.new_zeros(columns.shape[1])

    def attend(head: int) -> Tensor:
        i = head % len(offsets)
        csr = functools.partial(torch.sparse_csr_tensor, offsets[i], columns[i], size=(size, size))
        scores = torch.sparse.sampled_addmm(
            csr(zeros), q[head], k[head].T, alpha=q.shape[2] ** -0.5
        )
        return csr(kit_ops.segment_softmax(scores.values(), rows[i], size)) @ v[head]

    return lambda: [attend(head) for head in range(len(q))]


def _embed(table: Tensor, ids: Tensor) -> Tensor:
    return torch.nn.functional.embedding(ids, table)


def _eager(function: Callable[..., Any]) -> Maker:
    return lambda _, inputs: functools.partial(function, *inputs)


def _compiled(function: Callable[..., Any]) -> Maker:
    return lambda _, inputs: functools.partial(torch.compile(function, dynamic=False), *inputs)


EAGER: dict[str, dict[str, Maker]] = {
    "top_k": {
        "torch.topk": lambda case, x: (
            lambda: x[0].topk(case["sizes"][2], sorted=not case["variant"])
        ),
        "FlashInfer": functools.partial(_library_top_k, "FlashInfer"),
        "CUB": functools.partial(_library_top_k, "CUB"),
    },
    "lookup": {"PyTorch": _eager(_embed)},
    "re_routing": {"PyTorch": _eager(kit_ops.re_route)},
    "attention": {"masked SDPA": _masked_sdpa, "cuSPARSE": _cusparse},
}

# These take seconds to compile, so they have a part of their own.
COMPILED: dict[str, dict[str, Maker]] = {
    "top_k": {"JAX, with its dispatch": _jax_top_k},
    "lookup": {"torch.compile": _compiled(_embed)},
    "re_routing": {"torch.compile": _compiled(kit_ops.re_route)},
    "attention": {"FlexAttention": _flex_attention},
}

"""Attention over selected keys: its answer from PyTorch, and its peers."""

from __future__ import annotations

import functools

import torch

from workloads.shape import Shape

from .device import Call, Tensor


def _gather(shape: Shape, inputs: list[Tensor]) -> list[Tensor]:
    """q, with the heads of a key head as its rows, and each request's keys and values."""
    q, *caches, indices = inputs
    lists = indices.flatten(1).clamp(min=0).long()
    k, *others = (x[0].index_select(1, lists.flatten()).unflatten(1, lists.shape) for x in caches)
    v = others[0] if others else k[..., : shape.sizes[6]]
    return [q.view(len(q), len(k), -1, q.shape[3]), k.transpose(0, 1), v.transpose(0, 1)]


def attend(shape: Shape, inputs: list[Tensor]) -> list[Tensor]:
    q, k, v = (x.double() for x in _gather(shape, inputs))
    weights = (q @ k.mT * q.shape[3] ** -0.5).exp() * (inputs[-1] >= 0)
    out = weights @ v / weights.sum(3, keepdim=True).clamp(min=1e-100)
    return [out.view(*inputs[0].shape[:3], -1).to(inputs[0].dtype)]


def gather_and_sdpa(shape: Shape, inputs: list[Tensor]) -> Call:
    mask = inputs[-1] >= 0 if shape.variant == "padded" else None
    return lambda: torch.nn.functional.scaled_dot_product_attention(*_gather(shape, inputs), mask)


def flashinfer_decode(shape: Shape, inputs: list[Tensor]) -> Call:
    """Its Python package, on pages of one key. Its plan is not timed."""
    import flashinfer

    requests, heads, key_heads, _, n, width, value_width = shape.sizes
    q, *caches, indices = inputs
    workspace = q.new_zeros(1 << 27, dtype=torch.uint8)
    counting = torch.arange(requests + 1, dtype=torch.int32, device=q.device)
    lists, ones = (counting * n, indices.flatten().clamp(min=0)), torch.ones_like(counting[1:])
    types = {"q_data_type": q.dtype, "kv_data_type": q.dtype}
    if shape.variant != "latent":
        decode = flashinfer.BatchDecodeWithPagedKVCacheWrapper(workspace, use_tensor_cores=True)
        decode.plan(*lists, ones, heads, key_heads, width, 1, **types)
        pages = tuple(x.permute(2, 0, 1, 3).contiguous() for x in caches)
        return functools.partial(decode.run, q[:, :, 0], pages)
    widths = [value_width, width - value_width]
    latent = flashinfer.mla.BatchMLAPagedAttentionWrapper(workspace)
    latent.plan(counting, *lists, ones * n, heads, *widths, 1, False, width**-0.5, **types)
    parts = (*q[:, :, 0].split(widths, 2), *caches[0][0].transpose(0, 1).split(widths, 2))
    return functools.partial(latent.run, *parts)

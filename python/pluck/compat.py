"""Pluck's ops under the signatures of PyTorch, Paddle, torch_npu, MindSpore and FlashInfer."""

from __future__ import annotations

import sys
from enum import IntEnum
from typing import Any, TypeVar

import numpy as np

import pluck

from . import _native, _tables, _transforms
from ._arrays import ELEMENTS, KINDS, is_tensor_of
from ._dispatch import needs_dispatcher

T = TypeVar("T")


def _renorm(weight: Any, ids: Any, max_norm: float, norm_type: float) -> None:
    if isinstance(weight, np.ndarray) and not weight.flags.c_contiguous:
        weight[...] = pluck.embedding_renorm(weight, ids, max_norm, norm_type)
    else:
        table = weight.detach() if hasattr(weight, "detach") else weight
        pluck.embedding_renorm_(table, ids, max_norm, norm_type)


def _find_padding(weight: Any, padding_idx: int | None) -> int | None:
    """A negative one counts from the table's end."""
    if padding_idx is None:
        return None
    if not -weight.shape[0] <= padding_idx < weight.shape[0]:
        raise pluck.ArgumentError(f"requires padding_idx to name a row, but found {padding_idx}")
    return padding_idx + weight.shape[0] if padding_idx < 0 else padding_idx


def embedding(
    input: T,
    weight: Any,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> T:
    """`torch.nn.functional.embedding`. As there, `max_norm` changes `weight` in place."""
    padding_idx = _find_padding(weight, padding_idx)
    if max_norm is not None:
        _renorm(weight, input, max_norm, norm_type)
    return pluck.embedding_lookup(weight, input, None, padding_idx, scale_grad_by_freq, sparse)


def embedding_bag(
    input: Any,
    weight: T,
    offsets: Any = None,
    max_norm: float | None = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Any = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> T:
    """`torch.nn.functional.embedding_bag`. As there, `max_norm` changes `weight` in place."""
    padding_idx, weights = _find_padding(weight, padding_idx), per_sample_weights
    if weights is not None and weights.shape != input.shape:
        raise pluck.ArgumentError(
            f"requires per_sample_weights to have the shape of input, {tuple(input.shape)}, "
            f"but found {tuple(weights.shape)}"
        )
    if getattr(input, "is_nested", False) and offsets is None:
        ids, offsets = input.values(), input.offsets()
        weights = None if weights is None else weights.values()
    else:
        ids, offsets = _tables.flatten_bags(input, offsets)
        weights = None if weights is None else weights.reshape(-1)
        if input.ndim == 2 or not include_last_offset:
            offsets = _tables.end_offsets(ids, offsets)
    if max_norm is not None:
        _renorm(weight, ids, max_norm, norm_type)
    clauses = (mode, weights, None, padding_idx, scale_grad_by_freq, sparse)
    return pluck.embedding_bag(weight, ids, offsets, *clauses)


def sparse_attention(
    query: T,
    key: T,
    value: T,
    sparse_csr_offset: T,
    sparse_csr_columns: T,
    key_padding_mask: T | None = None,
    attn_mask: T | None = None,
    name: str | None = None,
) -> T:
    """`paddle.nn.functional.sparse_attention`."""
    pattern: dict[str, Any] = {"offsets": sparse_csr_offset, "columns": sparse_csr_columns}
    masks: dict[str, Any] = {"key_padding_mask": key_padding_mask, "attn_mask": attn_mask}
    if is_tensor_of("paddle", type(query)):
        from ._paddle import SparseAttention

        return SparseAttention.apply(query, key, value, pattern, masks)
    return pluck.sparse_attention(query, key, value, *pattern.values(), *masks.values())


# torch_npu's numbers for the types that it keeps in bytes.
_PACKED_TYPES = {290: "hifloat8", 296: "float4_e2m1fn_x2", 297: "float4_e1m2fn_x2"}


def _width(x: Any) -> int:
    return x.itemsize if hasattr(x, "itemsize") else ELEMENTS[KINDS[type(x)].element(x)][2] // 8


def npu_moe_re_routing(
    tokens: T,
    expert_token_num_per_rank: T,
    *,
    per_token_scales: T | None = None,
    expert_token_num_type: int = 1,
    idx_type: int = 0,
    tokens_dtype: int | None = None,
) -> tuple[T, T | None, T, T]:
    """`torch_npu.npu_moe_re_routing`: the tokens, their scales, the index and the counts."""
    if expert_token_num_type not in (0, 1) or idx_type not in (0, 1):
        raise pluck.ArgumentError("requires expert_token_num_type and idx_type to be 0 or 1")
    if tokens_dtype is not None and tokens_dtype not in _PACKED_TYPES:
        known = ", ".join(f"{number} ({name})" for number, name in _PACKED_TYPES.items())
        raise pluck.ArgumentError(
            f"requires tokens_dtype to be {known} or None, but found {tokens_dtype}"
        )
    if tokens_dtype is not None and (width := _width(tokens)) != 1:
        raise pluck.ArgumentError(
            f"requires tokens of one byte each with tokens_dtype, but found {width} bytes"
        )
    if tokens_dtype and str(getattr(tokens, "dtype", "")) == "torch.float4_e2m1fn_x2":
        tokens = tokens.view(sys.modules["torch"].uint8)  # type: ignore[attr-defined]
    clauses = (("gather", "scatter")[idx_type], expert_token_num_type == 0)
    results = pluck.moe_re_routing(tokens, expert_token_num_per_rank, per_token_scales, *clauses)
    return results[0], None if per_token_scales is None else results[3], results[1], results[2]


class EmbeddingLookup:
    """`mindspore.ops.EmbeddingLookup`."""

    def __call__(self, input_params: T, input_indices: T, offset: int) -> T:
        if is_tensor_of("mindspore", type(input_params)):
            from . import _mindspore

            return _mindspore.EmbeddingLookup()(input_params, input_indices, offset)
        return pluck.embedding_lookup(input_params, input_indices, offset)


class TopKTieBreak(IntEnum):
    """`flashinfer.TopKTieBreak`: which of equal scores a top-k prefers, by index."""

    NONE = 0
    SMALL = 1
    LARGE = 2


def _ties(tie_break: int) -> str:
    if tie_break not in (0, 1, 2):
        raise pluck.ArgumentError(f"requires tie_break to be 0, 1 or 2, but found {tie_break}")
    return "last" if tie_break == 2 else "first"


def _order(deterministic: bool) -> str:
    return "index" if deterministic else "any"


def top_k(
    input: T,
    k: int,
    sorted: bool = False,
    deterministic: bool = False,
    tie_break: int = 0,
    dsa_graph_safe: bool = False,
) -> tuple[T, T]:
    """`flashinfer.top_k`."""
    order = "value" if sorted else _order(deterministic)
    return pluck.top_k(input, k, ties=_ties(tie_break), order=order)


def _shape(x: Any) -> tuple[Any, ...]:
    return tuple(x.shape) if hasattr(x, "shape") else KINDS[type(x)].shape(x)


def _check_rows(input: Any, **per_row: Any) -> None:
    if len(shape := _shape(input)) != 2:
        raise pluck.ArgumentError(f"requires input to have rank 2, but found the shape {shape}")
    for name, x in per_row.items():
        if x is not None and _shape(x) != shape[:1]:
            raise pluck.ArgumentError(
                f"requires {name} to have the shape {shape[:1]}, but found {_shape(x)}"
            )


def _check_outputs(shape: tuple[Any, ...], outputs: dict[str, Any]) -> None:
    """An assignment would broadcast and convert."""
    for name, x in outputs.items():
        if _shape(x) != shape or str(x.dtype).lower().rpartition(".")[2] != "int32":
            raise pluck.ArgumentError(
                f"requires {name} to be int32 of the shape {shape}, "
                f"but found {x.dtype} of {_shape(x)}"
            )
    buffers = list(outputs.values())
    if len(buffers) == 2 and (
        buffers[0] is buffers[1]
        or (
            not needs_dispatcher(buffers)
            and _native.overlap(*(KINDS[type(x)].export(x) for x in buffers))
        )
    ):
        raise pluck.ArgumentError("requires out and out_raw_indices not to overlap")


def top_k_ragged_transform(
    input: T,
    offsets: T,
    lengths: T,
    k: int,
    deterministic: bool = False,
    tie_break: int = 0,
    dsa_graph_safe: bool = False,
    row_starts: T | None = None,
) -> T:
    """`flashinfer.top_k_ragged_transform`."""
    _check_rows(input, offsets=offsets, lengths=lengths, row_starts=row_starts)
    clauses = (_ties(tie_break), _order(deterministic))
    return _transforms.ragged_top_k(input, row_starts, lengths, offsets, k, *clauses)


def top_k_page_table_transform(
    input: T,
    src_page_table: T,
    lengths: T,
    k: int,
    row_to_batch: T | None = None,
    deterministic: bool = False,
    tie_break: int = 0,
    dsa_graph_safe: bool = False,
    row_starts: T | None = None,
    page_table_row_starts: T | None = None,
    *,
    page_size: int = 1,
    out: Any = None,
    out_raw_indices: Any = None,
) -> T:
    """`flashinfer.top_k_page_table_transform`."""
    if page_table_row_starts is None:
        if page_size > 1 and row_starts is not None:
            raise pluck.ArgumentError(
                "requires page_table_row_starts with row_starts and page_size"
            )
        page_table_row_starts = row_starts
    per_row = {"row_to_batch": row_to_batch, "page_table_row_starts": page_table_row_starts}
    _check_rows(input, lengths=lengths, row_starts=row_starts, **per_row)
    outputs = {"out": out, "out_raw_indices": out_raw_indices}
    _check_outputs((_shape(input)[0], k), {n: x for n, x in outputs.items() if x is not None})
    tensors = (input, row_starts, lengths, src_page_table, row_to_batch, page_table_row_starts)
    clauses = (_ties(tie_break), _order(deterministic), page_size, out_raw_indices is not None)
    found = _transforms.paged_top_k(*tensors, k, *clauses)
    if out_raw_indices is not None:
        out_raw_indices[...] = found[1]
    if out is None:
        return found[0]
    out[...] = found[0]
    return out


def _seeded_generator(logits: Any, seed: Any, offset: Any) -> Any:
    if not isinstance(seed, int) or not isinstance(offset, int | None):
        raise pluck.ArgumentError(
            "requires seed, and any offset, to be integers. For a stream of each request's own, "
            "give pluck.sample its uniform"
        )
    generator = np.random.default_rng([seed % 2**64, (offset or 0) % 2**64])
    if not is_tensor_of("torch", type(logits)):
        return generator
    return sys.modules["torch"].Generator(logits.device).manual_seed(int(generator.integers(2**63)))


def top_k_top_p_sampling_from_logits(
    logits: T,
    top_k: Any,
    top_p: Any,
    indices: Any = None,
    filter_apply_order: str = "top_k_first",
    deterministic: bool = True,
    generator: Any = None,
    check_nan: bool = False,
    seed: int | None = None,
    offset: int | None = None,
    top_k_max: int | None = None,
    *,
    temperature: Any = None,
    **others: Any,
) -> T:
    """`flashinfer.sampling.top_k_top_p_sampling_from_logits`, with a random stream of its own."""
    if filter_apply_order != "top_k_first":
        raise pluck.ArgumentError(
            f'does not support filter_apply_order="{filter_apply_order}": Pluck applies top_p '
            'to what top_k keeps, which is "top_k_first"'
        )
    for name, x in others.items():
        if x is not None and x is not False:
            raise pluck.ArgumentError(f"does not support {name}")
    if seed is not None or offset is not None:
        if generator is not None:
            raise pluck.ArgumentError("requires either seed or generator, but found both")
        generator = _seeded_generator(logits, seed, offset)
    index_dtype = "int32"
    if indices is not None:
        filters = {"top_k": top_k, "top_p": top_p}
        _check_rows(logits, **{name: x for name, x in filters.items() if getattr(x, "ndim", 0)})
        index_dtype = ELEMENTS[KINDS[type(indices)].element(indices)][0]
        logits = pluck.embedding_lookup(logits, indices)
        top_k, top_p = (x[indices] if getattr(x, "ndim", 0) else x for x in (top_k, top_p))
    tokens = pluck.sample(logits, temperature, top_k, top_p, None, None, generator, index_dtype)
    if check_nan:
        pluck.check()
    return tokens

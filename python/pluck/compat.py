"""Pluck's ops under the signatures of PyTorch, Paddle, torch_npu, MindSpore and FlashInfer."""

from __future__ import annotations

from typing import Any, TypeVar

import pluck

from ._arrays import KINDS
from ._dispatch import Body, Value, run
from ._top_k import write_top_k

T = TypeVar("T")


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
    if padding_idx is not None:
        if not -weight.shape[0] <= padding_idx < weight.shape[0]:
            raise pluck.ArgumentError(
                f"requires padding_idx to name a row, but found {padding_idx}"
            )
        padding_idx %= weight.shape[0]
    if max_norm is not None:
        pluck.embedding_renorm_(
            weight.detach() if hasattr(weight, "detach") else weight, input, max_norm, norm_type
        )
    return pluck.embedding_lookup(weight, input, None, padding_idx, scale_grad_by_freq, sparse)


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
    pattern = (sparse_csr_offset, sparse_csr_columns)
    return pluck.sparse_attention(query, key, value, *pattern, key_padding_mask, attn_mask)


def npu_moe_re_routing(
    tokens: T,
    expert_token_num_per_rank: T,
    *,
    per_token_scales: T | None = None,
    expert_token_num_type: int = 1,
    idx_type: int = 0,
) -> tuple[T, T | None, T, T]:
    """`torch_npu.npu_moe_re_routing`: the tokens, their scales, the index and the counts."""
    if expert_token_num_type not in (0, 1) or idx_type not in (0, 1):
        raise pluck.ArgumentError("requires expert_token_num_type and idx_type to be 0 or 1")
    clauses = (("gather", "scatter")[idx_type], expert_token_num_type == 0)
    results = pluck.moe_re_routing(tokens, expert_token_num_per_rank, per_token_scales, *clauses)
    return results[0], None if per_token_scales is None else results[3], results[1], results[2]


class EmbeddingLookup:
    """`mindspore.ops.EmbeddingLookup`."""

    def __call__(self, input_params: T, input_indices: T, offset: int) -> T:
        return pluck.embedding_lookup(input_params, input_indices, offset)


def _ties(tie_break: int) -> str:
    if tie_break not in (0, 1, 2):
        raise pluck.ArgumentError(f"requires tie_break to be 0, 1 or 2, but found {tie_break}")
    return "last" if tie_break == 2 else "first"


def top_k(
    input: T,
    k: int,
    sorted: bool = False,
    deterministic: bool = False,
    tie_break: int = 0,
    dsa_graph_safe: bool = False,
) -> tuple[T, T]:
    """`flashinfer.top_k`."""
    order = "value" if sorted else "index" if deterministic else "any"
    return pluck.top_k(input, k, ties=_ties(tie_break), order=order)


def _transform(
    x: Value,
    starts: Value | None,
    lengths: Value,
    k: Value,
    ties: str,
    deterministic: bool,
    steps: str,
) -> Body:
    """Top-k, and then `steps` from each %index of %row that is no padding to %mapped."""
    top = write_top_k(
        x, starts, lengths, k, -1, True, ties, "index" if deterministic else "any", "int32"
    )
    indices = top.results[1]
    text = f"""{top.text.replace("%r0", "%values")}
    %r0 = linalg.generic {{iterator_types = ["parallel", "parallel"],
        indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, j)>]}}
        ins(%r1 : {indices}) outs(%r1 : {indices}) {{
    ^bb0(%found: i32, %unused: i32):
      %row = linalg.index 0 : index
      %zero = arith.constant 0 : i32
      %is_real = arith.cmpi sge, %found, %zero : i32
      %result = scf.if %is_real -> i32 {{
        %index = arith.index_cast %found : i32 to index
        {steps}
        %narrow = arith.index_cast %mapped : index to i32
        scf.yield %narrow : i32
      }} else {{
        scf.yield %found : i32
      }}
      linalg.yield %result : i32
    }} -> {indices}"""
    return Body(text, [indices])


def _read(name: str, tensor: Value, indices: str) -> str:
    return f"""%{name}_raw = tensor.extract {tensor.name}[{indices}] : {tensor}
    %{name} = arith.index_cast %{name}_raw : {tensor.element} to index
    """


def _ragged(
    x: Value,
    starts: Value | None,
    lengths: Value,
    offsets: Value,
    k: Value,
    ties: str,
    deterministic: bool,
) -> Body:
    steps = _read("offset", offsets, "%row") + "%mapped = arith.addi %index, %offset : index"
    return _transform(x, starts, lengths, k, ties, deterministic, steps)


def _paged(
    x: Value,
    starts: Value | None,
    lengths: Value,
    table: Value,
    batches: Value | None,
    table_starts: Value | None,
    k: Value,
    ties: str,
    deterministic: bool,
    page_size: int,
    with_raw: bool,
) -> Body:
    steps = _read("batch", batches, "%row") if batches else "%batch = linalg.index 0 : index\n"
    steps += (
        _read("first", table_starts, "%row")
        if table_starts
        else "%first = arith.constant 0 : index\n"
    )
    steps += f"""%size = arith.constant {page_size} : index
    %number = arith.divui %index, %size : index
    %entry = arith.addi %first, %number : index
    {_read("page", table, "%batch, %entry")}
    %base = arith.muli %page, %size : index
    %rest = arith.remui %index, %size : index
    %mapped = arith.addi %base, %rest : index"""
    body = _transform(x, starts, lengths, k, ties, deterministic, steps)
    return Body(body.text, body.results * (1 + with_raw))


def _scores(x: Any) -> Any:
    """Indices have no gradient."""
    return x.detach() if KINDS[type(x)].needs_autograd(x) else x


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
    return run(
        _ragged,
        (_scores(input), row_starts, lengths, offsets),
        (k,),
        (_ties(tie_break), deterministic),
    )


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
    if not isinstance(page_size, int) or page_size < 1:
        raise pluck.ArgumentError(f"requires a positive page_size, but found {page_size!r}")
    if page_table_row_starts is None:
        if page_size > 1 and row_starts is not None:
            raise pluck.ArgumentError(
                "requires page_table_row_starts with row_starts and page_size"
            )
        page_table_row_starts = row_starts
    tensors = (
        _scores(input),
        row_starts,
        lengths,
        src_page_table,
        row_to_batch,
        page_table_row_starts,
    )
    clauses = (_ties(tie_break), deterministic, page_size, out_raw_indices is not None)
    mapped = run(_paged, tensors, (k,), clauses)
    if out_raw_indices is not None:
        mapped, out_raw_indices[...] = mapped
    if out is None:
        return mapped
    out[...] = mapped
    return out

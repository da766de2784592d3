"""Counters mean nothing for a wrong answer, so part of each is checked."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from pluck_harness import embedding_reference, reference
from pluck_harness.sampling_reference import list_requests
from pluck_harness.types import Array, bits
from workloads import tables
from workloads.attention import block_of, is_causal
from workloads.moe import QUANTIZED_GROUP
from workloads.sampling import list_clauses
from workloads.shape import Shape

Arrays = list[Array]


def _is_close(shape: Shape, found: Array, wanted: Array) -> bool:
    slack = 1e-5 if shape.element == "f32" else 1e-2
    return bool(np.abs(found.astype(np.float64) - wanted).max() <= slack * np.abs(wanted).max())


def _top_k(shape: Shape, inputs: Arrays, results: Arrays) -> bool:
    scores = inputs[0][-1].astype(np.float32)
    return np.array_equal(np.sort(scores[results[1][-1]]), np.sort(scores)[-shape.sizes[2] :])


def _top_k_of_columns(shape: Shape, inputs: Arrays, results: Arrays) -> bool:
    return _top_k(shape, [inputs[0].T], [result.T for result in results])


def _sample(shape: Shape, inputs: Arrays, results: Arrays) -> bool:
    logits, uniform, *others = (x[-8:] for x in inputs)
    requests = list_requests(logits, uniform, **dict(zip(list_clauses(shape), others, strict=True)))
    return all(x.allows(token) for x, token in zip(requests, results[0][-8:], strict=True))


def _lookup(_: Shape, inputs: Arrays, results: Arrays) -> bool:
    return np.array_equal(bits(results[0][::97]), bits(inputs[0][inputs[1][::97]]))


def _bag(shape: Shape, inputs: Arrays, results: Arrays) -> bool:
    table, ids, offsets = inputs
    wanted = embedding_reference.bag(table, ids, offsets[-100:], "sum", None)
    return _is_close(shape, results[0][-99:], wanted)


def _sum_for(row: int, grad: Array, ids: Array) -> Array:
    return np.asarray(grad[ids == row].sum(0, dtype=np.float64))


def _lookup_grad(shape: Shape, inputs: Arrays, results: Arrays) -> bool:
    rows = [*inputs[1][:3], shape.sizes[0] - 1]
    return _is_close(shape, results[0][rows], np.array([_sum_for(row, *inputs) for row in rows]))


def _tables(shape: Shape, inputs: Arrays, results: Arrays) -> bool:
    parts = [
        embedding_reference.bag(table, ids, offsets[-10:], "sum", None)
        for table, _, ids, offsets in tables.group(shape, inputs)
    ]
    return _is_close(shape, results[0][-9:], np.concatenate(parts, 1))


def _table_step(shape: Shape, inputs: Arrays, results: Arrays) -> bool:
    found, column = iter(results), 0
    for table, state, ids, offsets in tables.group(shape, inputs):
        grad, rows = inputs[-1][:, column : column + table.shape[1]], ids[:9]
        column += table.shape[1]
        terms = grad if offsets is None else grad.repeat(np.diff(offsets), 0)
        sums = np.array([_sum_for(row, terms, ids) for row in rows])
        old = (table[rows], None if state is None else state[rows])
        for wanted in embedding_reference.step(*old, np.arange(9), sums, tables.RATE):
            if not _is_close(shape, next(found)[rows], wanted):
                return False
    return True


def _is_gate(shape: Shape, inputs: Arrays, results: Arrays, **clauses: Any) -> bool:
    weights, experts = reference.moe_gate(inputs[0][-50:], shape.sizes[2], **clauses)
    return np.array_equal(results[1][-50:], experts) and _is_close(shape, results[0][-50:], weights)


def _gate(shape: Shape, inputs: Arrays, results: Arrays) -> bool:
    groups, kept = shape.sizes[3:]
    choice = {"score": "sigmoid", "bias": inputs[1], "groups": groups, "keep_groups": kept}
    return _is_gate(shape, inputs, results, **choice, renormalize=True, scale=2.5)


def _softmax_gate(shape: Shape, inputs: Arrays, results: Arrays) -> bool:
    return _is_gate(shape, inputs, results, renormalize=bool(shape.variant))


def _dispatch(shape: Shape, inputs: Arrays, results: Arrays) -> bool:
    slots = reference.moe_dispatch(inputs[0][:, :0], inputs[1], num_experts=shape.sizes[3])[1]
    copies = bits(results[0][slots[::97, -1]])
    return np.array_equal(results[1], slots) and np.array_equal(copies, bits(inputs[0][::97]))


def _quantized_dispatch(shape: Shape, inputs: Arrays, results: Arrays) -> bool:
    both = reference.quantize_rows(inputs[0], QUANTIZED_GROUP)
    return all(
        _dispatch(shape, [wanted, inputs[1]], [found, results[1]])
        for wanted, found in zip(both, results[::3], strict=True)
    )


def _combine(shape: Shape, inputs: Arrays, results: Arrays) -> bool:
    rows, slots, weights = inputs
    wanted = (rows[slots[::97]].astype(np.float64) * weights[::97, :, None]).sum(1)
    return _is_close(shape, results[0][::97], wanted)


def _re_routing(shape: Shape, inputs: Arrays, results: Arrays) -> bool:
    gather = reference.moe_re_routing(inputs[0][:, :0], inputs[1])[1]
    return _lookup(shape, [inputs[0], gather], results)


def _attention(shape: Shape, inputs: Arrays, results: Arrays) -> bool:
    """The last 64 rows or more of the last head: `out`, or `dq`."""
    q, k, v, offsets, columns, *d_out = (x[-1:, -1:] for x in inputs)
    block = block_of(shape)
    clauses: dict[str, Any] = {"block": block, "causal": is_causal(shape)}
    operands = (q[:, :, -64:], k, v, offsets[:, :, -64 // block - 1 :], columns)
    wanted, lse = reference.sparse_attention(*operands, **clauses)
    if d_out:
        last = d_out[0][:, :, -64:]
        wanted = reference.sparse_attention_grad(*operands, wanted, lse, last, **clauses)[0]
    return _is_close(shape, results[0][-1:, -1:, -64:], wanted)


def _selected_attention(shape: Shape, inputs: Arrays, results: Arrays) -> bool:
    """The last request."""
    q, k, *others, indices = inputs
    v = others[0] if others else k[..., : shape.sizes[6]]
    return _is_close(
        shape, results[0][-1:], reference.selected_attention(q[-1:], k, v, indices[-1:])[0]
    )


def _rows(shape: Shape, inputs: Arrays, results: Arrays) -> bool:
    x = inputs[0][-1].astype(np.float64)
    wanted = {"square": x * x, "maximum": x.max(), "softmax": np.exp(x) / np.exp(x).sum()}
    return _is_close(shape, results[0][-1], wanted[shape.variant])


IS_RIGHT: dict[str, Callable[[Shape, Arrays, Arrays], bool]] = {
    "top_k": _top_k,
    "top_k_of_columns": _top_k_of_columns,
    "sample": _sample,
    "lookup": _lookup,
    "bag": _bag,
    "lookup_grad": _lookup_grad,
    "tables": _tables,
    "table_step": _table_step,
    "gate": _gate,
    "softmax_gate": _softmax_gate,
    "dispatch": _dispatch,
    "quantized_dispatch": _quantized_dispatch,
    "re_routing": _re_routing,
    "combine": _combine,
    "attention": _attention,
    "attention_step": _attention,
    "selected_attention": _selected_attention,
    "rows": _rows,
}

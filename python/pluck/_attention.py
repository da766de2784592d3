"""Attention over a sparse pattern, and over lists of selected keys."""

from __future__ import annotations

import itertools
from dataclasses import replace
from typing import Any, TypeVar

from ._arrays import KINDS
from ._dispatch import Body, Value, dispatched, op, run

T = TypeVar("T")


def _write_op(
    name: str, operands: list[Value], with_lse: bool, is_pool: bool, **clauses: Any
) -> Body:
    """The forward ops read q, k and v where they lie."""
    q, k, v = operands[:3]
    operands[1:3] = (replace(x, ones=(0,) * is_pool) for x in (k, v))
    is_forward = not name.endswith("_grad")
    lse = Value("f64" if q.element == "f64" else "f32", 3)
    results = [q, lse][: 1 + with_lse] if is_forward else operands[:3]
    clauses |= {n: float(clauses[n]) for n in ("scale", "softcap") if clauses[n] is not None}
    views = 3 * (is_forward and q.rank == k.rank == v.rank == 4)
    text = ""
    if (sinks := clauses["sinks"]) and sinks.element in ("f16", "bf16", "f64"):
        clauses["sinks"] = single = Value("f32", sinks.rank, "%sinks")
        convert = "truncf" if sinks.element == "f64" else "extf"
        text = f"%sinks = arith.{convert} {sinks.name} : {sinks} to {single}\n"
    text += op(name, operands, results, **clauses).text
    return Body(text, results, retyped=operands, views=views)


def _is_pool(q: Any, *caches: Any) -> bool:
    """Whether several batches share the keys and values."""
    sizes = [KINDS[type(x)].shape(x)[:1] for x in (q, *caches)]
    return bool(sizes[1] == sizes[2] == (1,) != sizes[0])


def _write_sparse(*arguments: Any) -> list[Body]:
    """With a pattern for each batch, and with one for all, so that no batch size compiles anew.

    A pool adds the same two again, since it is no pool to a batch of one.
    """
    *operands, padding, mask, lse_grad, sinks = arguments[:-7]
    causal, scale, block, softcap, with_lse, shares_heads, is_pool = arguments[-7:]
    name = "sparse_attention" + "_grad" * (len(operands) > 5)
    clauses = {"key_padding_mask": padding, "attn_mask": mask, "lse_grad": lse_grad, "sinks": sinks}
    clauses |= {"causal": bool(causal), "scale": scale, "block": block, "softcap": softcap}
    bodies = []
    for pools, batches in itertools.product([False, True][: 1 + is_pool], [(), (0,)]):
        operands[3:5] = (replace(x, ones=batches + (1,) * shares_heads) for x in operands[3:5])
        bodies.append(_write_op(name, list(operands), with_lse, pools, **clauses))
    return bodies


def _run(tensors: list[Any], *clauses: Any) -> Any:
    shapes = [KINDS[type(x)].shape(x) for x in tensors[3:5]]
    if len(shapes[0]) == len(shapes[1]) == 1:
        tensors[3:5] = [x[None, None] for x in tensors[3:5]]
        shapes = [(1, 1), (1, 1)]
    batch, heads = (all(len(s) > i and bool(s[i] == 1) for s in shapes) for i in (0, 1))
    is_pool = _is_pool(*tensors[:3])
    return run(_write_sparse, tensors, (), (*clauses, heads, is_pool), 2 * is_pool + batch)


def _write_selected(*arguments: Any) -> list[Body]:
    """Without a pool and with one, so that no batch size compiles anew."""
    *operands, sinks, scale, softcap, with_lse = arguments
    clauses = {"scale": scale, "softcap": softcap, "sinks": sinks}
    return [
        _write_op("selected_attention", list(operands), with_lse, pools, **clauses)
        for pools in (False, True)
    ]


@dispatched
def selected_attention(
    q: T,
    k: T,
    v: T,
    indices: T,
    scale: float | None = None,
    softcap: float | None = None,
    sinks: T | None = None,
    return_lse: bool = False,
) -> Any:
    """Each query attends to the keys in its list, where -1 is padding. It has no gradient.

    q, k and v are [batch, heads, length, width], and may be any views whose last dimension is
    contiguous. If k and v have a batch of 1, all queries share them. `indices` is
    [batch, 1 or key heads or heads, queries, n]. `softcap`, `sinks` and `return_lse` are those of
    `sparse_attention`.
    """
    clauses = (scale, softcap, bool(return_lse))
    return run(_write_selected, (q, k, v, indices, sinks), (), clauses, _is_pool(q, k, v))


@dispatched
def sparse_attention(
    q: T,
    k: T,
    v: T,
    offsets: T,
    columns: T,
    key_padding_mask: T | None = None,
    attn_mask: T | None = None,
    causal: bool = False,
    scale: float | None = None,
    block: int | None = None,
    return_lse: bool = False,
    softcap: float | None = None,
    sinks: T | None = None,
) -> Any:
    """Row i attends to the keys `columns[offsets[i] : offsets[i + 1]]`.

    q, k and v are [batch, heads, length, width], and may be any views whose last dimension is
    contiguous. If k and v have a batch of 1, all queries share them. `offsets` and `columns` have
    the first two dimensions of q, or 1 for either, or the key heads for the second, or only their
    last. With `return_lse`, the result is a pair with each row's log-sum-exp.

    `softcap` turns a scaled score z into `softcap * tanh(z / softcap)`. `sinks` holds one more
    score for each head, which has no value and is left out of the log-sum-exp. Sinks of any other
    float type are converted to float32 in each call.

    Masks keep the entries that are not 0, and are never added to the scores. So a float mask that
    holds -inf, or -10000 or less, is a fault. In place of such a mask, pass `mask == 0`.
    """
    tensors = [q, k, v, offsets, columns, key_padding_mask, attn_mask, None, sinks]
    return _run(tensors, causal, scale, block, softcap, bool(return_lse))


@dispatched
def sparse_attention_grad(
    q: T,
    k: T,
    v: T,
    offsets: T,
    columns: T,
    out: T,
    lse: T,
    d_out: T,
    key_padding_mask: T | None = None,
    attn_mask: T | None = None,
    causal: bool = False,
    scale: float | None = None,
    block: int | None = None,
    lse_grad: T | None = None,
    softcap: float | None = None,
    sinks: T | None = None,
) -> tuple[T, T, T]:
    """The gradients for q, k and v, from the forward op's arguments and results.

    `d_out` is the gradient of `out`. Pass `lse_grad` too if the loss depends on `lse`.
    """
    tensors = [q, k, v, offsets, columns, out, lse, d_out, key_padding_mask, attn_mask, lse_grad]
    return _run([*tensors, sinks], causal, scale, block, softcap, False)

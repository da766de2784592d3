"""The checks of bags, embedding gradients, updates, and MoE's combine."""

import ml_dtypes
import numpy as np

from checks import ROUNDING, SUMS, assert_same, assert_within, run, types_of
from pluck_harness import embedding_reference as reference
from pluck_harness import ops
from pluck_harness.types import Type, element_name


def _call(
    target,
    op,
    operands,
    results,
    clauses,
    named=None,
    *,
    static=False,
    fault="",
    shifted=False,
    in_place=False,
):
    """`results` are elements and shapes. Without `static`, `rows` and `offset` are arguments."""
    clauses, named = dict(clauses), dict(named or {})
    sizes = {} if static else {n: clauses.pop(n, None) for n in ("rows", "offset")}
    sizes = {name: size for name, size in sizes.items() if size is not None}
    text = ops.function(
        op,
        types_of(not static, **operands),
        ops.spell(**clauses),
        dict.fromkeys(sizes, Type("index")) | types_of(not static, **named),
        [Type(element, shape if static else (None,) * len(shape)) for element, shape in results],
        in_place,
    )
    return run(text, target, [*operands.values(), *sizes.values(), *named.values()], fault, shifted)


def _sizes(*arrays):
    return [None if x is None else np.abs(x.astype(np.float64)) for x in arrays]


def assert_summed(found, exact, sizes, sums=None):
    """`sizes` are the sums of the terms' sizes. What is exactly zero or not finite must be so."""
    element = element_name(found.dtype)
    special = ~np.isfinite(exact)
    np.testing.assert_array_equal(found[special].astype(np.float64), exact[special])
    smallest = float(ml_dtypes.finfo(found.dtype).smallest_subnormal) * (sizes > 0)
    slack = (
        ROUNDING[element] * np.abs(np.where(special, 0, exact))
        + (sums or SUMS[element]) * sizes
        + smallest
    )
    assert_within(found[~special], exact[~special], slack[~special])


def _assert_bags(found, table, rows, offsets, mode="sum", weights=None):
    exact = reference.bag(table, rows, offsets, mode, weights)
    sizes = reference.bag(*_sizes(table), rows, offsets, mode, *_sizes(weights))
    assert_summed(found, exact, np.zeros_like(sizes) if mode == "max" else sizes)


def bag(
    target, table, ids, offsets, mode="sum", *, weights=None, offset=None, padding_idx=None, **how
):
    outcome = _call(
        target,
        "embedding_bag",
        {"table": table, "ids": ids, "offsets": offsets},
        [(element_name(table.dtype), (len(offsets) - 1, table.shape[1]))],
        {"mode": mode, "offset": offset, "padding_idx": padding_idx},
        {"weights": weights},
        **how,
    )
    rows = reference.find_rows(ids, len(table), offset, padding_idx)
    _assert_bags(outcome.results[0], table, rows, offsets, mode, weights)
    return outcome


def _assert_gradient(results, grad, rows, offsets, mode="sum", weights=None, **more):
    if (np.diff(offsets) < 0).any():
        return
    touched, exact = reference.table_gradient(grad, rows, offsets, mode, weights, **more)
    sizes = reference.table_gradient(*_sizes(grad), rows, offsets, mode, *_sizes(weights), **more)[
        1
    ]
    found, places = results[0], touched
    if len(results) == 3:
        assert results[0].tolist() == [*touched, *[-1] * (len(rows) - len(touched))]
        assert results[2] == len(touched)
        found, places = results[1], np.arange(len(touched))
    assert_summed(found[places], exact, sizes)
    assert not np.delete(found, places, 0).any()


def table_grad(
    target,
    grad,
    ids,
    rows,
    offsets=None,
    mode=None,
    *,
    sparse=False,
    weights=None,
    table=None,
    offset=None,
    padding_idx=None,
    scale_grad_by_freq=False,
    **how,
):
    """Of a lookup, or with `offsets` of bags."""
    element, width = element_name(grad.dtype), grad.shape[-1]
    slots = [(element_name(ids.dtype), (ids.size,)), (element, (ids.size, width)), ("i64", ())]
    outcome = _call(
        target,
        f"embedding_{'lookup' if offsets is None else 'bag'}_{'sparse_' * sparse}grad",
        {"grad": grad, "ids": ids, "offsets": offsets},
        slots if sparse else [(element, (rows, width))],
        {
            "rows": rows,
            "mode": mode,
            "offset": offset,
            "padding_idx": padding_idx,
            "scale_grad_by_freq": scale_grad_by_freq,
        },
        {"weights": weights, "table": table},
        **how,
    )
    if offsets is None:
        grad, offsets = grad.reshape(ids.size, width), np.arange(ids.size + 1)
    found = reference.find_rows(ids, rows, offset, padding_idx)
    _assert_gradient(
        outcome.results,
        grad,
        found,
        offsets,
        mode,
        weights,
        table=table,
        by_frequency=scale_grad_by_freq,
    )
    return outcome


def _assert_dots(found, grad, table, rows, offsets):
    if (np.diff(offsets) >= 0).all():
        sizes = reference.weights_gradient(*_sizes(grad, table), rows, offsets)
        assert_summed(found.ravel(), reference.weights_gradient(grad, table, rows, offsets), sizes)


def weights_grad(target, grad, table, ids, offsets, *, offset=None, padding_idx=None, **how):
    outcome = _call(
        target,
        "embedding_bag_weights_grad",
        {"grad": grad, "table": table, "ids": ids, "offsets": offsets},
        [(element_name(grad.dtype), ids.shape)],
        {"offset": offset, "padding_idx": padding_idx},
        **how,
    )
    rows = reference.find_rows(ids, len(table), offset, padding_idx)
    _assert_dots(outcome.results[0], grad, table, rows, offsets)
    return outcome


def renorm(target, table, ids, max_norm, norm_type=2.0, **how):
    outcome = _call(
        target,
        "embedding_renorm",
        {"table": table, "ids": ids},
        [(element_name(table.dtype), table.shape)],
        {"max_norm": max_norm, "norm_type": norm_type},
        **how,
    )
    exact = reference.renorm(table, reference.find_rows(ids, len(table), None), max_norm, norm_type)
    assert_summed(outcome.results[0], exact, np.where(exact == table, 0, np.abs(exact)))
    return outcome


def update(target, table, ids, values, mode, *, scale=None, offset=None, **how):
    outcome = _call(
        target,
        "embedding_update",
        {"table": table, "ids": ids, "values": values},
        [(element_name(table.dtype), table.shape)],
        {"mode": mode, "scale": scale, "offset": offset},
        **how,
    )
    rows = reference.find_rows(ids, len(table), offset, padding_idx=-1)
    if mode == "set":
        assert_same(outcome.results[0], reference.set_rows(table, rows, values))
        return outcome
    flat, offsets = values.reshape(ids.size, table.shape[1]), np.arange(ids.size + 1)
    exact, sizes = table.astype(np.float64), np.zeros(table.shape)
    touched, sums = reference.table_gradient(flat, rows, offsets)
    exact[touched] += (scale or 1) * sums
    sizes[touched] = (
        np.abs(exact[touched]) + reference.table_gradient(*_sizes(flat), rows, offsets)[1]
    )
    assert_summed(outcome.results[0], exact, sizes)
    return outcome


def adagrad(target, table, state, ids, grad, rate, *, eps=None, offset=None, **how):
    outcome = _call(
        target,
        "embedding_adagrad",
        {"table": table, "state": state, "ids": ids, "grad": grad},
        [(element_name(table.dtype), table.shape), ("f32", state.shape)],
        {"rate": rate, "eps": eps, "offset": offset},
        **how,
    )
    rows = reference.find_rows(ids, len(table), offset, padding_idx=-1)
    flat, offsets = grad.reshape(ids.size, table.shape[1]), np.arange(ids.size + 1)
    touched, sums = reference.table_gradient(flat, rows, offsets)
    exact = reference.step(table, state, touched, sums, rate, eps or 1e-10)
    for found, old, wanted in zip(outcome.results, (table, state), exact, strict=True):
        assert_same(np.delete(found, touched, 0), np.delete(old, touched, 0))
        assert_summed(found, wanted, 1 + np.abs(wanted), sums=1e-5)
    return outcome


def combine(target, rows, slots, weights=None, *, with_gradients=False, **how):
    element, shape = element_name(rows.dtype), (len(slots), rows.shape[1])
    found, offsets = (
        reference.find_rows(slots, len(rows), None),
        np.arange(len(slots) + 1) * slots.shape[1],
    )
    named = {"weights": weights}
    outcome = _call(
        target, "moe_combine", {"x": rows, "slots": slots}, [(element, shape)], {}, named, **how
    )
    _assert_bags(outcome.results[0], rows, found, offsets, weights=weights)
    if with_gradients:
        grad = np.random.default_rng(0).standard_normal(shape).astype(rows.dtype)
        operands, clauses = {"grad": grad, "slots": slots}, {"rows": len(rows)}
        d_rows = _call(
            target, "moe_combine_grad", operands, [(element, rows.shape)], clauses, named, **how
        )
        _assert_gradient(d_rows.results, grad, found, offsets, weights=weights)
        operands = {"grad": grad, "x": rows, "slots": slots}
        d_weights = _call(
            target, "moe_combine_weights_grad", operands, [("f32", slots.shape)], {}, **how
        )
        _assert_dots(d_weights.results[0], grad, rows, found, offsets)
    return outcome

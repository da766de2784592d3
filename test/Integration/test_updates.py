"""Renorm, updates, and arguments that are updated in place."""

import mmap

import numpy as np
import pytest

import embedding_checks as checks
from checks import random_bits
from patterns import normal
from pluck_harness import ops
from pluck_harness.compiler import compile_function, simulator
from pluck_harness.program import CallError
from pluck_harness.types import Type

GPU = "sm_90"
TABLE = "tensor<?x2xf32>"


@pytest.mark.parametrize(
    ("element", "norm_type", "in_place"),
    [
        ("f32", 2.0, False),
        ("bf16", 1.0, True),
        ("f16", np.inf, False),
        ("f64", 3.5, True),
        ("f32", 0.5, True),
    ],
)
def test_renorm(target, element, norm_type, in_place):
    rng = np.random.default_rng(0)
    for width in (0, 3, 32, 600):
        (table,) = normal(rng, [(30, width)], element)
        table[5:6, :1] = np.nan
        ids = np.append(rng.integers(0, 20, 39), 5).reshape(4, 10)
        limit = 1.5 * (1 if norm_type == 2.0 else 2)
        checks.renorm(target, table, ids, limit, norm_type, in_place=in_place, shifted=width == 32)


def test_renorm_skips_an_id_outside(target):
    table = np.full((3, 4), 2, np.float32)
    outcome = checks.renorm(
        target, table, np.array([1, -1]), 1.0, fault="ids holds -1 at position 1", static=True
    )
    assert outcome.results[0][:, 0].tolist() == pytest.approx([2, 0.5, 2])


@pytest.mark.parametrize(
    ("element", "in_place", "offset"), [("f32", False, None), ("bf16", True, -3)]
)
def test_add(target, element, in_place, offset):
    rng = np.random.default_rng(1)
    for count, width in [(0, 4), (200, 5), (70, 264)]:
        ids = np.minimum(rng.zipf(1.4, (count, 2)), 20) - 2
        table, values = normal(rng, [(20, width), (count, 2, width)], element)
        checks.update(
            target, table, ids, values, "add", scale=-0.25, in_place=in_place, offset=offset
        )


@pytest.mark.parametrize(
    ("element", "rank", "in_place", "offset"),
    [("f32", 2, 2, None), ("f16", 1, 0, -3), ("f32", 1, 2, None)],
)
def test_adagrad(target, element, rank, in_place, offset):
    rng = np.random.default_rng(1)
    for count, width in [(0, 4), (9, 0), (200, 5), (900, 64), (70, 264), (70, 515)]:
        ids = np.minimum(rng.zipf(1.4, (count, 2)), 20) - 2
        table, grad = normal(rng, [(20, width), (count, 2, width)], element)
        state = 0.5 + rng.random(table.shape[:rank], np.float32)
        checks.adagrad(
            target, table, state, ids, grad, 0.25, eps=1e-3, in_place=in_place, offset=offset
        )


def test_adagrad_by_hand(target):
    """From a state of 0, each element moves by the rate. A gradient of 0 moves nothing."""
    table, state = np.ones((3, 2), np.float32), np.zeros((3, 2), np.float32)
    ids, grad = np.array([2, 7, 2]), np.array([[1, 0], [5, 5], [2, 0]], np.float32)
    outcome = checks.adagrad(
        target, table, state, ids, grad, 0.5, fault="holds 7 at position 1", static=True
    )
    assert [x[2].tolist() for x in outcome.results] == [[0.5, 1], [9, 0]]


@pytest.mark.parametrize(("element", "in_place"), [("f16", False), ("ui8", True), ("f64", True)])
def test_set_keeps_the_last(target, element, in_place):
    rng = np.random.default_rng(2)
    for count, width in [(0, 4), (200, 5), (30, 2304)]:
        table, values = (random_bits(rng, (n, width), element) for n in (20, count))
        checks.update(target, table, rng.integers(-1, 15, count), values, "set", in_place=in_place)


@pytest.mark.parametrize("mode", ["add", "set"])
def test_update_skips_an_id_outside(target, mode):
    table, values = normal(np.random.default_rng(3), [(3, 4), (3, 4)])
    checks.update(
        target,
        table,
        np.array([-1, -2, 0]),
        values,
        mode,
        fault="holds -2 at position 1",
        static=True,
    )


def step_on(target, rows, ids, grad):
    """An SGD step on a table whose memory is only reserved. Gives the rows and the counters."""
    step = compile_function(
        ops.sgd_step(Type("f32", (None, 16)), Type("i64", (None,)), 0.5), target
    )
    device, shapes = step.device, [(rows, 16), ids.shape, grad.shape]
    workspace = step.plan(shapes)[1]
    assert workspace < 20 * grad.nbytes
    with mmap.mmap(-1, rows * 64, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | 0x4000) as reserved:
        on_host = np.frombuffer(reserved, np.uint8).ctypes.data
        table = on_host if target == "cpu" else device.allocate(rows * 64)
        others = [device.allocate(size) for size in (ids.nbytes, grad.nbytes, workspace)]
        device.write(others[0], ids)
        device.write(others[1], grad)
        for row in ids.tolist():
            device.write(table + row * 64, np.ones(16, np.float32))
        simulator().take_log()
        step.launch(shapes, [table, *others], workspace)
        log = simulator().take_log()
        assert not step.check()
        found = np.empty(grad.shape, np.float32)
        for row, into in zip(ids.tolist(), found, strict=True):
            device.read(table + row * 64, into)
        for address in others if target == "cpu" else [table, *others]:
            device.free(address)
    return found, log


def test_a_step_costs_the_same_on_any_table(target):
    simulator().set_option("SANITIZE", 0)
    rng = np.random.default_rng(4)
    ids, (grad,) = rng.integers(0, 10**4, 500), normal(rng, [(500, 16)])
    costs = []
    for spread in (1, 10**4):
        found, log = step_on(target, 10**4 * spread, ids * spread, grad)
        np.testing.assert_allclose(found, 1 - 0.5 * (ids[:, None] == ids) @ grad, atol=1e-5)
        rest = [x for x in log if not x["name"].startswith("sort_move")]
        costs.append(
            [len(log), *(sum(x[n] for x in rest) for n in ("warp_instructions", "global_bytes"))]
        )
    assert costs[0] == costs[1]


def test_renorm_in_place_touches_only_its_rows():
    (table,) = normal(np.random.default_rng(5), [(20000, 32)], "bf16")
    outcome = checks.renorm(GPU, table, np.array([[7, 19999, 7]]), 3.0, 1.0, in_place=True)
    assert outcome.total("global_bytes") < 2000


def test_the_old_table_stays_readable(target):
    """The lookup comes after the update, but reads what was there before."""
    text = f"""func.func @f(%t: {TABLE} {{pluck.in_place = 1}}, %ids: tensor<2xi32>, %rate: f32)
        -> (tensor<2x2xf32>, {TABLE}, {TABLE}) {{
      %ones = arith.constant dense<1.0> : tensor<2x2xf32>
      %new = pluck.embedding_update %t, %ids, %ones mode(add) scale(%rate)
          : {TABLE}, tensor<2xi32>, tensor<2x2xf32> -> {TABLE}
      %old = pluck.embedding_lookup %t, %ids : {TABLE}, tensor<2xi32> -> tensor<2x2xf32>
      return %old, %new, %t : tensor<2x2xf32>, {TABLE}, {TABLE}
    }}"""
    table = np.arange(6, dtype=np.float32).reshape(3, 2)
    old, new, whole = compile_function(text, target)(
        table, np.array([2, 2], np.int32), 10.0
    ).results
    assert old.tolist() == [[4, 5], [4, 5]]
    assert new.tolist() == [[0, 1], [2, 3], [24, 25]]
    assert whole.tolist() == table.tolist()


def test_any_result_can_take_an_arguments_place(target):
    """Two arguments swap, and a third is read in another order while it is overwritten."""
    text = f"""func.func @f(%a: {TABLE} {{pluck.in_place = 0}}, %b: {TABLE} {{pluck.in_place = 1}},
        %c: {TABLE} {{pluck.in_place = 2}}, %ids: tensor<?xi64>) -> ({TABLE}, {TABLE}, {TABLE}) {{
      %rows = pluck.embedding_lookup %c, %ids : {TABLE}, tensor<?xi64> -> {TABLE}
      return %b, %a, %rows : {TABLE}, {TABLE}, {TABLE}
    }}"""
    a, b, c = normal(np.random.default_rng(6), [(3, 2)] * 3)
    function = compile_function(text, target)
    results = function(a, b, c, np.array([2, 0, 1])).results
    assert [x.tolist() for x in results] == [x.tolist() for x in (b, a, c[[2, 0, 1]])]
    with pytest.raises(CallError, match="dimension 0 of result 2 to be 3, as in argument 2"):
        function(a, b, c, np.array([2, 0]))


def test_a_copy_goes_straight_into_the_result(target):
    table = Type("f32", (10**5, 64))
    text = ops.function(
        "embedding_renorm", {"t": table, "ids": Type("i32", (4,))}, "max_norm(1)", {}, [table]
    )
    assert compile_function(text, target).plan([table.shape, (4,)])[1] < 10**4

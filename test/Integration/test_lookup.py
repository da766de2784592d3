import numpy as np
import pytest

import checks
from pluck_harness import ops
from pluck_harness.compiler import compile_function, simulator
from pluck_harness.types import DTYPES, Type

MOVED_TYPES = [name for name in DTYPES if name not in ("i1", "si8", "si16", "si32", "si64")]


@pytest.mark.parametrize("index", [np.int32, np.int64])
@pytest.mark.parametrize("shape", [(), (3,), (2, 3), (2, 2, 3)])
def test_small_table(target, shape, index):
    rng = np.random.default_rng(0)
    table = rng.standard_normal((5, 10), np.float32)
    checks.lookup(target, table, np.asarray(rng.integers(0, 5, shape, index)), static=True)


def test_one_program_at_several_sizes(target):
    rng = np.random.default_rng(1)
    for rows, width, ids in [(5, 10, (1, 2, 3, 4)), (90, 1, (2, 1, 40, 3)), (3, 700, (2, 2, 2, 2))]:
        checks.lookup(
            target, rng.standard_normal((rows, width), np.float32), rng.integers(0, rows, ids)
        )


@pytest.mark.parametrize("static", [False, True])
def test_shard_as_mindspore_documents(target, static):
    table = np.array([[8, 9], [10, 11], [12, 13], [14, 15]], np.float32)
    outcome = checks.lookup(target, table, np.array([[5, 2], [8, 5]], np.int32), 4, static=static)
    assert outcome.results[0].tolist() == [[[10, 11], [0, 0]], [[0, 0], [10, 11]]]


@pytest.mark.parametrize("offset", [0, -3, 2**31, -(2**63), 2**63 - 2])
def test_offset_never_wraps(target, offset):
    ids = np.array([-(2**63), -(2**63) + 1, -3, -1, 0, 2, 2**31 + 1, 2**32, 2**63 - 1])
    checks.lookup(target, np.arange(1, 13, dtype=np.int32).reshape(4, 3), ids, offset)


@pytest.mark.parametrize("bad", [-1, 3, 2**32, -(2**63)])
def test_bad_id_is_a_fault(target, bad):
    table = np.arange(1, 7, dtype=np.float32).reshape(3, 2)
    fault = f"prog.mlir:2:9: fault in pluck.embedding_lookup: ids holds {bad} at position 1"
    outcome = checks.lookup(target, table, np.array([0, bad]), fault=fault)
    assert outcome.results[0].tolist() == [[1, 2], [0, 0]]
    checks.lookup(target, table, np.array([0, 2]))


def test_empty(target):
    checks.lookup(target, np.zeros((4, 3), np.float32), np.zeros(0, np.int64))
    checks.lookup(target, np.zeros((4, 0), np.float32), np.array([1, 2]))
    checks.lookup(target, np.zeros((4, 0), np.float32), np.array([1, 9]), fault="holds 9")
    checks.lookup(target, np.zeros((0, 3), np.float32), np.array([0]), fault="holds 0")
    checks.lookup(target, np.zeros((0, 3), np.float32), np.array([0]), 0, static=True)
    checks.lookup(target, np.zeros((4, 3), np.float32), np.zeros((0, 2), np.int32), static=True)


@pytest.mark.parametrize("element", MOVED_TYPES)
def test_random_widths_keep_every_bit(target, element):
    rng = np.random.default_rng(2)
    for width in [1, 3, 4, 16, 33, 256, 512, 516, 1027, 2048, 4112]:
        table = checks.random_bits(rng, (7, width), element)
        ids = rng.integers(-1, 8, rng.integers(1, 3 + 9000 // (width + 30)), np.int32)
        checks.lookup(target, table, ids, 0, shifted=bool(rng.integers(2)) and width < 2048)


@pytest.mark.parametrize("width", [32, 768, 1000, 4096])
def test_static_widths(width):
    rng = np.random.default_rng(3)
    table, ids = checks.random_bits(rng, (9, width), "f32"), rng.integers(0, 9, 70)
    checks.lookup("sm_80", table, ids, static=True)
    checks.lookup("sm_80", table, ids, static=True, shifted=True)


def test_row_past_four_gibibytes():
    """Only the rows that are touched take memory in the simulator."""
    sim, rows = simulator(), 2**21 + 1
    f = compile_function(
        ops.embedding_lookup(Type("f16", (None, 1024)), Type("i32", (2,))), "sm_90"
    )
    expected = checks.random_bits(np.random.default_rng(4), (2, 1024), "f16")
    table, ids, out = sim.allocate(rows * 2048), sim.allocate(8), sim.allocate(4096)
    sim.write(table + 2**21 * 2048, expected[0])
    sim.write(table, expected[1])
    sim.write(ids, np.array([2**21, 0], np.int32))
    f.launch([(rows, 1024), (2,)], [table, ids, out, 0], 0)
    assert not f.check()
    found = np.empty_like(expected)
    sim.read(out, found)
    checks.assert_same(found, expected)

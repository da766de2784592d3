"""--raise-to-pluck keeps each front end's meaning, and leaves near misses alone."""

import numpy as np
import pytest

from foreign import FORMS
from pluck_harness import reference
from pluck_harness.compiler import compile_function, transform
from pluck_harness.types import bits

TABLE = np.arange(24, dtype=np.float32).reshape(6, 4) + 1
NAN, INF = np.nan, np.inf
SCORES = np.array(
    [
        [1, 3, 3, 2, 3, 3, 0, 1],
        [-0.0, 0.0, -0.0, -1, 0.0, -2, -3, -4],
        [-NAN, 5, NAN, INF, 1, 2, 3, 4],
        [-INF, NAN, -INF, -INF, 7, -INF, -INF, -INF],
        [-5, -4, -3, -8, -3, -9, -7, -6],
    ],
    np.float32,
)


def read(text, *flags):
    return transform(text, "--allow-unregistered-dialect", *flags)


def run(text, target, *inputs):
    return compile_function(read(text, "--raise-to-pluck"), target)(*inputs)


@pytest.mark.parametrize(
    ("form", "rows"), [("stablehlo.gather", [5, 0, 0, 5, 2]), ("wrapped gather", [5, 5, 0, 5, 2])]
)
def test_stablehlo_clamps(form, rows, target):
    outcome = run(FORMS[form], target, TABLE, np.array([6, -1, -7, 2**31 - 1, 2], np.int32))
    np.testing.assert_array_equal(outcome.results[0], TABLE[rows])
    assert not outcome.fault


def test_stablehlo_reads_unsigned_ids_as_such():
    ids = np.array([6, 2**32 - 1, 0, 2**31, 2], np.uint32)
    outcome = run(FORMS["stablehlo.gather"].replace("xi32", "xui32"), "cpu", TABLE, ids)
    np.testing.assert_array_equal(outcome.results[0], TABLE[[5, 5, 0, 5, 2]])


@pytest.mark.parametrize(
    ("form", "table", "ids"),
    [
        ("tensor.gather", (6, 4), (5, 1)),
        ("tosa.gather", (1, 6, 4), (1, 5)),
        ("iree_linalg_ext.gather", (6, 4), (5,)),
        ("torch.aten.embedding", (6, 4), (5,)),
        ("linalg.generic", (6, 4), (5,)),
    ],
)
def test_other_lookups_fault(form, table, ids):
    outcome = run(FORMS[form], "cpu", TABLE.reshape(table), np.int32([4, 0, -1, 5, 4]).reshape(ids))
    expected = TABLE[[4, 0, 0, 5, 4]] * np.array([1, 1, 0, 1, 1])[:, None]
    np.testing.assert_array_equal(outcome.results[0].reshape(5, 4), expected)
    assert "pluck.embedding_lookup: ids holds -1 at position 2" in outcome.fault


@pytest.mark.parametrize("form", ["chlo.top_k", "stablehlo.composite", "stablehlo.custom_call"])
def test_xla_ranks_in_total_order(form, target):
    outcome = run(FORMS[form], target, SCORES)
    expected = np.array([[1, 2, 4], [1, 4, 0], [2, 3, 1], [1, 4, 0], [2, 4, 1]])
    np.testing.assert_array_equal(outcome.results[1], expected)
    np.testing.assert_array_equal(
        bits(outcome.results[0]), bits(np.take_along_axis(SCORES, expected, 1))
    )
    assert len(outcome.log) <= 1


def test_xla_ranks_unsigned_scores():
    scores = np.tile(np.uint8([0, 255, 128, 127, 1, 200, 255, 3]), (5, 1))
    text = FORMS["stablehlo.custom_call"].replace("f32", "ui8").replace("true", "false")
    values, indices = run(text, "cpu", scores).results
    assert values[0].tolist() == [0, 1, 3]
    assert indices[0].tolist() == [0, 4, 7]


@pytest.mark.parametrize("smallest", [False, True])
@pytest.mark.parametrize("form", ["torch.aten.topk", "torch.aten.sort", "tm_tensor.sort"])
def test_torch_ranks_nan_highest(form, smallest):
    text = FORMS[form].replace("true", "false").replace("oge", "ole") if smallest else FORMS[form]
    results = run(text, "cpu", SCORES).results
    for found, wanted in zip(results, reference.top_k(SCORES, 3, smallest=smallest), strict=True):
        np.testing.assert_array_equal(found, wanted)
    assert results[1].dtype == (np.int32 if form == "tm_tensor.sort" else np.int64)


@pytest.mark.parametrize(
    ("old", "new", "rows"),
    [("cf.assert %low", "//", [4, 0, 1, 5, 3]), ("-> (i)>", "-> (4 - i)>", [3, 5, 1, 0, 4])],
)
def test_any_way_to_a_row_is_a_lookup(old, new, rows):
    text = FORMS["linalg.generic"].replace(old, new)
    assert "pluck.embedding_lookup" in read(text, "--raise-to-pluck")
    [found] = run(text, "cpu", TABLE, np.int32([4, 0, 1, 5, 3])).results
    np.testing.assert_array_equal(found, TABLE[rows])


@pytest.mark.parametrize(
    ("old", "new", "k", "places"),
    [("%s#1[0, 0]", "%s#1[0, 1]", 4, slice(1, 4)), ("[1, 1]", "[1, 2]", 8, slice(0, 6, 2))],
)
def test_k_covers_every_slice_of_a_sort(old, new, k, places):
    text = FORMS["tm_tensor.sort"].replace(old, new)
    assert f" k({k})" in read(text, "--raise-to-pluck")
    found = run(text, "cpu", SCORES).results[1]
    np.testing.assert_array_equal(found, reference.top_k(SCORES, 8)[1][:, places])


def insert_each(row, filling):
    """IREE's definition: each score moves down the slots, and displaces any that it beats."""
    values, indices = [-INF] * 3, [filling] * 3
    for index, score in enumerate(row):
        for slot in range(3):
            wins, loses = score > values[slot], values[slot] > score
            if wins or (not loses and index < indices[slot]):
                index, indices[slot] = indices[slot], index
            if wins:
                score, values[slot] = values[slot], score
    return values, indices


@pytest.mark.parametrize("width", [8, 2])
@pytest.mark.parametrize("filling", [0, 1, -1, 2**31 - 1])
def test_iree_keeps_its_fillings(filling, width):
    text = FORMS["iree_linalg_ext.topk"].replace("dense<1>", f"dense<{filling}>")
    scores = SCORES[:, :width].copy()
    results = run(text.replace("5x8x", f"5x{width}x"), "cpu", scores).results
    expected = zip(*(insert_each(row, filling) for row in scores), strict=True)
    for found, wanted in zip(results, expected, strict=True):
        np.testing.assert_array_equal(found, wanted)


NEAR_MISSES = [
    ("stablehlo.gather", "i64: 1, 4>", "i64: 1, 3>"),
    ("stablehlo.gather", "i64: 1, 4>", "i64: 2, 4>"),
    ("stablehlo.gather", "start_index_map = [0]", "start_index_map = [1]"),
    ("stablehlo.gather", "offset_dims = [1]", "offset_dims = [0]"),
    ("stablehlo.gather", "index_vector_dim = 1", "index_vector_dim = 0"),
    ("stablehlo.gather", "start_index_map", "operand_batching_dims = [1], start_index_map"),
    ("stablehlo.gather", "5x1xi32", "5x2xi32"),
    ("stablehlo.gather", "xf32", "xcomplex<f32>"),
    ("stablehlo.gather", "dimension_numbers", "other"),
    ("tensor.gather", "5x1x4xf32", "5x6x1xf32", "gather_dims([0])", "gather_dims([1])"),
    ("tensor.gather", "5x1x4xf32", "5x1x1xf32", "([0])", "([0, 1])", "5x1xi32", "5x2xi32"),
    ("tosa.gather", "<1x", "<2x"),
    ("iree_linalg_ext.gather", "i64: 0>", "i64: 1>"),
    ("iree_linalg_ext.gather", "5x4x", "5x3x"),
    ("iree_linalg_ext.gather", "5xi32", "5x2xi32"),
    ("torch.aten.embedding", "[6,4],f32", "*,f32"),
    ("torch.aten.embedding", "f32", "unk"),
    ("torch.aten.embedding", "vtensor", "tensor"),
    ("linalg.generic", "constant 6", "constant 5"),
    ("linalg.generic", "constant 0", "constant 1"),
    ("linalg.generic", "cmpi slt", "cmpi sle"),
    ("linalg.generic", "[%row, %column]", "[%column, %row]"),
    ("linalg.generic", "linalg.index 1", "linalg.index 0"),
    ("linalg.generic", "5x4x", "5x3x"),
    ("linalg.generic", "linalg.yield %x", "%y = arith.negf %x : f32 linalg.yield %y"),
    ("chlo.top_k", "k = 3", "k = 2"),
    ("chlo.top_k", "k = 3 : i64", 'k = "3"'),
    ("chlo.top_k", "5x8x", "5x2x"),
    ("chlo.top_k", "xf32", "xi1"),
    ("stablehlo.composite", '"chlo.top_k"', '"my.top_k"'),
    ("stablehlo.custom_call", "mhlo.topk", "ApproxTopK"),
    ("stablehlo.custom_call", "mhlo.attributes", "other"),
    ("torch.aten.topk", "f32", "ui8"),
    ("torch.aten.topk", "value = -1", "value = 2"),
    ("torch.aten.topk", "torch.constant.bool", "torch.other.bool"),
    ("torch.aten.sort", "value = 0", "value = 1"),
    ("torch.aten.sort", "value = 1", "value = 2"),
    ("torch.aten.sort", "value = 3", "value = -5"),
    ("torch.aten.sort", "%s#1, %dim", "%s#1, %zero"),
    ("tm_tensor.sort", "oge", "ogt"),
    ("tm_tensor.sort", "%x, %y : f32", "%y, %x : f32"),
    ("tm_tensor.sort", "cmpf oge, %x, %y : f32", "cmpi sge, %i, %j : i32"),
    ("tm_tensor.sort", "linalg.index 1", "linalg.index 0"),
    ("iree_linalg_ext.topk", "0xFF800000", "0.0"),
    ("iree_linalg_ext.topk", "ogt", "oge"),
    ("iree_linalg_ext.topk", "ogt", "olt"),
    ("iree_linalg_ext.topk", "(%a, %v, %i)", "(%a, %e, %i)"),
]


@pytest.mark.parametrize("miss", NEAR_MISSES, ids=lambda miss: " ".join(miss)[:60])
def test_near_misses_stay(miss):
    text = FORMS[miss[0]]
    for old, new in zip(miss[1::2], miss[2::2], strict=True):
        assert old in text
        text = text.replace(old, new)
    assert read(text, "--raise-to-pluck") == read(text)


@pytest.mark.parametrize(("old", "new"), [("dense<6>", "dense<5>"), ("LT", "LE")])
def test_other_arithmetic_on_ids_stays_before_the_lookup(old, new):
    raised = read(FORMS["wrapped gather"].replace(old, new), "--raise-to-pluck")
    assert raised.index("stablehlo.select") < raised.index("pluck.embedding_lookup")


def test_torch_neighbours_keep_their_types():
    kind = "!torch.vtensor<[?,4],f32>"
    relu = f'%y = "torch.aten.relu"(%r0) : ({kind}) -> {kind} return %y'
    raised = read(FORMS["torch.aten.embedding"].replace("return %r0", relu), "--raise-to-pluck")
    steps = [
        "%arg0: !torch",
        "torch_c.to_builtin",
        "pluck.embedding_lookup",
        "torch_c.from_builtin",
        "aten.relu",
    ]
    assert sorted(steps, key=raised.index) == steps

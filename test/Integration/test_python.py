"""The Python package on NumPy's arrays, and on the simulator through DLPack."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import families
import pluck
from gpu_arrays import address_of, from_gpu, to_gpu
from pluck import _arrays, compat
from pluck_harness import embedding_reference, reference
from pluck_harness.compiler import simulator
from pluck_harness.types import bits

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"
TABLE = np.arange(12, dtype=np.float32).reshape(4, 3)
CALLS = {
    "top_k": lambda x, lengths: pluck.top_k(x, 4, lengths=lengths),
    "sample": lambda x, uniform, k: pluck.sample(x, top_k=k, uniform=uniform),
    "lookup": pluck.embedding_lookup,
    "lookup_grad": lambda *x: pluck.embedding_lookup_grad(*x, 11),
    "update": pluck.embedding_update,
    **dict.fromkeys(["adagrad", "row_wise"], lambda *x: pluck.embedding_adagrad(*x, 0.5)),
    "bag": lambda *x: pluck.embedding_bag(*x, "sum"),
    "bag_grad": lambda *x: pluck.embedding_bag_grad(*x, 11, "sum"),
    "gate": lambda x: pluck.moe_gate(x, 2),
    "combine": pluck.moe_combine,
    "combine_grad": lambda *x: pluck.moe_combine_grad(*x, 11),
    "weights_grad": pluck.moe_combine_weights_grad,
    "dispatch": lambda *x: pluck.moe_dispatch(*x, 11),
    "re_routing": pluck.moe_re_routing,
    "attention": lambda *x: pluck.sparse_attention(*x, return_lse=True),
    "attention_grad": lambda *x: pluck.sparse_attention_grad(*x[:-1], lse_grad=x[-1]),
    "selected": lambda *x: pluck.selected_attention(*x[:4], None, 2, x[4], return_lse=True),
}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PLUCK_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.mark.parametrize("name", families.NAMES)
def test_each_op(name):
    case = families.cases()[name]
    results = CALLS[name](*case.inputs)
    results = results if isinstance(results, tuple) else [results]
    assert all(type(x) is np.ndarray for x in results)
    case.check(results)


@pytest.mark.parametrize("is_sparse", [False, True])
def test_attention_copies_no_view_whose_rows_are_contiguous(is_sparse, monkeypatch):
    copied, copy = [], _arrays.NumPy.copy
    monkeypatch.setattr(_arrays.NumPy, "copy", lambda self, x: copied.append(x) or copy(self, x))
    monkeypatch.setattr("pluck._dispatch._calls", {})
    cache = np.random.default_rng(0).standard_normal((9, 4, 2, 12), np.float32)
    k = cache.transpose(1, 2, 0, 3)
    q, lists = k[::-2, :, 3:4], np.int32([[[[8, 0, -1]]], [[[5, 5, 2]]]])
    offsets = np.int32([[[0, 3]]] * 2)
    for keys, v, copies in [
        (k[:1], k[:1, ..., :5], 0),
        (k[::2, ::-1], np.broadcast_to(k[3, :1], (2, 2, 9, 12)), 0),
        (k[2:, :1], k[:2, 1:, :, ::2], 1),
    ]:
        found = (
            pluck.sparse_attention(q, keys, v, offsets, lists[:, 0])
            if is_sparse
            else pluck.selected_attention(q, keys, v, lists)
        )
        np.testing.assert_allclose(
            found, reference.selected_attention(q, keys, v, lists)[0], 1e-5, 1e-6
        )
        assert len(copied) == copies


@pytest.mark.parametrize(
    ("dtype", "clauses"),
    [
        ("f4", {}),
        ("f2", {"ties": "last", "smallest": True}),
        ("i1", {"ties": "last", "order": "index"}),
        ("f8", {"smallest": True}),
    ],
)
def test_top_k_around_the_cpus_limits(dtype, clauses):
    """Its buffers hold 64 or 2k, it counts ranks up to k = 128, and uses the stack up to 496."""
    rng = np.random.default_rng(0)
    for n, k in itertools.product([63, 65, 97, 1030, 5000], [1, 32, 33, 128, 129, 496, 497, 2000]):
        x = np.stack(
            [rng.normal(0, 30, n), np.linspace(-99, 99, n), rng.integers(-1, 2, n), np.ones(n)]
        )
        x = x.clip(-128, 127).astype(dtype)
        if x.dtype.kind == "f":
            x[0, rng.integers(0, n, 9)] = [
                np.nan,
                -np.nan,
                np.inf,
                -np.inf,
                0,
                -0.0,
                0,
                np.nan,
                -0.0,
            ]
        starts = rng.integers(0, 3, 4)
        windows = {"starts": starts, "lengths": n - starts}
        spelled = {name: value for name, value in clauses.items() if name != "smallest"}
        found = pluck.top_k(x, k, largest="smallest" not in clauses, **spelled, **windows)
        values, indices = reference.top_k(x, k, **clauses, **windows)
        np.testing.assert_array_equal(found[1], indices)
        np.testing.assert_array_equal(bits(found[0]), bits(values))


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_bags_of_every_width_on_the_cpu(mode):
    """Columns go in runs of 64, 32 and 16, and then the rest."""
    rng, offsets = np.random.default_rng(0), np.array([0, 0, 1, 7, 200, 209])
    for width in (0, 15, 16, 48, 64, 127, 300):
        table, ids = rng.integers(-9, 9, (5, width)).astype("f4"), rng.integers(0, 5, 209)
        wanted = embedding_reference.bag(table, np.where(ids == 2, -1, ids), offsets, mode, None)
        found = pluck.embedding_bag(table, ids, offsets, mode, padding_idx=2)
        np.testing.assert_allclose(found, wanted, 1e-6)
        ids[205] = 5
        with pytest.raises(pluck.FaultError, match="holds 5 at position 205"):
            pluck.embedding_bag(table, ids, offsets, mode, padding_idx=2)


def test_layouts_and_types():
    ids = np.array([3, 9, 0, 9])[::2]
    for table in (
        np.asfortranarray(TABLE),
        TABLE[::-1],
        np.broadcast_to(TABLE[1], (4, 3)),
        TABLE[:, :0],
    ):
        np.testing.assert_array_equal(pluck.embedding_lookup(table, ids), table[ids], strict=True)
    unaligned = np.frombuffer(b"-" + TABLE.tobytes(), "f4", offset=1).reshape(4, 3)
    np.testing.assert_array_equal(pluck.embedding_lookup(unaligned, ids), TABLE[ids])
    for dtype in (ml_dtypes.bfloat16, ml_dtypes.float8_e5m2, np.uint16):
        np.testing.assert_array_equal(
            pluck.embedding_lookup(TABLE.astype(dtype), ids), TABLE.astype(dtype)[ids], strict=True
        )


def test_updates_in_place():
    table = TABLE.copy()
    pluck.embedding_update_(table, np.array([1]), np.ones((1, 3), "f4"), scale=-2)
    np.testing.assert_array_equal(table, TABLE - [[0], [2], [0], [0]])
    for unfit in (np.asfortranarray(TABLE), np.frombuffer(TABLE.tobytes(), "f4").reshape(4, 3)):
        with pytest.raises(pluck.ArgumentError, match="contiguous and writable"):
            pluck.embedding_update_(unfit, np.array([1]), np.ones((1, 3), "f4"), scale=-2)


def test_arguments_that_overlap_an_update_keep_their_old_contents():
    table, order = TABLE.copy(), np.array([3, 2, 1, 0])
    pluck.embedding_update_(table, order, table, scale=1)
    np.testing.assert_array_equal(table, TABLE + TABLE[::-1])
    table = TABLE.copy()
    pluck.embedding_update_(table[1:], order[:0:-1], table[:-1], scale=1)
    np.testing.assert_array_equal(table[1:], TABLE[1:] + TABLE[:-1])
    ids = order.copy()
    pluck.embedding_update_(ids[:, None], ids, np.c_[[0, 0, 3, 1]], "set")
    assert ids.tolist() == [1, 3, 0, 0]


def test_two_updates_must_not_overlap():
    both = pluck.compile(
        """func.func @f(%a: tensor<2xf32> {pluck.in_place = 0},
            %b: tensor<2xf32> {pluck.in_place = 1}) -> (tensor<2xf32>, tensor<2xf32>) {
          %c = arith.negf %a : tensor<2xf32>
          %d = arith.addf %b, %b : tensor<2xf32>
          return %c, %d : tensor<2xf32>, tensor<2xf32>
        }"""
    ).f
    x = np.float32([1, 2, 3, 4])
    with pytest.raises(pluck.ArgumentError, match="no memory in common"):
        both(x[:2], x[1:3])
    both(x[:2], x[2:])
    assert x.tolist() == [-1, -2, 6, 8]


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_subclasses_of_arrays(tmp_path):
    class Named(np.ndarray):
        name = "anything"

    class WithUnit(np.ndarray):
        def __array_ufunc__(self, *_, **__):
            return NotImplemented

    ids = np.array([3, 0])
    np.save(tmp_path / "table.npy", TABLE)
    on_disk = np.load(tmp_path / "table.npy", "r")
    for table in (np.asmatrix(TABLE), np.asmatrix(TABLE.T.copy()).T, on_disk, TABLE.view(Named)):
        np.testing.assert_array_equal(pluck.embedding_lookup(table, ids), TABLE[ids], strict=True)
    with pytest.raises(pluck.ArgumentError, match="writable"):
        pluck.embedding_update_(on_disk, ids, TABLE[:2], scale=1)
    pluck.embedding_update_(np.load(tmp_path / "table.npy", "r+"), ids[1:], TABLE[1:2], scale=1)
    np.testing.assert_array_equal(np.load(tmp_path / "table.npy")[0], TABLE[0] + TABLE[1])
    with pytest.raises(TypeError, match=r"MaskedArray .* pass x.filled"):
        pluck.embedding_lookup(TABLE, np.ma.masked_equal(ids, 0))
    with pytest.raises(TypeError, match=r"WithUnit .* pass numpy.asarray"):
        pluck.embedding_lookup(TABLE.view(WithUnit), ids)


def test_a_field_of_packed_records():
    records = np.zeros((4, 3), [("flag", "u1"), ("value", "f4")])
    records["value"] = TABLE
    np.testing.assert_array_equal(
        pluck.embedding_lookup(records["value"], np.array([2])), TABLE[[2]]
    )


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda: pluck.top_k(TABLE, 4),
            pluck.ArgumentError,
            "^'pluck.top_k' op requires k to be at most 3",
        ),
        (lambda: pluck.top_k(TABLE, 1.5), pluck.ArgumentError, "k to be an integer, but found 1.5"),
        (lambda: pluck.top_k(TABLE, 2**70), pluck.ArgumentError, "integer that fits"),
        (
            lambda: pluck.top_k(TABLE, 1, dim=2),
            pluck.CompileError,
            "^'pluck.top_k' op requires dim",
        ),
        (lambda: pluck.top_k(TABLE, 1, ties="any"), pluck.CompileError, "first, last"),
        (lambda: pluck.top_k(TABLE, 1, ties="a b"), ValueError, "no value for ties"),
        (lambda: pluck.top_k([1.0], 1), TypeError, "found list"),
        (lambda: pluck.top_k(TABLE, None), pluck.CompileError, "top_k requires k to be an integer"),
        (lambda: pluck.top_k(TABLE, 1, dim=0.5), pluck.CompileError, "dim to be an integer"),
        (lambda: pluck.top_k(TABLE.astype(">f4"), 1), TypeError, "no tensors of >f4"),
        (
            lambda: pluck.embedding_lookup(TABLE[0], np.array([0])),
            pluck.CompileError,
            "table to have rank 2",
        ),
        (
            lambda: pluck.embedding_lookup(TABLE, np.array([0, -1])),
            pluck.FaultError,
            "^fault in .* -1 at position 1",
        ),
        (lambda: pluck.compile("func.func @f("), pluck.CompileError, "program.mlir:1:"),
        (
            lambda: pluck.compile((EXAMPLES / "split_lookup.mlir").read_text()),
            pluck.CompileError,
            "is sharded",
        ),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_fault_reaches_only_its_own_thread():
    """The bags are large enough for the pool's threads to find the fault."""
    table, offsets, start = np.ones((10, 64), "f4"), np.arange(0, 40001, 40), threading.Barrier(2)

    def count_faults(last_id):
        ids, faults = np.r_[np.zeros(39999, int), last_id], 0
        start.wait()
        for _ in range(50):
            try:
                assert pluck.embedding_bag(table, ids, offsets, "sum")[-1, 0] == 40
            except pluck.FaultError:
                faults += 1
        return faults

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(count_faults, [9, 10])) == [0, 50]


def test_whole_programs():
    program = pluck.compile(
        """func.func @step(%t: tensor<?x3xf32> {pluck.in_place = 0}, %i: tensor<?xi64>,
            %s: f32, %k: index) -> (tensor<?x3xf32>, tensor<?x?xf32>) {
          %r = pluck.embedding_lookup %t, %i : tensor<?x3xf32>, tensor<?xi64> -> tensor<?x3xf32>
          %v, %j = pluck.top_k %r k(%k) : tensor<?x3xf32> -> tensor<?x?xf32>, tensor<?x?xi32>
          %n = pluck.embedding_update %t, %i, %r mode(add) scale(%s)
              : tensor<?x3xf32>, tensor<?xi64>, tensor<?x3xf32> -> tensor<?x3xf32>
          return %n, %v : tensor<?x3xf32>, tensor<?x?xf32>
        }"""
    )
    assert list(program) == ["step"]
    table, ids = TABLE.copy(), np.array([2])
    updated, best = program.step(table, ids, 0.5, np.int8(2))
    assert updated is table
    assert (table[2].tolist(), best.tolist()) == ([9, 10.5, 12], [[8, 7]])
    with pytest.raises(TypeError, match="argument 1 to hold i64, but found i32"):
        program["step"](table, ids.astype("i4"), 1, 1)
    with pytest.raises(pluck.ArgumentError, match=r"shape \(-1, 3\), but found \(3, 4\)"):
        program.step(table.reshape(3, 4), ids, 1, 1)
    with pytest.raises(TypeError, match="takes 4 arguments"):
        program.step(table)


def test_new_sizes_compile_nothing(cache):
    def attend(batch, patterns):
        q = np.ones((batch, 2, 3, 4), "f8")
        offsets = np.tile(np.arange(4), (patterns, 2, 1))
        assert pluck.top_k(q, batch)[0].shape == (batch, 2, 3, batch)
        np.testing.assert_array_equal(pluck.sparse_attention(q, q, q, offsets, offsets[..., :3]), q)
        return set(cache.iterdir())

    assert attend(1, 1) == attend(3, 3) == attend(2, 1)


def test_tensors_on_a_gpu():
    rows = pluck.embedding_lookup(to_gpu(TABLE), to_gpu(np.array([3, 7, 1])))
    d_table = pluck.embedding_lookup_grad(rows, to_gpu(np.array([0, 0, 2])), 3)
    assert d_table.__dlpack_device__() == (2, 0)
    np.testing.assert_array_equal(from_gpu(d_table), [TABLE[3], [0, 0, 0], TABLE[1]])
    with pytest.raises(pluck.FaultError, match="holds 7 at position 1"):
        pluck.check()
    pluck.check()
    with pytest.raises(pluck.ArgumentError, match="device of argument 0"):
        pluck.embedding_lookup(to_gpu(TABLE), np.array([0]))


def test_a_fault_in_the_replay_of_a_graph(monkeypatch):
    gpu, rows = simulator(), to_gpu(np.zeros((1, 3), "f4"))
    stream = gpu.create("cuStreamCreate", 1)

    class OnStream(_arrays.Kind):
        """As PyTorch's tensors are under capture: a call neither waits nor asks for memory."""

        waits = False

        def stream(self, _):
            return stream

        def allocate(self, *_):
            return rows

    class Table:
        array = to_gpu(TABLE)

        def __dlpack__(self, **options):
            return self.array.__dlpack__(**options)

    monkeypatch.setitem(_arrays.KINDS, Table, OnStream())
    ids = to_gpu(np.array([2]))
    pluck.embedding_lookup(Table(), ids)
    with gpu.graph(stream) as graph:
        pluck.embedding_lookup(Table(), ids)
    pluck.check()
    for bad in (4, -9):
        gpu.write(address_of(ids), np.array([bad]))
        gpu.call("cuGraphLaunch", graph[0], stream)
        with pytest.raises(pluck.FaultError, match=f"holds {bad} at position 0"):
            pluck.check()
    gpu.write(address_of(ids), np.array([1]))
    gpu.call("cuGraphLaunch", graph[0], stream)
    pluck.check()
    np.testing.assert_array_equal(from_gpu(rows), TABLE[[1]])


def test_documented_examples_of_other_libraries():
    table = np.arange(8, 16, dtype="f4").reshape(4, 2)
    rows = compat.EmbeddingLookup()(table, np.int32([[5, 2], [8, 5]]), 4)
    assert rows.tolist() == [[[10, 11], [0, 0]], [[0, 0], [10, 11]]]

    x = np.float32([[[[0, 1], [2, 3], [0, 1], [2, 3]]]])
    pattern = np.int32([[[0, 2, 4, 6, 8]]]), np.int32([[[0, 1, 0, 1, 2, 3, 2, 3]]])
    out = compat.sparse_attention(x, x, x, *pattern)
    np.testing.assert_allclose(out[0, 0], [[1.608859, 2.608860], [1.998303, 2.998303]] * 2, 1e-6)

    tokens, counts = np.arange(8, dtype="f2")[:, None], np.array([[2, 0, 1], [1, 3, 1]])
    routed, scales, index, per_expert = compat.npu_moe_re_routing(
        tokens, counts, per_token_scales=-tokens[:, 0], expert_token_num_type=0, idx_type=1
    )
    assert routed[:, 0].tolist() == (-scales).tolist() == [0, 1, 3, 4, 5, 6, 2, 7]
    assert (index.tolist(), per_expert.tolist()) == ([0, 1, 6, 2, 3, 4, 5, 7], [3, 6, 8])
    with pytest.raises(pluck.FaultError):
        compat.npu_moe_re_routing(tokens, 4 * counts)


def test_flashinfers_transforms():
    rng = np.random.default_rng(0)
    x, lengths, starts = (
        rng.integers(0, 9, (3, 40)).astype("f2"),
        np.int32([30, 2, 17]),
        np.int32([3, 38, 0]),
    )
    raw = reference.top_k(x, 5, ties="last", order="index", starts=starts, lengths=lengths)[1]
    common = {"deterministic": True, "tie_break": 2, "row_starts": starts}
    found = compat.top_k_ragged_transform(x, np.int32([100, 200, 300]), lengths, 5, **common)
    np.testing.assert_array_equal(found, np.where(raw < 0, -1, raw + np.c_[[100, 200, 300]]))

    pages, batches = rng.permutation(80).astype("i4").reshape(2, 40), np.int32([1, 0, 1])
    found = compat.top_k_page_table_transform(x, pages, lengths, 5, batches, **common)
    np.testing.assert_array_equal(
        found, np.where(raw < 0, -1, pages[batches[:, None], starts[:, None] + raw])
    )
    out, out_raw = np.empty((2, 3, 5), "i4")
    outputs = {
        "page_table_row_starts": batches,
        "page_size": 4,
        "out": out,
        "out_raw_indices": out_raw,
    }
    assert (
        compat.top_k_page_table_transform(x, pages, lengths, 5, batches, **common, **outputs) is out
    )
    expected = pages[batches[:, None], batches[:, None] + raw // 4] * 4 + raw % 4
    np.testing.assert_array_equal([out, out_raw], [np.where(raw < 0, -1, expected), raw])
    np.testing.assert_array_equal(compat.top_k(x, 5, sorted=True)[1], reference.top_k(x, 5)[1])

"""Sharded programs on real MPI ranks, against the answers for one device."""

import itertools
import re
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import torch

import families
import ranks
from pluck_harness import embedding_reference, ops, reference
from pluck_harness.compiler import LLVM_LIBRARIES, generate
from pluck_harness.program import cuda_root
from pluck_harness.types import Type, bits

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"
EXAMPLE = (EXAMPLES / "sharded.mlir").read_text()


@pytest.fixture(params=["cpu", "sim"])
def device(request):
    return request.param


@pytest.mark.parametrize("entry", ["by_rows", "by_columns", "by_rows_grad", "by_columns_grad"])
def test_example_on_eight_ranks(entry, device, tmp_path):
    """Small integers keep every sum exact, so any order gives PyTorch's bits."""
    rng = np.random.default_rng(0)
    table, y, d_out = (
        torch.tensor(rng.integers(-4, 5, shape), dtype=torch.float32, requires_grad=True)
        for shape in [(64, 64), (64, 64, 64), (64, 32, 64)]
    )
    ids = torch.tensor(rng.integers(0, 64, (64, 32), np.int32))
    out = torch.nn.functional.embedding(ids, table) @ y
    inputs, expected = [table, ids, y], [out]
    if entry.endswith("grad"):
        inputs, expected = [*inputs, d_out], torch.autograd.grad(out, [table, y], d_out)
    arrays = [x.detach().numpy() for x in inputs]
    results, messages = ranks.run(
        tmp_path, EXAMPLE, 8, device, arrays, len(expected), f"--entry={entry}"
    )
    assert not messages
    for found, wanted in zip(results, expected, strict=True):
        np.testing.assert_array_equal(found, wanted.detach().numpy())


def run_all(folder, device, count, programs, inputs, expected, check):
    results, messages = ranks.run(
        folder, ranks.join(programs), count, device, inputs, len(expected)
    )
    assert not messages
    for i, (found, wanted) in enumerate(zip(results, expected, strict=True)):
        check(found, wanted, err_msg=f"result {i}")


def assert_same_bits(found, wanted, err_msg):
    np.testing.assert_array_equal(bits(found), bits(wanted), err_msg=err_msg, strict=True)


SPLITS = [
    ("top_k", {"x0": [[0], [1]]}),
    ("lookup", {"x0": [[0], []], "x1": [[], [1]], "r0": [[], [], [1, 0]]}),
    ("lookup", {"x0": [[], [1, 0]], "r0": [[0], [], [1]]}),
    ("lookup", {"x1": [[0, 1]], "r0": [[1], [0]]}),
    ("lookup_grad", {"x0": [[0]], "r0": [[1]]}),
    ("lookup_grad", {"x0": [[0], [1]], "r0": [[], []]}),
    ("lookup_grad", {"x1": [[0]], "r0": [[], [1, 0]]}),
    ("update", {"x0": [[1], [0]], "r0": [[1], [0]]}),
    ("adagrad", {name: [[1], [0]] for name in ("x0", "x1", "r0", "r1")}),
    ("row_wise", {name: [[0, 1]] for name in ("x0", "x1", "x3", "r0", "r1")}),
    ("bag", {"x0": [[], [0, 1]]}),
    ("bag_grad", {"r0": [[], [0]]}),
    ("gate", {"x0": [[0, 1]]}),
    ("sample", {"x0": [[0, 1]]}),
    ("combine", {"x0": [[], [1]], "x1": [[0]]}),
    ("weights_grad", {"x2": [[0]]}),
    ("attention", {"x0": [[0], [1]], "r0": [[0], [1]]}),
    ("attention_grad", {"x1": [[], [1]]}),
    ("selected", {"x0": [[0], [1]], "r0": [[0], [1]]}),
]


@pytest.mark.parametrize("dynamic", [False, True])
def test_each_op_with_sizes_that_do_not_divide(dynamic, device, tmp_path):
    cases = families.cases(dynamic)
    # Every kernel for dynamic sizes, on every rank, would take minutes to compile.
    splits = [x for x in SPLITS if not (dynamic and device == "sim") or x[0] == "lookup"]
    programs = [ranks.annotate(cases[name].text, "2x2", **axes) for name, axes in splits]
    inputs = [x for name, _ in splits for x in cases[name].inputs]
    expected = [x for name, _ in splits for x in cases[name].expected]

    def check(found, wanted, err_msg):
        np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-5, err_msg=err_msg)

    run_all(tmp_path, device, 4, programs, inputs, expected, check)


STEP = """shard.grid @grid(shape = 3)
!table = tensor<?x6xf32>
!ids = tensor<?xi64>
func.func @f(%t: !table {pluck.in_place = 0}, %s: tensor<?xf32> {pluck.in_place = 1}, %i: !ids,
             %o: !ids, %g: !table) -> (!table, tensor<?xf32>) {
  %table_split = shard.sharding @grid split_axes = AXES : !shard.sharding
  %rows_split = shard.sharding @grid split_axes = [[0]] : !shard.sharding
  %table = shard.shard %t to %table_split : !table
  %state = shard.shard %s to %rows_split : tensor<?xf32>
  %r, %d, %n = pluck.embedding_bag_sparse_grad %g, %i, %o rows(10) mode(sum)
      : !table, !ids, !ids -> !ids, !table, tensor<i64>
  %t2, %s2 = pluck.embedding_adagrad %table, %state, %r, %d rate(0.5)
      : !table, tensor<?xf32>, !ids, !table -> !table, tensor<?xf32>
  return %t2, %s2 : !table, tensor<?xf32>
}"""


def test_a_step_of_row_wise_adagrad(device, tmp_path):
    rng = np.random.default_rng(0)
    table, state, grad = (rng.random(shape, np.float32) for shape in [(10, 6), 10, (3, 6)])
    ids, offsets = rng.integers(0, 10, 12), np.array([0, 5, 5, 12])
    text, inputs = STEP.replace("AXES", "[[0]]"), [table, state, ids, offsets, grad]
    results, messages = ranks.run(tmp_path, text, 3, device, inputs, 2)
    assert not messages
    sums = embedding_reference.table_gradient(grad, ids, offsets)
    for found, exact in zip(
        results, embedding_reference.step(table, state, *sums, 0.5), strict=True
    ):
        np.testing.assert_allclose(found, exact, atol=1e-5)


def test_row_wise_adagrad_refuses_split_columns(tmp_path, capfd):
    with pytest.raises(subprocess.CalledProcessError):
        generate(STEP.replace("AXES", "[[], [0]]"), "cpu", tmp_path)
    assert "needs whole rows, but its table is split by columns" in capfd.readouterr().err


def test_top_k_along_a_split_axis(device, tmp_path):
    rng = np.random.default_rng(1)
    scores = rng.choice(np.float32([-np.inf, -0.0, 0.0, 1, np.nan, np.inf]), (13, 23))
    starts = rng.integers(0, 24, 13, np.int32)
    lengths = rng.integers(0, 24 - starts).astype(np.int32)
    windows = {"starts": starts, "lengths": lengths}
    variants = [
        (4, {"ties": "last"}, {}),
        (9, {"smallest": True, "ties": "last", "order": "index"}, {}),
        (3, {}, windows),
        (30, {"ties": "last"}, windows),
        (5, {"order": "index"}, {"starts": starts // 2}),
        (13, {"dim": 0, "smallest": True}, {}),
    ]
    programs, inputs, expected = [], [], []
    for k, clauses, named in variants:
        dim, spelled = clauses.get("dim", 1), ops.spell(**clauses | {"dim": None})
        kinds = {name: Type.of(x) for name, x in named.items()}
        text = ops.top_k(Type.of(scores), k, spelled, dim=dim, **kinds)
        programs.append(ranks.annotate(text, "4", scores=[[], [0]] if dim else [[0]]))
        inputs += [scores, *named.values()]
        values, indices = reference.top_k(scores, k, **clauses, **named)
        expected += [values, indices.astype(np.int32)]
    run_all(tmp_path, device, 4, programs, inputs, expected, assert_same_bits)


def test_tiny_and_empty_dynamic_sizes(tmp_path):
    """Some ranks then hold nothing but padding."""
    rng, programs, inputs, expected = np.random.default_rng(4), [], [], []
    matrix, vector = Type("f32", (None, None)), Type("i32", (None,))
    for rows, n, k in [(1, 1, 1), (2, 5, 0), (0, 3, 2), (3, 0, 0), (3, 9, 7)]:
        x, ids = rng.standard_normal((rows, n), np.float32), np.arange(rows, dtype=np.int32)[::-1]
        programs.append(ranks.annotate(ops.top_k(matrix, None), "2x2", scores=[[1], [0]]))
        lookup = ops.embedding_lookup(matrix, vector)
        programs.append(ranks.annotate(lookup, "2x2", table=[[0], [1]], r0=[[1, 0]]))
        values, indices = reference.top_k(x, k)
        inputs += [x, k, x, ids]
        expected += [values, indices.astype(np.int32), x[ids]]
    run_all(tmp_path, "cpu", 4, programs, inputs, expected, assert_same_bits)


def test_a_row_split_moves_bits(device, tmp_path):
    """-0 and NaNs with payloads, in every width, and on more devices than there are rows."""
    programs, inputs, expected = [], [], []
    ids = np.int64([[1, 0, 5], [2, 1, -4]])
    for dtype, result in itertools.product(
        [np.int8, ml_dtypes.bfloat16, np.float32, np.float64], [[[]], [[0]]]
    ):
        width = np.dtype(dtype).itemsize
        top = 1 << (8 * width - 1)
        table = np.array([[top, top - 3], [2 * top - 1, 1]], f"u{width}").view(dtype)
        text = ops.embedding_lookup(Type.of(table), Type.of(ids), "offset(1)")
        programs.append(ranks.annotate(text, "3", table=[[0]], r0=result))
        inputs += [bits(table) if width == 2 else table, ids]
        expected.append(reference.embedding_lookup(table, ids, 1))
    run_all(tmp_path, device, 3, programs, inputs, expected, assert_same_bits)


def test_every_change_of_layout(tmp_path):
    x = np.arange(35, dtype=np.int32).reshape(5, 7)
    layouts = [[[]], [[0]], [[], [1]], [[0], [1]], [[1], [0]], [[0, 1]], [[1, 0]], [[], [0, 1]]]
    identity = "func.func @f(%x: T) -> (T) {\n%r0 = arith.addi %x, %x\n: T\nreturn %r0 : T\n}"
    text = identity.replace("T", str(Type.of(x)))
    programs = [
        ranks.annotate(text, "2x3", x=a, r0=b) for a, b in itertools.permutations(layouts, 2)
    ]
    count = len(programs)
    run_all(tmp_path, "cpu", 6, programs, [x] * count, [2 * x] * count, assert_same_bits)


def test_neighbours_ignore_the_padding(device, tmp_path):
    text = """shard.grid @grid(shape = 2x2)
    !x = tensor<5x7xf32>
    !y = tensor<7x3xf32>
    func.func @f(%whole: !x, %y: !y, %bias: tensor<5x3xf32>, %lut: tensor<5xf32>)
        -> (tensor<5x3xf32>, tensor<5xf32>, !x) {
      %split = shard.sharding @grid split_axes = [[0], [1]] : !shard.sharding
      %part = shard.shard %whole to %split : !x
      %x = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>],
          iterator_types = ["parallel", "parallel"]} outs(%part : !x) {
      ^bb0(%old: f32):
        %i = linalg.index 0 : index
        %scale = tensor.extract %lut[%i] : tensor<5xf32>
        %new = arith.divf %scale, %old : f32
        linalg.yield %new : f32
      } -> !x
      %product = linalg.matmul ins(%x, %y : !x, !y) outs(%bias : tensor<5x3xf32>) -> tensor<5x3xf32>
      %most = linalg.reduce { arith.maximumf } ins(%x : !x) outs(%lut : tensor<5xf32>)
          dimensions = [1]
      %soft = linalg.softmax dimension(1) ins(%x : !x) outs(%x : !x) -> !x
      return %product, %most, %soft : tensor<5x3xf32>, tensor<5xf32>, !x
    }"""
    rng = np.random.default_rng(2)
    whole, y, bias, lut = inputs = [
        rng.uniform(0.5, 2, s).astype("f4") for s in [(5, 7), (7, 3), (5, 3), 5]
    ]
    x = lut[:, None] / whole
    expected = [
        x @ y + bias,
        np.maximum(x.max(1), lut),
        np.exp(x) / np.exp(x).sum(1, keepdims=True),
    ]
    results, messages = ranks.run(tmp_path, text, 4, device, inputs, 3)
    assert not messages
    for found, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-5)


def test_the_padding_of_a_mask_is_no_fault(device, tmp_path):
    """pluck-run pads with zeros, which the subtraction turns into additive entries."""
    case = families.cases()["attention"]
    *operands, mask = case.inputs
    text, kind = ranks.annotate(case.text, "2", x0=[[0]], key_padding_mask=[[0]]), Type.of(mask)
    text = text.replace("key_padding_mask(%key_padding_mask_p", "key_padding_mask(%flags").replace(
        "  %r0, %r1 =",
        f"""%shift = arith.constant dense<20000.0> : {kind}
        %flags = arith.subf %key_padding_mask_p, %shift : {kind}
        %r0, %r1 =""",
    )
    results, messages = ranks.run(tmp_path, text, 2, device, [*operands, mask + 20000], 2)
    assert not messages
    case.check(results)


def test_collectives_that_a_program_spells_itself(device, tmp_path):
    """Rank r holds columns 2r and 2r + 1. Unannotated results are rank 0's."""
    text = """shard.grid @grid(shape = 2x2)
    !part = tensor<4x2xf32>
    func.func @f(%x: tensor<4x8xf32>)
        -> (!part, tensor<4x1xf32>, tensor<2x4xf32>, tensor<4x8xf32>, tensor<4xi32>) {
      %p = shard.all_slice %x on @grid grid_axes = [0, 1] slice_axis = 1 : tensor<4x8xf32> -> !part
      %a = shard.all_reduce %p on @grid grid_axes = [0] reduction = max : !part -> !part
      %b = shard.reduce_scatter %p on @grid grid_axes = [1] scatter_axis = 1
          : !part -> tensor<4x1xf32>
      %c = shard.all_to_all %p on @grid grid_axes = [0] split_axis = 0 concat_axis = 1
          : !part -> tensor<2x4xf32>
      %d = shard.all_gather %p on @grid grid_axes = [1, 0] gather_axis = 1
          : !part -> tensor<4x8xf32>
      %k = arith.constant dense<[1, 2, 3, 4]> : tensor<4xi32>
      %e = shard.all_reduce %k on @grid grid_axes = [0, 1] : tensor<4xi32> -> tensor<4xi32>
      return %a, %b, %c, %d, %e
          : !part, tensor<4x1xf32>, tensor<2x4xf32>, tensor<4x8xf32>, tensor<4xi32>
    }"""
    x = np.random.default_rng(3).standard_normal((4, 8), np.float32)
    p = np.split(x, 4, 1)
    expected = [
        np.maximum(p[0], p[2]),
        (p[0] + p[1])[:, :1],
        np.hstack([p[0][:2], p[2][:2]]),
        np.hstack([p[0], p[2], p[1], p[3]]),
        [4, 8, 12, 16],
    ]
    for found, wanted in zip(
        ranks.run(tmp_path, text, 4, device, [x], 5)[0], expected, strict=True
    ):
        np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize("axes", [[[0]], [[], [0]]])
def test_no_rank_holds_the_whole_table(axes, tmp_path):
    """A step of SGD on a table of 1 GiB, which is read, updated in place and written back."""
    shape, ids = (1 << 20, 256), np.int32([5, 1 << 19, (1 << 20) - 1])
    np.lib.format.open_memmap(tmp_path / "table.npy", "w+", np.float32, shape)[ids[1]] = 2
    step = np.arange(768, dtype=np.float32).reshape(3, 256)
    operands = {"table": Type("f32", shape), "ids": Type.of(ids), "step": Type.of(step)}
    text = ops.function("embedding_update", operands, "mode(add)", {}, [operands["table"]], True)
    (tmp_path / "peak.py").write_text(
        "import os, pathlib, resource, subprocess, sys\n"
        "status = subprocess.run(sys.argv[1:], close_fds=False).returncode\n"
        "kib = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss\n"
        "pathlib.Path(f'{os.getpid()}.peak').write_text(str(kib))\nsys.exit(status)"
    )
    text, inputs = ranks.annotate(text, "8", table=axes), ["table.npy", ids, step]
    (table,), _ = ranks.run(tmp_path, text, 8, "cpu", inputs, 1, wrapper=["python3", "peak.py"])
    (tmp_path / "y0.npy").unlink()
    step[1] += 2
    np.testing.assert_array_equal(table[ids], step)
    assert np.count_nonzero(table) == np.count_nonzero(step)
    peaks = [int(path.read_text()) for path in tmp_path.glob("*.peak")]
    assert len(peaks) == 8
    assert max(peaks) * 1024 < table.nbytes / 2


def test_links_against_the_real_nccl(tmp_path):
    nccl = Path(torch.__file__).parents[1] / "nvidia" / "nccl"
    source = generate(EXAMPLE, "sm_90", tmp_path)
    flags = ["-std=c11", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", "-o", tmp_path / "p.so"]
    includes = ["-isystem", nccl / "include", "-isystem", cuda_root() / "include"]
    subprocess.run(["cc", *flags, *includes, source, nccl / "lib" / "libnccl.so.2"], check=True)
    symbols = subprocess.check_output(["nm", "-Du", tmp_path / "p.so"], text=True)
    exported = subprocess.check_output(["nm", "-D", nccl / "lib" / "libnccl.so.2"], text=True)
    used = re.findall(r"U (nccl\w+)", symbols)
    assert {"ncclReduceScatter", "ncclSend"} <= set(used)
    assert set(used) <= set(re.findall(r"[TW] (nccl\w+)", exported))


@pytest.mark.parametrize("round_bytes", [1 << 30, 8])
def test_a_caller_in_c(round_bytes, tmp_path):
    """Small rounds take the path of messages that pass an int's range."""
    generate(
        (EXAMPLES / "split_lookup.mlir").read_text(), "cpu", tmp_path, ("--prefix=split_lookup",)
    )
    (tmp_path / "split_lookup.h").write_text((tmp_path / "prog.h").read_text())
    flags = ["-std=c11", "-Wall", "-Wextra", "-Werror", "-I.", f"-DPLUCK_MPI_ROUND={round_bytes}"]
    libraries = [f"-L{LLVM_LIBRARIES}", f"-Wl,-rpath,{LLVM_LIBRARIES}", "-lomp", "-lm"]
    sources = [EXAMPLES / "split_lookup.c", "prog.c", "prog.o"]
    subprocess.run(["mpicc", *flags, *sources, *libraries], cwd=tmp_path, check=True)
    printed = ranks.mpirun(4, "./a.out", folder=tmp_path).stdout
    assert sorted(printed.splitlines()) == [
        f"rank {r}: {i} .. {i + 0.75:g}" for r, i in enumerate([9, 0, 4, 7])
    ]
    assert (
        "requires 4 ranks, but found 2"
        in ranks.mpirun(2, "./a.out", folder=tmp_path, status=1).stderr
    )

"""Functions with more than one op."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import checks
from pluck_harness import ops, reference
from pluck_harness.compiler import compile_function
from pluck_harness.program import BAD_ARGUMENT, CallError
from pluck_harness.types import Type

CHAIN = """
func.func @f(%x: tensor<?x?xf32>, %table: tensor<?x3xbf16>, %share: i32)
    -> (tensor<?x?x3xbf16>, tensor<?x?x1xbf16>) {
  %c1 = arith.constant 1 : index
  %size = tensor.dim %x, %c1 : tensor<?x?xf32>
  %divisor = arith.index_cast %share : i32 to index
  %k = arith.ceildivsi %size, %divisor : index
  %v, %i = pluck.top_k %x k(%k) : tensor<?x?xf32> -> tensor<?x?xf32>, tensor<?x?xi64>
  %rows = pluck.embedding_lookup %table, %i
      : tensor<?x3xbf16>, tensor<?x?xi64> -> tensor<?x?x3xbf16>
  %w, %j = pluck.top_k %rows k(1) : tensor<?x?x3xbf16> -> tensor<?x?x1xbf16>, tensor<?x?x1xi32>
  return %rows, %w : tensor<?x?x3xbf16>, tensor<?x?x1xbf16>
}
"""

COPIES = """
!t = tensor<?x2xf16>
func.func @f(%flags: tensor<?xi1>, %ids: tensor<?xi32>)
    -> (tensor<?xi1>, !t, !t, tensor<3x2xf16>, tensor<2xi32>) {
  %table = arith.constant dense<[[1.0, 2.0], [3.0, 4.0], [5.0, -0.0]]> : tensor<3x2xf16>
  %rows = pluck.embedding_lookup %table, %ids : tensor<3x2xf16>, tensor<?xi32> -> !t
  %two = tensor.cast %ids : tensor<?xi32> to tensor<2xi32>
  return %flags, %rows, %rows, %table, %two : tensor<?xi1>, !t, !t, tensor<3x2xf16>, tensor<2xi32>
}
"""


def test_chain(target):
    rng = np.random.default_rng(0)
    x, table = rng.standard_normal((2, 100), np.float32), checks.random_bits(rng, (100, 3), "bf16")
    f = compile_function(CHAIN, target)
    # It holds the indices, but not the values, which nobody uses.
    assert 2 * 15 * 8 <= f.plan([x.shape, table.shape, 7])[1] < 2 * 15 * 12
    rows, best = f(x, table, 7).results
    expected = reference.embedding_lookup(table, reference.top_k(x, 15)[1])
    checks.assert_same(rows, expected)
    checks.assert_same(best, reference.top_k(expected, 1)[0])
    assert "prog.mlir:9:11: fault in pluck.embedding_lookup" in f(x, table[:5], 7).fault
    with pytest.raises(CallError, match=r"prog.mlir:7:8: 'arith.ceildivsi' op divides by zero"):
        f(x, table, 0)
    with pytest.raises(CallError, match=r"workspace: requires \d+ bytes, but found 8"):
        f.launch([x.shape, table.shape, 7], [256] * 6, 8)


def test_returned_argument_constant_and_value_twice(target):
    flags, ids = np.arange(10001) % 3 == 0, np.array([2, 0], np.int32)
    f = compile_function(COPIES, target)
    table = np.array([[1, 2], [3, 4], [5, -0.0]], np.float16)
    expected = [flags, table[ids], table[ids], table, ids]
    for found, wanted in zip(f(flags, ids).results, expected, strict=True):
        checks.assert_same(found, wanted)
    with pytest.raises(CallError, match="requires dimension 0 of its source to be 2, but found 1"):
        f(flags, ids[:1])


def test_dynamic_shapes_are_checked_before_any_launch(target):
    heads, pattern = Type("f32", (None,) * 4), Type("i32", (None,) * 3)
    f = compile_function(ops.sparse_attention(heads, heads, heads, pattern, pattern), target)
    good = [(2, 4, 5, 8), (2, 2, 6, 8), (2, 2, 6, 3), (2, 4, 6), (2, 4, 9)]
    assert f.plan(good)[0] == [(2, 4, 5, 3), (2, 4, 5)]
    for changes, message in [
        ({1: (2, 2, 6, 7)}, r"dimension 3 of k to be 8 \(dimension 3 of q\), but found 7 \(C2\)"),
        ({1: (2, 3, 6, 8), 2: (2, 3, 6, 3)}, r"dimension 1 of k to divide 4 .* found 3 \(C3\)"),
        ({1: (2, 0, 6, 8), 2: (2, 0, 6, 3)}, r"to divide 4 .* found 0"),
        ({2: (2, 2, 6, 1025)}, r"dimension 3 of v to be at most 1024, but found 1025 \(C4\)"),
        ({3: (2, 4, 5)}, r"offsets to be 6 \(one more than dimension 2 of q\), but found 5"),
        ({3: (1, 4, 6), 4: (1, 4, 9)}, r"dimension 0 of offsets to be 2"),
    ]:
        with pytest.raises(CallError, match=message) as caught:
            f.launch([changes.get(i, shape) for i, shape in enumerate(good)], [256] * 8, 2**30)
        assert caught.value.status == BAD_ARGUMENT


def test_limits_of_top_k(target):
    f = compile_function(ops.top_k(Type("f32", (None, None)), None), target)
    for size, k, message in [(4, 5, "at most 4"), (4, -1, "at least 0"), (2**31, 1, "use i64")]:
        with pytest.raises(CallError, match=message):
            f.plan([(1, size), k])


SCALARS = """
func.func @f(%x: tensor<?xsi8>, %share: f32, %most: i8, %all: i1) -> tensor<?xsi8> {
  %c0 = arith.constant 0 : index
  %size = tensor.dim %x, %c0 : tensor<?xsi8>
  %count = arith.index_cast %size : index to i32
  %real = arith.sitofp %count : i32 to f32
  %infinity = arith.constant 0x7F800000 : f32
  %bounded = arith.minimumf %share, %infinity : f32
  %part = arith.mulf %real, %bounded : f32
  %whole = arith.fptosi %part : f32 to i64
  %limit = arith.extui %most : i8 to i64
  %least = arith.minsi %whole, %limit : i64
  %some = arith.index_cast %least : i64 to index
  %k = arith.select %all, %size, %some : index
  %v, %i = pluck.top_k %x k(%k) smallest : tensor<?xsi8> -> tensor<?xsi8>, tensor<?xi32>
  return %v : tensor<?xsi8>
}
"""


def test_scalar_arithmetic(target):
    x = np.random.default_rng(0).integers(-128, 128, 1000, np.int8)
    f = compile_function(SCALARS, target)
    for share, most, everything, k in [
        (0.125, -1, False, 125),
        (0.5, -56, False, 200),
        (0, 0, True, 1000),
    ]:
        checks.assert_same(f(x, share, most, everything).results[0], np.sort(x)[:k])


def test_demo():
    command = [sys.executable, "-m", "pluck_dev.demo"]
    shown = subprocess.check_output(command, cwd=Path(__file__).parents[2] / "utils", text=True)
    assert shown.count("agrees with the CPU") == 4

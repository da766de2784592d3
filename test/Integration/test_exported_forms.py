"""What front ends write around the large ops: assertions, branches, reshapes and reductions."""

import numpy as np
import pytest

from pluck_harness.compiler import compile_function
from pluck_harness.program import CallError
from pluck_harness.types import DTYPES

V, M = "tensor<?xf32>", "tensor<?x?xf32>"
CONSTANTS = "%c0 = arith.constant 0 : index  %c1 = arith.constant 1 : index"


def generic(maps, iterators):
    listed = ", ".join(f"affine_map<{m}>" for m in maps)
    kinds = ", ".join('"parallel"' if kind == "p" else '"reduction"' for kind in iterators)
    return f"linalg.generic {{indexing_maps = [{listed}], iterator_types = [{kinds}]}}"


def small(*shape, element="f32"):
    return np.random.default_rng(sum(shape)).integers(-3, 4, shape).astype(DTYPES[element])


@pytest.mark.parametrize("order", ["%old, %new", "%new, %old"])
@pytest.mark.parametrize("rows", ["2", "?"])
def test_a_returned_table_is_not_updated(order, rows, target):
    table = f"tensor<{rows}x1xf32>"
    text = f"""func.func @f(%t: {table}, %i: tensor<1xi32>, %v: tensor<1x1xf32>)
        -> ({table}, {table}) {{
      %old = arith.negf %t : {table}
      %new = pluck.embedding_update %old, %i, %v mode(add)
          : {table}, tensor<1xi32>, tensor<1x1xf32> -> {table}
      return {order} : {table}, {table}
    }}"""
    outcome = compile_function(text, target)(
        np.float32([[1], [2]]), np.int32([1]), np.float32([[10]])
    )
    found = dict(zip(order.split(", "), outcome.results, strict=True))
    assert found["%old"].tolist() == [[-1], [-2]]
    assert found["%new"].tolist() == [[-1], [8]]


@pytest.mark.parametrize("returned", ["%sum, %x", "%sum, %h", "%h, %sum", "%sum, %sum"])
def test_a_product_does_not_write_its_factor(returned, target):
    text = f"""func.func @f(%x: {M}, %w: {M}) -> ({M}, {M}) {{
      %h = arith.negf %x : {M}
      %sum = linalg.matmul ins(%h, %w : {M}, {M}) outs(%h : {M}) -> {M}
      return {returned} : {M}, {M}
    }}"""
    x, w = small(64, 256), small(256, 256)
    wanted = {"%x": x, "%h": -x, "%sum": -x - x @ w}
    results = compile_function(text, target)(x, w).results
    for name, found in zip(returned.split(", "), results, strict=True):
        np.testing.assert_array_equal(found, wanted[name])


@pytest.mark.parametrize("element", ["f32", "f64", "bf16"])
def test_a_product_reads_a_transposed_and_broadcast_factor_in_place(element, target):
    matrix, batch = f"tensor<?x?x{element}>", f"tensor<?x?x?x{element}>"
    text = f"""func.func @f(%x: {batch}, %w: {matrix}) -> {batch} {{
      {CONSTANTS}  %c2 = arith.constant 2 : index  %zero = arith.constant 0.0 : {element}
      %b = tensor.dim %x, %c0 : {batch}  %m = tensor.dim %x, %c1 : {batch}
      %k = tensor.dim %x, %c2 : {batch}  %n = tensor.dim %w, %c0 : {matrix}
      %e0 = tensor.empty(%k, %n) : {matrix}
      %t = linalg.transpose ins(%w : {matrix}) outs(%e0 : {matrix}) permutation = [1, 0]
      %e1 = tensor.empty(%b, %k, %n) : {batch}
      %all = linalg.broadcast ins(%t : {matrix}) outs(%e1 : {batch}) dimensions = [0]
      %e2 = tensor.empty(%b, %m, %n) : {batch}
      %zeros = linalg.fill ins(%zero : {element}) outs(%e2 : {batch}) -> {batch}
      %y = linalg.batch_matmul ins(%x, %all : {batch}, {batch}) outs(%zeros : {batch}) -> {batch}
      return %y : {batch}
    }}"""
    function = compile_function(text, target)
    for b, m, k, n in [(2, 67, 131, 70), (1, 1, 5, 129), (3, 4, 0, 2), (2, 0, 3, 3)]:
        x, w = small(b, m, k, element=element), small(n, k, element=element)
        outcome = function(x, w)
        wanted = (x.astype("f8") @ w.astype("f8").T).astype(x.dtype)
        np.testing.assert_array_equal(outcome.results[0], wanted)
        assert set(outcome.kernels) <= {"product"}


def test_a_reduction_keeps_its_dimension(target):
    text = f"""func.func @f(%x: {M}, %start: {M}) -> {M} {{
      %y = {generic(["(i, j) -> (i, j)", "(i, j) -> (i, 0)"], "pr")}
          ins(%x : {M}) outs(%start : {M}) {{
      ^bb0(%a: f32, %sum: f32):
        %next = arith.addf %a, %sum : f32
        linalg.yield %next : f32
      }} -> {M}
      return %y : {M}
    }}"""
    function, x, start = compile_function(text, target), small(5, 300), small(5, 1)
    np.testing.assert_array_equal(function(x, start).results[0], start + x.sum(1, keepdims=True))
    with pytest.raises(CallError, match="dimension 1 of operand 1 to be 1, but found 2"):
        function(x, small(5, 2))


def test_a_window_past_its_input_is_a_shape_error(target):
    text = f"""func.func @f(%x: {V}, %w: {V}, %y: {V}) -> {V} {{
      %r = linalg.conv_1d ins(%x, %w : {V}, {V}) outs(%y : {V}) -> {V}
      return %r : {V}
    }}"""
    function, x, w = compile_function(text, target), small(4), small(2)
    found = function(x, w, np.zeros(3, "f4")).results[0]
    np.testing.assert_array_equal(found, np.correlate(x, w))
    with pytest.raises(CallError, match="dimension 0 of operand 0 to be at least 4, but found 3"):
        function(x[:3], w, np.zeros(3, "f4"))


def test_a_long_arg_max_keeps_its_meaning(target):
    indices = "tensor<?xi64>"
    text = f"""func.func @f(%x: {M}, %start: {V}, %none: {indices}) -> ({V}, {indices}) {{
      %r:2 = {generic(["(i, j) -> (i, j)", "(i, j) -> (i)", "(i, j) -> (i)"], "pr")}
          ins(%x : {M}) outs(%start, %none : {V}, {indices}) {{
      ^bb0(%a: f32, %best: f32, %where: i64):
        %j = linalg.index 1 : index
        %here = arith.index_cast %j : index to i64
        %max = arith.maximumf %a, %best : f32
        %wins = arith.cmpf ogt, %a, %best : f32
        %next = arith.select %wins, %here, %where : i64
        linalg.yield %max, %next : f32, i64
      }} -> ({V}, {indices})
      return %r#0, %r#1 : {V}, {indices}
    }}"""
    x, start = small(7, 500), np.float32([-np.inf] * 5 + [3, np.nan])
    x[1], x[2, :3], x[3, 0], x[4] = -np.inf, [-5, -4, np.nan], np.nan, np.where(x[4] > 0, 0.0, -0.0)
    best, where = start, np.full(7, -9)
    for j, column in enumerate(x.T):
        best, where = np.maximum(column, best), np.where(column > best, j, where)
    outcome = compile_function(text, target)(x, start, np.full(7, -9))
    np.testing.assert_array_equal(outcome.results[0], best)
    np.testing.assert_array_equal(outcome.results[1], where)
    assert set(outcome.kernels) <= {"elements_reduced"}


@pytest.mark.parametrize("constant", [False, True])
def test_powers_by_an_i64(constant, target):
    x = np.float32([-3, 2, -1, 0.5, -0.0, np.inf])
    exponents = [2, 3, 0, -1, -2, 7, -6, 2**40 + 1]
    source = "arith.constant dense<{n}>" if constant else "tensor.splat %e{i}"
    steps = "\n".join(
        f"""%n{i} = {source.format(i=i, n=n)} : tensor<6xi64>
        %y{i} = math.fpowi %x, %n{i} : tensor<6xf32>, tensor<6xi64>"""
        for i, n in enumerate(exponents)
    )
    types = ", ".join(["tensor<6xf32>"] * 8)
    scalars = ", ".join(f"%e{i}: i64" for i in range(8))
    text = f"""func.func @f(%x: tensor<6xf32>, {scalars}) -> ({types}) {{
      {steps}
      return {", ".join(f"%y{i}" for i in range(8))} : {types}
    }}"""
    results = compile_function(text, target)(x, *exponents).results
    for found, n in zip(results, exponents, strict=True):
        with np.errstate(all="ignore"):
            np.testing.assert_allclose(found, x.astype("f8") ** n, 3e-7)


def test_assertions_on_sizes_and_on_contents(target):
    text = f"""func.func @f(%x: {V}, %most: f32) -> {V} {{
      {CONSTANTS}  %zero = arith.constant 0.0 : f32
      %n = tensor.dim %x, %c0 : {V}
      %long = arith.cmpi sgt, %n, %c1 : index
      cf.assert %long, "too \\"short\\" at 100%s"
      %first = tensor.extract %x[%c0] : {V}
      %modest = arith.cmpf ole, %first, %most : f32
      cf.assert %modest, "the first is too large"
      %y = {generic(["(i) -> (i)"] * 2, "p")} ins(%x : {V}) outs(%x : {V}) {{
      ^bb0(%a: f32, %unused: f32):
        %positive = arith.cmpf oge, %a, %zero : f32
        cf.assert %positive, "a root needs a positive number"
        %root = math.sqrt %a : f32
        linalg.yield %root : f32
      }} -> {V}
      return %y : {V}
    }}"""
    function = compile_function(text, target)
    assert not function(np.float32([4, 9]), 5).fault
    with pytest.raises(CallError, match=r'prog\.mlir:5:7: too "short" at 100%s'):
        function(np.float32([4]), 5)
    outcome = function(np.float32([4, 9]), 3)
    assert "the first is too large" in outcome.fault
    np.testing.assert_allclose(outcome.results[0], [2, 3], 1e-6)
    fault = function(np.float32([4, 9, -1]), 5).fault
    assert "at position 2, but the program asserts: a root needs a positive number" in fault


def test_an_op_that_only_asserts_is_computed(target):
    ids = "tensor<?xi32>"
    text = f"""func.func @f(%x: {ids}) -> {ids} {{
      %limit = arith.constant 9 : i32
      %unused = {generic(["(i) -> (i)"], "p")} outs(%x : {ids}) {{
      ^bb0(%a: i32):
        %below = arith.cmpi slt, %a, %limit : i32
        cf.assert %below, "digits end at 8"
        linalg.yield %a : i32
      }} -> {ids}
      return %x : {ids}
    }}"""
    fault = compile_function(text, target)(np.int32([3, 12])).fault
    assert "holds 12 at position 1, but the program asserts: digits end at 8" in fault


def test_branches_of_the_host(target):
    """The sides differ in size, and each would break a rule if it ran in the other's place."""
    text = f"""func.func @f(%x: {V}, %parts: index, %negate: i1) -> ({V}, {V}) {{
      {CONSTANTS}
      %n = tensor.dim %x, %c0 : {V}
      %splits = arith.cmpi sgt, %parts, %c0 : index
      %y, %count = scf.if %splits -> ({V}, index) {{
        %size = arith.divsi %n, %parts : index
        %best:2 = pluck.top_k %x k(%size) : {V} -> {V}, tensor<?xi32>
        %chosen = scf.if %negate -> {V} {{
          %minus = arith.negf %best#0 : {V}
          scf.yield %minus : {V}
        }} else {{
          scf.yield %best#0 : {V}
        }}
        scf.yield %chosen, %size : {V}, index
      }} else {{
        %none = arith.cmpi eq, %parts, %c0 : index
        cf.assert %none, "parts must not be negative"
        %twice = tensor.concat dim(0) %x, %x : ({V}, {V}) -> {V}
        scf.yield %twice, %c1 : {V}, index
      }}
      %head = tensor.extract_slice %y[0] [%count] [1] : {V} to {V}
      %squares = arith.mulf %head, %head : {V}
      return %y, %squares : {V}, {V}
    }}"""
    function, x = compile_function(text, target), np.float32([1, 5, 3, 2, 7, 0])
    for parts, negate, y, count in [(2, 0, [7, 5, 3], 3), (3, 1, [-7, -5], 2), (0, 1, [*x, *x], 1)]:
        outcome = function(x, parts, negate)
        assert outcome.results[0].tolist() == y
        assert outcome.results[1].tolist() == [a * a for a in y[:count]]
    with pytest.raises(CallError, match="parts must not be negative"):
        function(x, -1, 0)


def test_a_reshape_to_sizes_that_a_branch_chooses(target):
    text = f"""func.func @f(%x: {V}, %rows: i64) -> {M} {{
      {CONSTANTS}  %zero = arith.constant 0 : i64  %one = arith.constant 1 : i64
      %size = tensor.dim %x, %c0 : {V}
      %n = arith.index_cast %size : index to i64
      %given = arith.cmpi sgt, %rows, %zero : i64
      %r, %c = scf.if %given -> (i64, i64) {{
        %columns = arith.divsi %n, %rows : i64
        scf.yield %rows, %columns : i64, i64
      }} else {{
        scf.yield %n, %one : i64, i64
      }}
      %shape = tensor.from_elements %r, %c : tensor<2xi64>
      %y = tensor.reshape %x(%shape) : ({V}, tensor<2xi64>) -> {M}
      return %y : {M}
    }}"""
    function, x = compile_function(text, target), small(12)
    np.testing.assert_array_equal(function(x, 3).results[0], x.reshape(3, 4), strict=True)
    np.testing.assert_array_equal(function(x, 0).results[0], x.reshape(12, 1), strict=True)
    with pytest.raises(CallError, match="to be 12, but found 10"):
        function(x, 5)


def test_insert_and_negative_padding(target):
    text = f"""func.func @f(%x: {V}, %value: f32, %i: index) -> {V} {{
      %y = tensor.insert %value into %x[%i] : {V}
      %z = tensor.pad %y low[-2] high[1] {{ ^bb0(%j: index): tensor.yield %value : f32 }}
          : {V} to {V}
      return %z : {V}
    }}"""
    function, x = compile_function(text, target), np.float32([1, 2, 3, 4])
    assert function(x, 9, 2).results[0].tolist() == [9, 4, 9]
    outcome = function(x, 9, 4)
    assert outcome.results[0].tolist() == [3, 4, 9]
    assert "tensor.insert: indices holds 4" in outcome.fault


@pytest.mark.parametrize("rounding", ["floor", "ceil", "trunc"])
def test_a_size_from_a_rounded_float(rounding):
    text = f"""func.func @f(%x: f32) -> {V} {{
      %rounded = math.{rounding} %x : f32
      %whole = arith.fptosi %rounded : f32 to i64
      %magnitude = math.absi %whole : i64
      %size = arith.index_cast %magnitude : i64 to index
      %y = tensor.splat %rounded[%size] : {V}
      return %y : {V}
    }}"""
    function = compile_function(text, "cpu")
    for x in (2.5, -2.5, 3, -3, 0.25):
        wanted = getattr(np, rounding)(x)
        assert function(x).results[0].tolist() == [wanted] * int(abs(wanted))


def test_what_an_empty_tensor_keeps_is_zero(target):
    text = """func.func @f(%x: tensor<2xf32>) -> tensor<4xf32> {
      %empty = tensor.empty() : tensor<4xf32>
      %y = tensor.insert_slice %x into %empty[1] [2] [1] : tensor<2xf32> into tensor<4xf32>
      return %y : tensor<4xf32>
    }"""
    assert compile_function(text, target)(np.float32([5, 6])).results[0].tolist() == [0, 5, 6, 0]

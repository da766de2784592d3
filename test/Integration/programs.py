"""Builds a function op by op, and computes each value in NumPy as it goes."""

from dataclasses import dataclass

import numpy as np

from pluck_harness import reference
from pluck_harness.compiler import compile_function
from pluck_harness.types import DTYPES, Type, element_name


@dataclass
class Value:
    name: str
    array: np.ndarray
    type: Type

    @property
    def shape(self):
        return self.array.shape


class Program:
    """With `dynamic`, every size of every tensor is."""

    def __init__(self, dynamic):
        self.dynamic, self.arguments, self.lines = dynamic, [], []

    def type_of(self, array):
        return Type.of(array, self.dynamic)

    def argument(self, array):
        self.arguments.append(Value(f"%a{len(self.arguments)}", array, self.type_of(array)))
        return self.arguments[-1]

    def emit(self, text, *arrays):
        """`{0}` in the text is the first result's type."""
        number = len(self.lines)
        values = [
            Value(f"%v{number}_{i}", x, self.type_of(x))
            for i, x in enumerate(map(np.asarray, arrays))
        ]
        for i, value in enumerate(values):
            text = text.replace(f"{{{i}}}", str(value.type))
        self.lines.append(f"{', '.join(value.name for value in values)} = {text}")
        return values[0] if len(values) == 1 else values

    def size(self, number):
        """An `index` that the compiler cannot see through."""
        if not self.dynamic:
            return str(number)
        self.arguments.append(Value(f"%a{len(self.arguments)}", number, Type("index")))
        return self.arguments[-1].name

    def sizes(self, numbers):
        return ", ".join(map(self.size, numbers))

    def empty(self, array):
        return self.emit(
            f"tensor.empty({self.sizes(array.shape) if self.dynamic else ''}) : {{0}}", array
        )

    def filled(self, like, number):
        array = np.full_like(like, number)
        element = element_name(array.dtype)
        name, bits = f"%c{len(self.lines)}", array.dtype.type(number).view(f"u{array.itemsize}")
        self.lines.append(f"{name} = arith.constant {hex(bits)} : {element}")
        out = self.empty(array)
        return self.emit(
            f"linalg.fill ins({name} : {element}) outs({out.name} : {{0}}) -> {{0}}", array
        )

    def binary(self, kind, x, y):
        array = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "max": np.maximum}[kind](
            x.array, y.array
        )
        out = self.empty(array)
        return self.emit(
            f"linalg.{kind} ins({x.name}, {y.name} : {x.type}, {y.type})"
            f" outs({out.name} : {{0}}) -> {{0}}",
            array,
        )

    def unary(self, kind, x):
        function = {"arith.negf": np.negative, "math.absf": np.abs, "math.floor": np.floor}[kind]
        return self.emit(f"{kind} {x.name} : {{0}}", function(x.array))

    def convert(self, x, element):
        array = x.array.astype(DTYPES[element])
        kind = (
            "sitofp"
            if x.array.dtype.kind == "i"
            else "extf"
            if array.itemsize > x.array.itemsize
            else "truncf"
        )
        return self.emit(f"arith.{kind} {x.name} : {x.type} to {{0}}", array)

    def _structured(self, kind, x, out, clause):
        return self.emit(
            f"linalg.{kind} ins({x.name} : {x.type}) outs({out.name} : {{0}}) {clause}", out.array
        )

    def transpose(self, x, order):
        return self._structured(
            "transpose", x, self.empty(x.array.transpose(order)), f"permutation = {list(order)}"
        )

    def broadcast(self, x, axis, size):
        out = self.empty(np.expand_dims(x.array, axis).repeat(size, axis))
        return self._structured("broadcast", x, out, f"dimensions = [{axis}]")

    def reduce(self, kind, x, axes):
        function, start = {"arith.addf": (np.sum, 0), "arith.maximumf": (np.max, -np.inf)}[kind]
        array = np.asarray(function(x.array.astype(np.float64), tuple(axes), initial=start)).astype(
            x.array.dtype
        )
        out = self.filled(array, start)
        return self.emit(
            f"linalg.reduce {{ {kind} }} ins({x.name} : {x.type}) outs({out.name} : {{0}})"
            f" dimensions = {list(axes)}",
            array,
        )

    def softmax(self, x, axis):
        wide = x.array.astype(np.float64)
        powers = np.exp(wide - wide.max(axis, keepdims=True))
        out = self.empty((powers / powers.sum(axis, keepdims=True)).astype(x.array.dtype))
        return self.emit(
            f"linalg.softmax dimension({axis}) ins({x.name} : {x.type})"
            f" outs({out.name} : {{0}}) -> {{0}}",
            out.array,
        )

    def product(self, x, y, start):
        array = x.array.astype(np.float64) @ y.array.astype(np.float64) + start.array.astype(
            np.float64
        )
        kind = "batch_matmul" if array.ndim == 3 else "matmul"
        text = f"linalg.{kind} ins({x.name}, {y.name} : {x.type}, {y.type})"
        text += f" outs({start.name} : {{0}}) -> {{0}}"
        return self.emit(text, array.astype(start.array.dtype))

    def _window(self, slices, shape):
        ranges = [range(size)[part] for part, size in zip(slices, shape, strict=True)]
        return (
            "".join(f"[{self.sizes(map(get, ranges))}]" for get in (lambda r: r.start, len))
            + f"[{', '.join(str(r.step) for r in ranges)}]"
        )

    def slice(self, x, *slices):
        return self.emit(
            f"tensor.extract_slice {x.name}{self._window(slices, x.shape)} : {x.type} to {{0}}",
            x.array[slices],
        )

    def insert(self, part, x, *slices):
        array = x.array.copy()
        array[slices] = part.array
        return self.emit(
            f"tensor.insert_slice {part.name} into {x.name}{self._window(slices, x.shape)}"
            f" : {part.type} into {{0}}",
            array,
        )

    def pad(self, x, low, high):
        indices, element = ", ".join(f"%i{i}: index" for i in range(len(low))), x.type.element
        body = (
            f"^bb0({indices}):\n %p = arith.constant 2.0 : {element}\n tensor.yield %p : {element}"
        )
        array = np.pad(x.array, list(zip(low, high, strict=True)), constant_values=2)
        return self.emit(
            f"tensor.pad {x.name} low[{self.sizes(low)}] high[{self.sizes(high)}]"
            f" {{ {body} }} : {x.type} to {{0}}",
            array,
        )

    def concat(self, axis, *parts):
        names, types = (
            ", ".join(str(getattr(x, field)) for x in parts) for field in ("name", "type")
        )
        return self.emit(
            f"tensor.concat dim({axis}) {names} : ({types}) -> {{0}}",
            np.concatenate([x.array for x in parts], axis),
        )

    def _groups(self, rank, axis):
        return [[i, i + 1] if i == axis else [i + (i > axis)] for i in range(rank)]

    def merge(self, x, axis):
        """Dimensions `axis` and `axis + 1` as one."""
        array = x.array.reshape(
            *x.shape[:axis], x.shape[axis] * x.shape[axis + 1], *x.shape[axis + 2 :]
        )
        return self.emit(
            f"tensor.collapse_shape {x.name} {self._groups(array.ndim, axis)}"
            f" : {x.type} into {{0}}",
            array,
        )

    def split(self, x, axis, outer):
        array = x.array.reshape(
            *x.shape[:axis], outer, x.shape[axis] // outer, *x.shape[axis + 1 :]
        )
        text = f"tensor.expand_shape {x.name} {self._groups(array.ndim - 1, axis)}"
        text += f" output_shape [{self.sizes(array.shape)}]"
        return self.emit(f"{text} : {x.type} into {{0}}", array)

    def top_k(self, x, k, dim=-1):
        values, indices = reference.top_k(x.array, k, dim=dim)
        return self.emit(
            f"pluck.top_k {x.name} k({k}) dim({dim}) : {x.type} -> {{0}}, {{1}}",
            values,
            indices.astype(np.int32),
        )

    def lookup(self, table, ids):
        text = f"pluck.embedding_lookup {table.name}, {ids.name} offset(0)"
        text += f" : {table.type}, {ids.type} -> {{0}}"
        return self.emit(text, reference.embedding_lookup(table.array, ids.array))

    def combine(self, rows, slots):
        array = reference.embedding_lookup(rows.array, slots.array).astype(np.float64).sum(1)
        return self.emit(
            f"pluck.moe_combine {rows.name}, {slots.name} : {rows.type}, {slots.type} -> {{0}}",
            array.astype(rows.array.dtype),
        )

    def attention(self, *operands, block=None):
        array = reference.sparse_attention(*(x.array for x in operands), block=block or 1)[0]
        names, types = (
            ", ".join(str(getattr(x, field)) for x in operands) for field in ("name", "type")
        )
        clause = f"block({block})" if block else ""
        return self.emit(
            f"pluck.sparse_attention {names} {clause} : {types} -> {{0}}",
            array.astype(operands[0].array.dtype),
        )

    def text(self, *results):
        arguments = ", ".join(f"{x.name}: {x.type}" for x in self.arguments)
        names, types = (
            ", ".join(str(getattr(x, field)) for x in results) for field in ("name", "type")
        )
        return "\n  ".join(
            [
                f"func.func @f({arguments}) -> ({types}) {{",
                *self.lines,
                f"return {names} : {types}\n}}",
            ]
        )

    def run(self, target, *results, tolerance=0, flags=(), shifted=False):
        """Checks the results, and gives the outcome and the workspace."""
        function = compile_function(self.text(*results), target, flags=flags)
        inputs = [x.array for x in self.arguments]
        outcome = function(*inputs, shifted=shifted)
        assert not outcome.fault
        for found, wanted in zip(outcome.results, results, strict=True):
            assert found.shape == wanted.shape
            np.testing.assert_allclose(
                found.astype(np.float64), wanted.array.astype(np.float64), tolerance, tolerance
            )
        return outcome, function.plan([getattr(x, "shape", x) for x in inputs])[1]

"""The text of programs on several embedding tables, as the function @f."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from .types import Type


@dataclass(frozen=True)
class Table:
    """A table with the ids of its bags, or without `offsets` those of a lookup.

    A program takes each table's tensors in this order.
    """

    table: Type
    # Adagrad's, which only a step takes.
    state: Type | None
    ids: Type
    offsets: Type | None = None
    weights: Type | None = None
    mode: str = "sum"
    clauses: str = ""

    def arguments(self, i: int) -> dict[str, Type]:
        names = ("table", "state", "ids", "offsets", "weights")
        return {f"%{name}{i}": kind for name in names if (kind := getattr(self, name))}

    def call(self, op: str, i: int, first: str, kind: Type, required: str = "") -> str:
        """The lookup, the bags or one of their gradients, up to the types of its results."""
        if self.offsets is None:
            name, clauses = f"pluck.embedding_lookup{op}", f"{required} {self.clauses}"
            return f"{name} {first}, %ids{i} {clauses} : {kind}, {self.ids}"
        clauses = f"{required} mode({self.mode}) {self.clauses}"
        if self.weights:
            clauses += f" weights(%weights{i} : {self.weights})"
        if op and self.mode == "max":
            clauses += f" table(%table{i} : {self.table})"
        operands, kinds = f"{first}, %ids{i}, %offsets{i}", f"{kind}, {self.ids}, {self.offsets}"
        return f"pluck.embedding_bag{op} {operands} {clauses} : {kinds}"

    @property
    def pooled(self) -> Type:
        leading = self.ids.sizes
        if self.offsets:
            leading = (self.offsets.sizes[0] and self.offsets.sizes[0] - 1,)
        return Type(self.table.element, (*leading, self.table.sizes[1]))


def _join(tables: Sequence[Table], axis: int) -> Type:
    sizes, lengths = list(tables[0].pooled.sizes), [t.pooled.sizes[axis] for t in tables]
    sizes[axis] = None if None in lengths else sum(filter(None, lengths))
    return Type(tables[0].table.element, tuple(sizes))


def _function(
    arguments: dict[str, Type],
    lines: list[str],
    results: dict[str, Type],
    in_place: Sequence[str] = (),
) -> str:
    marks = {name: f" {{pluck.in_place = {i}}}" for i, name in enumerate(in_place)}
    declared = ",\n    ".join(f"{x}: {kind}{marks.get(x, '')}" for x, kind in arguments.items())
    types, body = ", ".join(map(str, results.values())), "".join(f"  {x}\n" for x in lines)
    body += f"  return {', '.join(results)} : {types}\n"
    return f"func.func @f({declared}) -> ({types}) {{\n{body}}}\n"


def _list_arguments(tables: Sequence[Table]) -> dict[str, Type]:
    return {name: kind for i, t in enumerate(tables) for name, kind in t.arguments(i).items()}


def pool(tables: Sequence[Table], axis: int | None = 1) -> str:
    """Gives each table's rows or bags, concatenated along `axis` unless that is None."""
    parts = {f"%part{i}": t.pooled for i, t in enumerate(tables)}
    lines = [
        f"%part{i} = {t.call('', i, f'%table{i}', t.table)} -> {t.pooled}"
        for i, t in enumerate(tables)
    ]
    if axis is None:
        return _function(_list_arguments(tables), lines, parts)
    whole, kinds = _join(tables, axis), ", ".join(map(str, parts.values()))
    lines.append(f"%all = tensor.concat dim({axis}) {', '.join(parts)} : ({kinds}) -> {whole}")
    return _function(_list_arguments(tables), lines, {"%all": whole})


def step(tables: Sequence[Table], rate: float, eps: float = 1e-10) -> str:
    """SGD, or Adagrad where there is a state, in place. Gives each table and its state.

    After the tables it takes the gradient of their concatenation, which is a matrix.
    """
    grad = _join(tables, 1)
    results: dict[str, Type] = {}
    in_place: list[str] = []
    lines = ["%column0 = arith.constant 0 : index", "%one = arith.constant 1 : index"]
    lines.append(f"%bags = tensor.dim %grad, %column0 : {grad}")
    for i, t in enumerate(tables):
        sizes = ", ".join(
            name if size is None else str(size)
            for name, size in zip(("%bags", f"%width{i}"), t.pooled.sizes, strict=True)
        )
        rows, sums = Type("i64", t.ids.sizes), Type(grad.element, (*t.ids.sizes, t.table.sizes[1]))
        own = f"%grad{i}" if len(tables) > 1 else "%grad"
        lines += [
            f"%rows{i} = tensor.dim %table{i}, %column0 : {t.table}",
            f"%width{i} = tensor.dim %table{i}, %one : {t.table}",
            f"%column{i + 1} = arith.addi %column{i}, %width{i} : index",
            f"%grad{i} = tensor.extract_slice %grad[0, %column{i}] [{sizes}] [1, 1] "
            f": {grad} to {t.pooled}",
            f"%sparse{i}:3 = {t.call('_sparse_grad', i, own, t.pooled, f'rows(%rows{i})')} "
            f"-> {rows}, {sums}, tensor<i64>",
        ]
        updated = {f"%table{i}": t.table} | ({f"%state{i}": t.state} if t.state else {})
        new, kinds = [f"{name}_new" for name in updated], ", ".join(map(str, updated.values()))
        op, clauses = "update", f"mode(add) scale({-rate:.17e})"
        if t.state:
            op, clauses = "adagrad", f"rate({rate:.17e}) eps({eps:.17e})"
        lines.append(
            f"{', '.join(new)} = pluck.embedding_{op} {', '.join(updated)}, "
            f"%sparse{i}#0, %sparse{i}#1 {clauses} : {kinds}, {rows}, {sums} -> {kinds}"
        )
        results |= dict(zip(new, updated.values(), strict=True))
        in_place += updated
    return _function(_list_arguments(tables) | {"%grad": grad}, lines, results, in_place)

"""Steps of Pluck's own ops, with the references of their own tests."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pluck_harness import embedding_reference as embedding
from pluck_harness import reference
from pluck_harness.ops import spell
from pluck_harness.sampling_reference import list_requests
from pluck_harness.scalar_reference import FLOATS
from pluck_harness.types import Array, Type

from .builder import COPYABLE, INDICES, Builder, Shape, narrow, require, summable
from .graph import Op, Value, names, typed, types


def _emit(
    b: Builder,
    name: str,
    operands: Sequence[Value],
    clauses: str,
    results: Sequence[tuple[str, Shape]],
    run: Callable[..., Any],
    named: Sequence[Value] = (),
) -> list[Value]:
    """`results` are elements and shapes. `run` also takes the values that `clauses` name."""
    kinds = [b.type_of(*result) for result in results]

    def run_in_types(*arrays: Array) -> list[Array]:
        given = zip(run(*arrays), kinds, strict=True)
        return [
            x if Type.of(np.asarray(x)).element == kind.element else narrow(x, kind.element)
            for x, kind in given
        ]

    listed = ", ".join(map(str, kinds))
    text = f"pluck.{name} {names(operands)} {clauses} : {types(operands)} -> {listed}"
    return b.add(Op([], [*operands, *named], text, run_in_types), kinds)


def _offsets(b: Builder, rows: int, entries: int, leading: Shape = ()) -> Value:
    """They are hidden from other steps, which could change them in a loop."""
    require(rows or not entries)
    bounds = np.sort(b.numbers.integers(0, entries + 1, rows + 1))
    bounds[0], bounds[-1] = 0, entries
    sample = narrow(bounds.reshape(*leading, -1), b.element(INDICES))
    return b.argument(sample, Type.of(sample) if leading else None)


def top_k(b: Builder) -> None:
    x = b.tensor([*FLOATS, *INDICES])
    dim = b.choose(range(x.rank))
    dim = x.rank - 1 if b.chance(0.7) else dim
    k = min(b.choose([1, 2, b.size()]), x.shape[dim])
    shape = [k if i == dim else n for i, n in enumerate(x.shape)]
    options: dict[str, Any] = {
        "smallest": b.chance(0.3),
        "ties": b.choose(["first", "first", "last"]),
        "order": b.choose(["value", "value", "index"]),
        "dim": dim,
    }
    results = [(x.element, shape), (b.element(INDICES), shape)]
    clauses = f"k({k}) {spell(**options)}"
    _emit(b, "top_k", [x], clauses, results, lambda a: reference.top_k(a, k, **options))


def lookup(b: Builder) -> None:
    table, shape = b.tensor(COPYABLE, [None, None]), [None] * b.choose([0, 1, 1, 2])
    offset = b.choose([None, None, 0, 2])
    ids = b.ids(shape, table.shape[0]) if offset is None else b.tensor(INDICES, shape)
    results = [(table.element, (*ids.shape, table.shape[1]))]

    def run(rows: Array, at: Array) -> list[Array]:
        return [reference.embedding_lookup(rows, at, offset or 0)]

    _emit(b, "embedding_lookup", [b.blur(table), ids], spell(offset=offset), results, run)


def update(b: Builder) -> None:
    mode = b.choose(["add", "set"])
    table = b.tensor(FLOATS if mode == "add" else COPYABLE, [None, None])
    values = b.tensor([table.element], [None, table.shape[1]])
    ids = b.ids(values.shape[:1], table.shape[0])

    def run(old: Array, at: Array, rows: Array) -> list[Array]:
        if mode == "set":
            return [embedding.set_rows(old, at, rows)]
        (result,) = summable(1, old)
        np.add.at(result, at, summable(len(at), rows)[0])
        return [result]

    results = [(table.element, table.shape)]
    _emit(b, "embedding_update", [table, ids, values], f"mode({mode})", results, run)


def renorm(b: Builder) -> None:
    table = b.tensor(FLOATS, [None, None])
    ids = b.ids([None], table.shape[0])

    def run(old: Array, at: Array) -> list[Array]:
        return [embedding.renorm(summable(old.shape[1], old, old)[0], at, 2.5, 2)]

    results = [(table.element, table.shape)]
    b.mark_close(*_emit(b, "embedding_renorm", [table, ids], "max_norm(2.5)", results, run))


def bag(b: Builder) -> None:
    table, mode = b.tensor(FLOATS, [None, None]), b.choose(["sum", "sum", "max"])
    ids, bags = b.ids([None], table.shape[0]), b.size()
    operands = [table, ids, _offsets(b, bags, ids.shape[0])]

    def run(rows: Array, at: Array, offsets: Array) -> list[Array]:
        return [embedding.bag(summable(len(at), rows)[0], at, offsets, mode, None)]

    results = [(table.element, (bags, table.shape[1]))]
    _emit(b, "embedding_bag", operands, f"mode({mode})", results, run)


def table_gradient(b: Builder) -> None:
    """Of a lookup or of bags, for the whole table or for the rows that were touched."""
    grad, rows = b.tensor(FLOATS, [None, None]), b.size()
    is_bag, is_sparse = b.chance(0.4), b.chance(0.4)
    ids = b.ids([None] if is_bag else grad.shape[:1], rows)
    count, width = ids.shape[0], grad.shape[1]
    operands = [grad, ids, *([_offsets(b, grad.shape[0], count)] if is_bag else [])]

    def run(terms: Array, at: Array, offsets: Array | None = None) -> list[Array]:
        bounds = np.arange(count + 1) if offsets is None else offsets
        touched, sums = embedding.table_gradient(summable(count, terms)[0], at, bounds)
        if is_sparse:
            spare = (0, count - len(touched))
            listed = np.pad(touched, spare, constant_values=-1)
            return [listed, np.pad(sums, [spare, (0, 0)]), np.array(len(touched))]
        whole = np.zeros((rows, width))
        whole[touched] = sums
        return [whole]

    sparse: list[tuple[str, Shape]] = [
        ("i64", [count]),
        (grad.element, [count, width]),
        ("i64", []),
    ]
    name = f"embedding_{'bag' if is_bag else 'lookup'}_{'sparse_' * is_sparse}grad"
    clauses = f"rows({rows}) {'mode(sum)' * is_bag}"
    _emit(b, name, operands, clauses, sparse if is_sparse else [(grad.element, (rows, width))], run)


def many_tables(b: Builder) -> None:
    """Lookups or bags that a concatenation joins. They may well share a table or its ids."""
    element, count, is_bag = b.element(FLOATS), b.size(), b.chance(0.5)
    parts = []
    for _ in range(b.choose([2, 2, 3])):
        table = b.tensor([element], [None, None])
        ids = b.ids([None if is_bag else count], table.shape[0])
        operands = [table, ids, *([_offsets(b, count, ids.shape[0])] if is_bag else [])]

        def run(rows: Array, at: Array, offsets: Array | None = None) -> list[Array]:
            if offsets is None:
                return [reference.embedding_lookup(rows, at, 0)]
            return [embedding.bag(summable(len(at), rows)[0], at, offsets, "sum", None)]

        name, results = (
            f"embedding_{'bag' if is_bag else 'lookup'}",
            [(element, (count, table.shape[1]))],
        )
        parts += _emit(b, name, operands, "mode(sum)" * is_bag, results, run)
    if b.chance(0.3):
        parts.insert(b.choose(range(len(parts))), b.tensor([element], [count, None]))
    kind = b.type_of(element, (count, sum(part.shape[1] for part in parts)))
    text = f"tensor.concat dim(1) {names(parts)} : ({types(parts)}) -> {kind}"
    b.add(Op([], parts, text, lambda *arrays: [np.concatenate(arrays, 1)]), [kind])


def step(b: Builder) -> None:
    """A sparse gradient, and SGD or Adagrad with it."""
    table = b.tensor(FLOATS, [None, None])
    grad = b.tensor([table.element], [None, table.shape[1]])
    ids, count = b.ids(grad.shape[:1], table.shape[0]), grad.shape[0]
    sparse: list[tuple[str, Shape]] = [("i64", [count]), (table.element, grad.shape), ("i64", [])]

    def find_rows(terms: Array, at: Array) -> list[Array]:
        touched, sums = embedding.table_gradient(
            summable(count, terms)[0], at, np.arange(count + 1)
        )
        spare = (0, count - len(touched))
        return [
            np.pad(touched, spare, constant_values=-1),
            np.pad(sums, [spare, (0, 0)]),
            np.array(len(touched)),
        ]

    def run(old: Array, *others: Array) -> list[Array]:
        *state, at, terms = others
        sums = summable(1, terms)[0][at >= 0]
        return embedding.step(
            summable(1, old)[0], state[0] if state else None, at[at >= 0], sums, 0.5
        )

    rows, sums, _ = _emit(
        b, "embedding_lookup_sparse_grad", [grad, ids], f"rows({table.shape[0]})", sparse, find_rows
    )
    results: list[tuple[str, Shape]] = [(table.element, table.shape)]
    if b.chance(0.6):
        _emit(b, "embedding_update", [table, rows, sums], "mode(add) scale(-0.5)", results, run)
        return
    state = b.argument(np.ones(table.shape[: b.choose([1, 2])], np.float32))
    results.append(("f32", state.shape))
    operands = [table, state, rows, sums]
    for result in _emit(b, "embedding_adagrad", operands, "rate(0.5)", results, run):
        b.mark_close(result)


def gate(b: Builder) -> None:
    logits, score = (
        b.tensor(FLOATS, [None, None]),
        b.choose(["softmax", "sigmoid", "sqrt_softplus"]),
    )
    require(0 < logits.shape[1] <= 2048)
    shape = (logits.shape[0], min(b.choose([1, 2, b.size()]), logits.shape[1]))
    results = [(logits.element, shape), (b.element(INDICES), shape)]

    def run(x: Array) -> Sequence[Array]:
        return reference.moe_gate(summable(1, x)[0], shape[1], score=score)

    clauses = f"k({shape[1]}) score({score})"
    b.mark_close(_emit(b, "moe_gate", [logits], clauses, results, run)[0])


def sample(b: Builder) -> None:
    """With a temperature of inf the sums are exact, so there is one right token."""
    logits = b.tensor(FLOATS, [None, None])
    rows = logits.shape[0]
    uniform = b.argument(b.numbers.random(rows, np.float32))
    temperature = b.argument(b.numbers.choice(np.array([0, np.inf], np.float32), rows))
    top_k = b.ids([rows], logits.shape[1] + 1)

    def run(x: Array, u: Array, t: Array, k: Array) -> list[Array]:
        require(x.shape[1] > 0 and bool(np.isfinite(x.astype(np.float64)).all()))
        return [np.array([each.draw() for each in list_requests(x, u, temperature=t, top_k=k)])]

    clauses = f"temperature({typed(temperature)}) top_k({typed(top_k)})"
    results = [(b.element(INDICES), (rows,))]
    _emit(b, "sample", [logits, uniform], clauses, results, run, [temperature, top_k])


def dispatch(b: Builder) -> None:
    tokens, count, index = b.tensor(COPYABLE, [None, None]), b.size(), b.element(INDICES)
    experts = b.ids([tokens.shape[0], None], count)
    rows = (experts.sample.size, tokens.shape[1])
    results = [(tokens.element, rows), (index, experts.shape), (index, (count,))]

    def run(*arrays: Array) -> list[Array]:
        return reference.moe_dispatch(*arrays, num_experts=count)

    _emit(b, "moe_dispatch", [tokens, experts], f"num_experts({count})", results, run)


def combine(b: Builder) -> None:
    rows = b.tensor(FLOATS, [None, None])
    slots = b.ids([None, None], rows.shape[0])
    weights = b.tensor([rows.element], slots.shape)

    def run(x: Array, at: Array, factors: Array) -> list[Array]:
        x, factors = summable(at.shape[1], x, factors)
        return [(x[at] * factors[..., None]).sum(1)]

    results = [(rows.element, (slots.shape[0], rows.shape[1]))]
    _emit(b, "moe_combine", [rows, slots], f"weights({typed(weights)})", results, run, [weights])


def re_routing(b: Builder) -> None:
    tokens, ranks, experts = b.tensor(COPYABLE, [None, None]), b.choose([1, 2]), b.choose([1, 3])
    runs = b.numbers.multinomial(tokens.shape[0], [1 / ranks / experts] * ranks * experts)
    counts = b.argument(narrow(runs.reshape(ranks, experts), b.element(INDICES)))
    results = [
        (tokens.element, tokens.shape),
        ("i32", tokens.shape[:1]),
        (counts.element, [experts]),
    ]
    _emit(b, "moe_re_routing", [tokens, counts], "", results, reference.moe_re_routing)


def attention(b: Builder, op: str = "sparse_attention") -> None:
    q = b.tensor(FLOATS, [None] * 4)
    k = b.tensor([q.element], [*q.shape[:2], None, q.shape[3]])
    v, entries = b.like(k), b.size()
    require(0 < q.shape[3] <= 64 and q.shape[1] and k.shape[2])
    if op == "selected_attention":
        pattern = [
            b.argument(b.data("i32", (q.shape[0], 1, q.shape[2], entries), -1, k.shape[2] - 1))
        ]
    else:
        columns = b.data("i32", (1, 1, entries), 0, k.shape[2] - 1)
        pattern = [_offsets(b, q.shape[2], entries, (1, 1)), b.argument(columns, Type.of(columns))]

    def run(*arrays: Array) -> list[Array]:
        require(all(abs(x.astype(np.float64)).max(initial=0) <= 8 for x in arrays[:3]))
        return [getattr(reference, op)(*arrays, scale=1 / 64)[0]]

    operands, results = [q, k, v, *pattern], [(q.element, q.shape)]
    b.mark_close(*_emit(b, op, operands, "scale(0.015625)", results, run))


def selected_attention(b: Builder) -> None:
    attention(b, "selected_attention")


STEPS = {
    top_k: 3,
    sample: 0.5,
    lookup: 3,
    update: 3,
    renorm: 0.3,
    bag: 0.7,
    table_gradient: 0.7,
    many_tables: 1.5,
    step: 1.5,
    gate: 0.5,
    dispatch: 0.5,
    combine: 1,
    re_routing: 0.5,
    attention: 0.7,
    selected_attention: 0.5,
}

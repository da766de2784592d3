"""Programs on several tables, whose ops share their launches, and steps in one pass."""

import re
from dataclasses import dataclass, field

import numpy as np
import pytest

from checks import ROUNDING, assert_same, random_bits, run
from embedding_checks import assert_summed
from patterns import normal
from pluck_harness import embedding_reference as reference
from pluck_harness import ops, table_programs
from pluck_harness.compiler import generate, simulator
from pluck_harness.table_programs import Table
from pluck_harness.types import Type

GPU, RATE = "sm_90", 0.25


@dataclass
class Data:
    table: np.ndarray
    ids: np.ndarray
    offsets: np.ndarray | None = None
    weights: np.ndarray | None = None
    state: np.ndarray | None = None
    mode: str = "sum"
    clauses: dict = field(default_factory=dict)

    @property
    def tensors(self):
        return [self.table, self.state, self.ids, self.offsets, self.weights]

    def declare(self, dynamic):
        kinds = [None if x is None else Type.of(x, dynamic) for x in self.tensors]
        return Table(*kinds, self.mode, ops.spell(**self.clauses))

    @property
    def bags(self):
        """The arguments that the references share."""
        left_out = (self.clauses.get(name) for name in ("offset", "padding_idx"))
        offsets = np.arange(self.ids.size + 1) if self.offsets is None else self.offsets
        return reference.find_rows(self.ids, len(self.table), *left_out), offsets, self.mode


def draw(rng, rows, width, bags, longest, element="f32", index=np.int64, **more):
    """Half of the ids follow a power law. Without `longest` they are a lookup's."""
    lengths = np.ones(bags, int) if longest is None else rng.integers(0, longest + 1, bags)
    count = lengths.sum()
    ids = np.where(rng.random(count) < 0.5, rng.zipf(1.3, count), rng.integers(0, rows, count))
    offsets = None if longest is None else np.cumsum([0, *lengths]).astype(index)
    (table,) = normal(rng, [(rows, width)], element)
    return Data(table, (ids % rows).astype(index), offsets, **more)


def vary_clauses(rng, tables):
    tables[0].mode = "mean"
    tables[0].clauses["padding_idx"] = 1
    tables[1].weights = rng.integers(-2, 3, len(tables[1].ids)).astype(tables[1].table.dtype)
    tables[1].ids = tables[1].ids.astype(np.int32)
    tables[2].clauses["offset"] = -2
    tables[2].offsets = tables[2].offsets.astype(np.int32)


def call(target, write, tables, *others, dynamic=True, fault="", shifted=False):
    tensors = [x for t in tables for x in t.tensors if x is not None]
    text = write([t.declare(dynamic) for t in tables])
    return run(text, target, [*tensors, *others], fault, shifted)


def check_bags(target, tables, axis=1, **how):
    outcome = call(target, lambda x: table_programs.pool(x, axis), tables, **how)

    def pool(change):
        parts = [
            reference.bag(
                change(t.table), *t.bags, None if t.weights is None else change(t.weights)
            )
            for t in tables
        ]
        return parts if axis is None else [np.concatenate(parts, axis)]

    for found, exact, sizes in zip(outcome.results, pool(np.copy), pool(np.abs), strict=True):
        assert_summed(found, exact, sizes)
    return outcome


def check_step(target, tables, rank=0, **how):
    """`rank` is that of Adagrad's state. The gradients are halves, so most sums are exact."""
    rng, dtype = np.random.default_rng(0), tables[0].table.dtype
    widths = [t.table.shape[1] for t in tables]
    grad = (rng.integers(-4, 5, (len(tables[0].bags[1]) - 1, sum(widths))) / 2).astype(dtype)
    for t in tables:
        t.state = 1 + rng.random(t.table.shape[:rank], np.float32) if rank else None
    outcome = call(target, lambda x: table_programs.step(x, RATE), tables, grad, **how)
    results = iter(outcome.results)
    for t, own in zip(tables, np.split(grad, np.cumsum(widths)[:-1], 1), strict=True):
        more = (t.table if t.mode == "max" else None, "scale_grad_by_freq" in t.clauses)
        touched, sums = reference.table_gradient(own, *t.bags, t.weights, *more)
        sums = sums.astype(dtype).astype(np.float64)
        slack = 2 * ROUNDING[Type.of(grad).element] + (
            0 if dtype == np.float64 and not rank else 1e-6
        )
        for old, exact in zip(
            t.tensors, reference.step(t.table, t.state, touched, sums, RATE), strict=False
        ):
            found = next(results)
            np.testing.assert_allclose(found.astype(np.float64), exact, 2 * slack, 16 * slack)
            assert_same(np.delete(found, touched, 0), np.delete(old, touched, 0))
    return outcome


@pytest.mark.parametrize(("element", "dynamic"), [("f32", True), ("bf16", False)])
def test_bags_of_any_sizes_and_clauses(target, element, dynamic):
    rng = np.random.default_rng(0)
    for widths in [(16, 128, 520, 8), (3, 0, 64, 301)][: 1 + dynamic]:
        sizes = zip((5, 3000, 70, 1), widths, (40, 3, 90, 0), strict=True)
        tables = [draw(rng, rows, width, 37, longest, element) for rows, width, longest in sizes]
        vary_clauses(rng, tables)
        outcome = check_bags(target, tables, dynamic=dynamic)
        assert target == "cpu" or len(outcome.log) == 2


@pytest.mark.parametrize("axis", [0, None])
def test_maxima_of_different_numbers_of_bags(target, axis):
    rng = np.random.default_rng(1)
    tables = [draw(rng, 50, 24, bags, 9, mode="max") for bags in (30, 0, 200)]
    outcome = check_bags(target, tables, axis, shifted=axis == 0)
    assert target == "cpu" or len(outcome.log) == 2


@pytest.mark.parametrize(
    ("axis", "shapes"),
    [
        (2, [((5, 7), 16), ((5, 7), 1300), ((5, 7), 8)]),
        (2, [((5, 7), 3), ((5, 7), 301), ((5, 7), 0)]),
        (1, [((5, 7), 24), ((5, 1), 24), ((5, 40), 24)]),
        (0, [((3, 2), 24), ((0, 2), 24), ((70, 2), 24)]),
        (None, [((), 8), ((40,), 5), ((3, 2, 4), 64)]),
    ],
)
def test_lookups_keep_their_bits(target, axis, shapes):
    rng = np.random.default_rng(2)
    tables = [
        Data(random_bits(rng, (20, width), "f16"), rng.integers(0, 20, shape))
        for shape, width in shapes
    ]
    outcome = call(target, lambda x: table_programs.pool(x, axis), tables)
    parts = [t.table[t.ids] for t in tables]
    wanted = parts if axis is None else [np.concatenate(parts, axis)]
    for found, exact in zip(outcome.results, wanted, strict=True):
        assert_same(found, exact)
    assert target == "cpu" or len(outcome.log) == 1


@pytest.mark.parametrize(("element", "rank"), [("f32", 0), ("f32", 1), ("bf16", 2), ("f64", 1)])
def test_a_step_on_many_tables(target, element, rank):
    rng = np.random.default_rng(3)
    for widths in [(16, 128, 520, 8), (3, 0, 64, 301)]:
        sizes = zip((5, 3000, 70, 1), widths, (250, 3, 20, 0), strict=True)
        tables = [draw(rng, rows, width, 37, longest, element) for rows, width, longest in sizes]
        vary_clauses(rng, tables)
        tables[2].clauses["scale_grad_by_freq"] = True
        outcome = check_step(target, tables, rank)
        assert target == "cpu" or len(outcome.log) <= 9


@pytest.mark.parametrize(
    ("count", "longest", "mode", "rank", "dynamic"),
    [
        (1, None, "sum", 2, False),
        (1, 9, "max", 0, True),
        (3, None, "sum", 1, False),
        (2, 9, "max", 2, True),
    ],
)
def test_steps_of_lookups_and_maxima(target, count, longest, mode, rank, dynamic):
    rng = np.random.default_rng(4)
    tables = [draw(rng, 40 + i, 32 << i, 700, longest, "f16", mode=mode) for i in range(count)]
    outcome = check_step(target, tables, rank, dynamic=dynamic)
    assert target == "cpu" or len(outcome.log) == 3 + 2 * (mode == "max")


def test_a_step_is_repeatable():
    tables = [draw(np.random.default_rng(5), 30, width, 50, 40) for width in (8, 40)]
    for t in tables:
        t.state = np.zeros(30, np.float32)
    (grad,) = normal(np.random.default_rng(6), [(50, 48)])
    found = []
    for seed in (1, 2):
        simulator().set_option("SERIAL", 0)
        simulator().set_option("SEED", seed)
        found.append(call(GPU, lambda x: table_programs.step(x, RATE), tables, grad).results)
    for first, second in zip(*found, strict=True):
        assert_same(first, second)


@pytest.mark.parametrize("is_step", [False, True])
def test_a_fault_names_its_own_op(target, is_step):
    op = "embedding_bag_sparse_grad" if is_step else "embedding_bag"
    for number, operand in [(0, "ids"), (2, "ids"), (1, "offsets")]:
        tables = [draw(np.random.default_rng(7), 9, 4, 6, 5) for _ in range(3)]
        getattr(tables[number], operand)[0] = -7
        declared = [t.declare(True) for t in tables]
        text = table_programs.step(declared, RATE) if is_step else table_programs.pool(declared)
        lines = [i + 1 for i, line in enumerate(text.splitlines()) if f"pluck.{op} " in line]
        outcome = (check_step if is_step else check_bags)(
            target, tables, fault=f"{operand} holds -7 at position 0"
        )
        assert f":{lines[number]}:" in outcome.fault
        assert op in outcome.fault


@pytest.mark.parametrize("clause", ["", "offset(2)"])
def test_a_gradient_for_more_rows_than_the_table_has(target, clause):
    table, ids, rows = "tensor<?x2xf32>", "tensor<3xi64>", "tensor<3x2xf32>"
    text = f"""func.func @f(%t: {table}, %i: {ids}, %g: {rows}) -> {table} {{
      %r, %d, %n = pluck.embedding_lookup_sparse_grad %g, %i rows(9)
          : {rows}, {ids} -> {ids}, {rows}, tensor<i64>
      %new = pluck.embedding_update %t, %r, %d mode(add) {clause}
          : {table}, {ids}, {rows} -> {table}
      return %new : {table}
    }}"""
    arguments = [np.zeros((3, 2), np.float32), np.array([2, 4, 2]), np.ones((3, 2), np.float32)]
    outcome = run(text, target, arguments, "" if clause else "ids holds 4", False)
    assert outcome.results[0][:, 0].tolist() == ([2, 0, 1] if clause else [0, 0, 2])
    assert clause or "embedding_update" in outcome.fault


def test_gradients_and_updates_share_their_launches(target):
    """Each op occurs for two tables. Alone, each is checked against its reference elsewhere."""
    matrix, vector, ids = "tensor<?x?xf32>", "tensor<?xf32>", "tensor<?xi64>"
    bags = f"{matrix}, {ids}, {ids}"
    arguments, lines, results = [], [], {}
    for i in "ab":
        arguments += [
            f"%t{i}: {matrix}, %g{i}: {matrix}, %v{i}: {matrix}, %i{i}: {ids}, %o{i}: {ids}"
        ]
        lines.append(f"""%n{i} = tensor.dim %t{i}, %zero : {matrix}
          %dense{i} = pluck.embedding_bag_grad %g{i}, %i{i}, %o{i} rows(%n{i}) mode(mean)
              : {bags} -> {matrix}
          %rows{i}, %sums{i}, %count{i} = pluck.embedding_lookup_sparse_grad %v{i}, %i{i}
              rows(%n{i}) : {matrix}, {ids} -> {ids}, {matrix}, tensor<i64>
          %dots{i} = pluck.embedding_bag_weights_grad %g{i}, %t{i}, %i{i}, %o{i}
              : {matrix}, {bags} -> {vector}
          %small{i} = pluck.embedding_renorm %t{i}, %i{i} max_norm(1.0)
              : {matrix}, {ids} -> {matrix}
          %set{i} = pluck.embedding_update %t{i}, %i{i}, %v{i} mode(set)
              : {matrix}, {ids}, {matrix} -> {matrix}
          """)
        kinds = {
            "dense": matrix,
            "rows": ids,
            "sums": matrix,
            "dots": vector,
            "small": matrix,
            "set": matrix,
        }
        results |= {f"%{name}{i}": kind for name, kind in kinds.items()}
    types = ", ".join(results.values())
    text = f"""func.func @f({", ".join(arguments)}) -> ({types}) {{
      %zero = arith.constant 0 : index
      {"".join(lines)} return {", ".join(results)} : {types}
    }}"""
    rng = np.random.default_rng(8)
    tables, inputs = [draw(rng, 1500, 12, 90, 110), draw(rng, 7, 40, 3, 4)], []
    for t in tables:
        width = t.table.shape[1]
        inputs.append(
            [
                t.table,
                *normal(rng, [(len(t.offsets) - 1, width), (len(t.ids), width)]),
                t.ids,
                t.offsets,
            ]
        )
    outcome = run(text, target, [*inputs[0], *inputs[1]], "", False)
    found = iter(outcome.results)
    for table, grad, values, at, offsets in inputs:
        touched, means = reference.table_gradient(grad, at, offsets, "mean")
        dense, spare = np.zeros(table.shape), (0, len(at) - len(touched))
        dense[touched] = means
        for exact in [
            dense,
            np.pad(touched, spare, constant_values=-1),
            np.pad(
                reference.table_gradient(values, at, np.arange(len(at) + 1))[1], [spare, (0, 0)]
            ),
            reference.weights_gradient(grad, table, at, offsets),
            reference.renorm(table, at, 1, 2),
            reference.set_rows(table, at, values),
        ]:
            np.testing.assert_allclose(next(found), exact, atol=1e-4)
    for kernel in ("grad_finish", "weights_grad", "renorm", "set"):
        launches = sum(
            bool(re.fullmatch(rf"embedding_{kernel}(_\d+)?", x)) for x in outcome.kernels
        )
        assert target == "cpu" or launches == 1 + (kernel == "grad_finish")


def test_more_tables_than_one_launch_has_room_for(target):
    rng = np.random.default_rng(9)
    tables = [draw(rng, 3 + i, 4 + 4 * (i % 3), 5, 4) for i in range(300)]
    outcome = call(target, table_programs.pool, tables, dynamic=False)
    exact = np.concatenate([reference.bag(t.table, *t.bags, None) for t in tables], 1)
    np.testing.assert_allclose(outcome.results[0], exact, atol=1e-5)
    assert target == "cpu" or 2 < len(outcome.log) <= 6


def test_the_kernels_do_not_grow_with_the_tables(tmp_path):
    table = draw(np.random.default_rng(0), 2, 2, 2, 2).declare(True)
    sizes = []
    for count in (4, 64):
        source = generate(table_programs.step([table] * count, RATE), GPU, tmp_path / str(count))
        sizes.append(source.with_suffix(".ptx").stat().st_size)
    assert sizes[1] < 1.05 * sizes[0]


def test_a_result_that_starts_as_a_copy_is_not_its_source(target):
    """The second update reads the table that it changes."""
    update = "mode(set) : tensor<?x2xf32>, tensor<?xi64>, tensor<?x2xf32> -> tensor<?x2xf32>"
    text = f"""func.func @f(%table: tensor<?x2xf32>, %ids: tensor<?xi64>) -> tensor<?x2xf32> {{
      %once = pluck.embedding_update %table, %ids, %table {update}
      %twice = pluck.embedding_update %once, %ids, %once {update}
      return %twice : tensor<?x2xf32>
    }}"""
    table, ids = np.arange(10, dtype=np.float32).reshape(5, 2), np.roll(np.arange(5), -1)
    assert_same(run(text, target, [table, ids], "", False).results[0], np.roll(table, 2, 0))

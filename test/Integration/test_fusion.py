"""What is fused: the answers, the launches and the traffic."""

from pathlib import Path

import numpy as np
import pytest

from patterns import normal
from pluck_harness import reference
from pluck_harness.compiler import compile_function, simulator
from pluck_harness.types import DTYPES, bits
from programs import Program

GPU = "sm_90"
EXAMPLES = Path(__file__).parents[2] / "docs/examples"


def run(target, example, name, *inputs, fault="", **options):
    text = (EXAMPLES / example).read_text()
    # Only the function that is run, which saves compiling the others.
    text = text.replace("func.func @", "func.func private @").replace(
        f"private @{name}(", f"@{name}("
    )
    outcome = compile_function(text, target, name)(*inputs, **options)
    assert fault in outcome.fault if fault else not outcome.fault
    return outcome


def assert_one_pass(outcome, floor_bytes):
    if outcome.log:
        assert len(outcome.log) == 1
        assert outcome.total("global_bytes") <= 1.2 * floor_bytes


@pytest.mark.parametrize(
    ("rows", "size", "shifted"),
    [(3, 50, False), (2, 9001, True), (3, 9001, False), (300, 32000, False)],
)
def test_sample(target, rows, size, shifted):
    simulator().set_option("SANITIZE", int(rows < 100))
    rng = np.random.default_rng(0)
    (logits,) = normal(rng, [(rows, size)], "bf16")
    temperature, allowed = rng.random(rows, np.float32) + 0.5, rng.random((rows, size)) < 0.9
    outcome = run(target, "fusion.mlir", "sample", logits, temperature, allowed, shifted=shifted)
    scores = np.where(allowed, logits.astype(np.float32) / temperature[:, None], -np.inf)
    best, tokens = reference.top_k(scores[:4], 50)
    powers = np.exp(best.astype(np.float64))
    np.testing.assert_allclose(outcome.results[0][:4], powers / powers.sum(1, keepdims=True), 1e-5)
    assert outcome.results[1][:4].tolist() == tokens.tolist()
    assert_one_pass(outcome, logits.nbytes + allowed.nbytes if rows > 100 else np.inf)


def windows(rng, rows=300, size=16384):
    simulator().set_option("SANITIZE", 0)
    lengths = np.where(np.arange(rows) < 3, [0, 100, 256] * (rows // 3), size).astype(np.int32)
    (scores,) = normal(rng, [(rows, size)])
    return scores, lengths, reference.top_k(scores[:6], 256, order="index", lengths=lengths[:6])[1]


def test_ragged(target):
    rng = np.random.default_rng(1)
    scores, lengths, best = windows(rng)
    offsets = rng.integers(0, 10**6, len(scores), np.int32)
    outcome = run(target, "fusion.mlir", "ragged", scores, lengths, offsets)
    assert (
        outcome.results[0][:6].tolist() == np.where(best < 0, -1, best + offsets[:6, None]).tolist()
    )
    assert_one_pass(outcome, 4 * lengths.sum() + outcome.results[0].nbytes)


def test_page_table(target):
    rng = np.random.default_rng(2)
    scores, lengths, best = windows(rng, size=32768)
    batches, pages = (
        rng.integers(0, 4, len(scores), np.int32),
        rng.integers(1, 10**6, (4, 32768), np.int32),
    )
    outcome = run(target, "fusion.mlir", "page_table", scores, lengths, batches, pages)
    assert (
        outcome.results[0][:6].tolist()
        == np.where(best < 0, -1, pages[batches[:6, None], best]).tolist()
    )
    assert_one_pass(outcome, 4 * lengths.sum() + outcome.results[0].nbytes)

    arguments = scores[:2], lengths[:2], np.array([9, 4], np.int32), pages
    outcome = run(
        target, "fusion.mlir", "page_table", *arguments, fault="indices holds 4 at position 0"
    )
    assert outcome.results[0][1].tolist() == [0] * 100 + [-1] * 156


def test_embed(target):
    rng = np.random.default_rng(3)
    tokens, (positions,) = rng.integers(-128, 128, (50, 768), np.int8), normal(rng, [(20, 768)])
    ids, places = rng.integers(0, 50, 64), rng.integers(0, 20, 64)
    outcome = run(target, "fusion.mlir", "embed", tokens, 0.1, positions, ids, places)
    wanted = tokens[ids].astype(np.float32) * np.float32(0.1) + positions[places]
    np.testing.assert_array_equal(bits(outcome.results[0]), bits(wanted))
    assert_one_pass(outcome, 64 * 768 * 9)

    places[7] = 20
    outcome = run(
        target,
        "fusion.mlir",
        "embed",
        tokens,
        0.1,
        positions,
        ids,
        places,
        fault="ids holds 20 at position 7",
    )
    assert outcome.results[0][7].tolist() == (tokens[ids[7]] * np.float32(0.1)).tolist()


def test_transforms_with_row_starts_and_page_sizes(target):
    rng = np.random.default_rng(4)
    (scores,) = normal(rng, [(3, 700)])
    starts, lengths, extra = np.array([[0, 13, 600], [700, 300, 40], [2, 0, 1]], np.int32)
    best = reference.top_k(scores, 64, order="index", starts=starts, lengths=lengths)[1]
    ragged = run(target, "paged.mlir", "ragged", scores, starts, lengths, extra * 1000)
    assert (
        ragged.results[0].tolist() == np.where(best < 0, -1, best + extra[:, None] * 1000).tolist()
    )

    pages = rng.permutation(3 * 44).reshape(3, 44).astype(np.int32)
    paged = run(target, "paged.mlir", "page_table", scores, starts, lengths, extra, pages, 16)
    place = best + starts[:, None]
    assert (
        paged.results[0].tolist()
        == np.where(best < 0, -1, pages[extra[:, None], place // 16] * 16 + place % 16).tolist()
    )
    assert len(ragged.log) == len(paged.log) == (target == GPU)


def test_decoding_step(target):
    rng = np.random.default_rng(5)
    (scores,), lengths = normal(rng, [(1, 80)]), np.array([70], np.int32)
    pages = rng.permutation(9)[None, :5].astype(np.int32)
    q, cache = normal(rng, [(1, 4, 1, 32), (9, 16, 2, 2, 32)], "f16")
    outcome = run(target, "paged.mlir", "decode", scores, lengths, pages, q, cache)

    best = reference.top_k(scores, 64, lengths=lengths)[1]
    k, v = cache.reshape(144, 2, 2, 32).transpose(1, 2, 0, 3)[:, None]
    columns = (pages[0, best // 16] * 16 + best % 16)[None]
    wanted = reference.sparse_attention(q, k, v, np.array([[[0, 64]]]), columns)[0]
    np.testing.assert_allclose(outcome.results[0], wanted, 1e-3, 1e-3)
    assert not {"elements", "copy"} & set(outcome.kernels)


@pytest.mark.parametrize(
    ("size", "k", "launches"),
    [(20, 5, 1), (300, 8, 1), (3000, 1, 1), (3000, 70, 1), (9000, 4500, None)],
)
def test_every_top_k_kernel_takes_its_neighbours(size, k, launches):
    p = Program(dynamic=False)
    x, bias = map(p.argument, normal(np.random.default_rng(k), [(3, size), size], "f16"))
    values, indices = p.top_k(p.convert(p.binary("add", x, p.broadcast(bias, 0, 3)), "f32"), k)
    results = p.softmax(p.unary("arith.negf", values), 1), p.convert(indices, "f64"), values
    outcome, workspace = p.run(GPU, *results, tolerance=1e-6)
    assert "elements" not in outcome.kernels
    assert launches is None or (len(outcome.log), workspace) == (launches, 0)


@pytest.mark.parametrize(("width", "shifted"), [(512, False), (512, True), (37, False)])
def test_combine_takes_a_residual(width, shifted):
    rng = np.random.default_rng(6)
    p = Program(dynamic=True)
    rows, residual = (
        p.argument(rng.integers(-9, 9, (n, width)).astype(DTYPES["bf16"])) for n in (64, 16)
    )
    out = p.binary("add", p.combine(rows, p.argument(rng.permutation(64).reshape(16, 4))), residual)
    outcome, workspace = p.run(GPU, p.convert(out, "f32"), shifted=shifted)
    assert (outcome.kernels, workspace) == (["moe_combine"], 0)
    if width == 512 and not shifted:
        assert_one_pass(outcome, rows.array.nbytes + 3 * residual.array.nbytes + 16 * 512 * 4)


@pytest.mark.parametrize(
    ("element", "block", "dynamic"), [("f32", None, True), ("bf16", 16, False)]
)
def test_attention_reads_a_fused_projection_where_it_lies(element, block, dynamic):
    rng = np.random.default_rng(7)
    p = Program(dynamic)
    projection = p.argument(*normal(rng, [(2, 20, (4 + 2 + 2) * 16)], element))
    q, k, v = (
        p.transpose(
            p.split(
                p.slice(projection, slice(2), slice(20), slice(first * 16, (first + heads) * 16)),
                2,
                heads,
            ),
            [0, 2, 1, 3],
        )
        for first, heads in [(0, 4), (4, 2), (6, 2)]
    )
    rows = 2 if block else 20
    offsets = np.broadcast_to(np.arange(rows + 1) * 2, (2, 4, rows + 1))
    out = p.attention(
        q,
        k,
        v,
        p.argument(offsets),
        p.argument(rng.integers(0, rows, (2, 4, 2 * rows))),
        block=block,
    )
    outcome, _ = p.run(
        GPU, p.merge(p.transpose(out, [0, 2, 1, 3]), 2), tolerance=2e-2 if block else 1e-5
    )
    assert outcome.kernels == ["attention_tiles" if block else "attention_rows"]


def test_an_unused_result_is_not_computed():
    p = Program(dynamic=False)
    x = p.argument(*normal(np.random.default_rng(8), [(64, 32)]))
    p.softmax(x, 0)
    outcome, workspace = p.run(GPU, p.top_k(x, 32)[1])
    assert (len(outcome.log), workspace, outcome.total("global_bytes")) == (
        1,
        0,
        2 * x.array.nbytes,
    )

"""The gate, dispatch and combine."""

import numpy as np
import pytest

import checks
import embedding_checks
from moe_checks import dispatch, gate
from patterns import normal
from pluck_harness.types import DTYPES

GPU = "sm_90"


@pytest.mark.parametrize("static", [False, True])
def test_gate_as_deepseek(target, static):
    logits, bias = normal(np.random.default_rng(0), [(21, 256), 256])
    clauses = {"score": "sigmoid", "groups": 8, "keep_groups": 4, "renormalize": True, "scale": 2.5}
    gate(target, logits, 8, bias=bias / 10, static=static, shifted=static, **clauses)


@pytest.mark.parametrize(
    ("element", "k", "has_bias", "clauses", "counts"),
    [
        ("bf16", 2, False, {"renormalize": True, "weight": "bf16"}, [2, 8, 33, 257, 2048]),
        ("f64", 1, False, {"groups": 3, "keep_groups": 1, "score": "sigmoid"}, [3, 60, 999]),
        ("f32", 6, True, {"groups": 5, "keep_groups": 3}, [10, 160, 385]),
        ("f16", 70, False, {"groups": 40, "keep_groups": 35, "renormalize": True}, [80, 1200]),
    ],
)
def test_gate_on_any_count_of_experts(target, element, k, has_bias, clauses, counts):
    rng = np.random.default_rng(k)
    for count in counts:
        (logits,) = normal(rng, [(5, count)], element)
        bias = (rng.standard_normal(count) / count).astype(np.float16) if has_bias else None
        gate(target, logits, k, bias=bias, **clauses)
    gate(target, logits, k, bias=bias, static=True, **clauses)


@pytest.mark.parametrize(
    ("element", "k", "bias_type", "clauses"),
    [
        ("f16", 1, None, {}),
        ("bf16", 10, "bf16", {"groups": 2, "keep_groups": 1}),
        ("f32", 17, None, {"score": "sigmoid", "renormalize": True}),
    ],
)
def test_gate_on_warps_of_many_tokens(element, k, bias_type, clauses):
    """Past 2112 tokens, a lane takes all the experts that it may. The last warp is not full."""
    rng = np.random.default_rng(k)
    for tokens, count in [(2141, 34), (2113, 2 * k), (301, 102), (37, 390), (3, 2046)]:
        (logits,) = normal(rng, [(tokens, count)], element)
        bias = rng.random(count).astype(DTYPES[bias_type]) if bias_type else None
        gate(GPU, logits, k, bias=bias, shifted=count % 4 == 2, **clauses)


@pytest.mark.parametrize("renormalize", [False, True])
def test_gate_gives_a_token_the_same_bits_in_any_batch(renormalize):
    (logits,) = normal(np.random.default_rng(0), [(1100, 100)])
    whole = gate(GPU, logits, 6, renormalize=renormalize).results[0]
    few = gate(GPU, logits[1093:], 6, renormalize=renormalize).results[0]
    assert whole[1093:].tobytes() == few.tobytes()


def test_gate_with_the_most_shared_memory():
    logits, bias = normal(np.random.default_rng(0), [(2, 2048), 2048], "f64")
    gate(GPU, logits, 40, bias=bias, score="sigmoid", groups=1024, keep_groups=1023)
    gate(GPU, logits, 2047, groups=2048, keep_groups=2047)


def test_gate_on_nan_logits(target):
    experts = gate(target, np.full((1, 8), np.nan, np.float32), 4, static=True).results[1]
    assert experts.tolist() == [[0, 1, 2, 3]]


@pytest.mark.parametrize("has_bias", [False, True])
@pytest.mark.parametrize("score", ["softmax", "sigmoid"])
def test_gate_on_ties_and_infinities(target, score, has_bias):
    """A dropped group's experts are never chosen, even where the kept ones hold -inf."""
    rng = np.random.default_rng(1)
    logits = rng.choice([-np.inf, -np.inf, -np.inf, 0.0, -0.0, 1.0], (40, 12)).astype(np.float32)
    logits[0], logits[1, 7], logits[2, 9] = -np.inf, np.inf, np.nan
    bias = np.zeros(12, np.float32) if has_bias else None
    gate(target, logits, 5, score=score, bias=bias, groups=4, keep_groups=2, renormalize=True)


def test_gate_renormalizes_subnormal_scores(target):
    logits, bias = np.full((1, 4), -95, np.float32), np.float32([0, 1, 2, 3])
    outcome = gate(target, logits, 2, score="sigmoid", bias=bias, renormalize=True, static=True)
    assert [x.tolist() for x in outcome.results] == [[[0.5, 0.5]], [[3, 2]]]


@pytest.mark.parametrize("score", ["softmax", "sigmoid"])
def test_gate_ranks_and_weighs_tiny_scores(target, score):
    """The first expert has nearly all of a softmax, and its bias rules it out."""
    logits = np.float32([[0, x - 1, x, x - 2] for x in (-80, -87, -89, -95, -100)])
    bias = np.float32([-2, 0, 0, 0])
    gate(target, logits, 2, score=score, bias=bias, renormalize=True, static=True)
    gate(target, logits, 2, score=score, bias=bias, static=True)


@pytest.mark.parametrize("shape", [(24,), (3, 5, 24), (2, 0, 1, 24)])
def test_gate_on_any_leading_shape(target, shape):
    logits, bias = normal(np.random.default_rng(0), [shape, 24])
    gate(target, logits, 3, bias=bias / 10, groups=4, keep_groups=2, static=len(shape) == 4)


@pytest.mark.parametrize("renormalize", [False, True])
def test_gate_with_sqrt_softplus(target, renormalize):
    rng = np.random.default_rng(0)
    centres = [*np.linspace(-170, -20, 16), *np.linspace(-20, 20, 81), 100, 1e6, 3e38]
    logits = np.float32(centres)[:, None] + rng.standard_normal((100, 12), np.float32)
    logits[50, ::2] = -np.inf
    clauses = {"score": "sqrt_softplus", "renormalize": renormalize}
    gate(target, logits, 8, **clauses)
    gate(target, logits[30:-2], 3, bias=rng.random(12, np.float32), **clauses)


def test_gate_with_nothing_to_do(target):
    gate(target, np.zeros((0, 4), np.float32), 2)
    gate(target, np.zeros((3, 4), np.float32), 0, static=True)


@pytest.mark.parametrize("count", [9, 2100])
def test_dispatch_with_an_expert_map(target, count):
    rng = np.random.default_rng(0)
    (tokens,) = normal(rng, [(count, 5)])
    experts, local = rng.integers(-1, 8, (count, 2)), np.int32([-1, 2, 0, -1, 1, 1, -1, -1])
    experts[0] = 1, 3
    dispatch(target, tokens, experts, 3, expert_map=local, align=4)
    dispatch(target, tokens, experts, 3, expert_map=local[:3], align=4, fault="name an expert")
    dispatch(target, tokens, experts, 3, expert_map=local[:0], align=4, fault="name an expert")
    dispatch(target, tokens, experts, 3, expert_map=2 * local, align=4, fault="a local expert")


@pytest.mark.parametrize(
    ("element", "group", "widths"),
    [
        ("bf16", 128, [1, 120, 1024, 2312, 1027]),
        ("f16", 16, [40, 2056, 333]),
        ("f32", 512, [2052, 777]),
        ("bf16", 4096, [5000, 4099]),
        ("f64", 2**40, [258, 31]),
    ],
)
def test_quantizing_dispatch(target, element, group, widths):
    rng = np.random.default_rng(group % 97)
    for width in widths:
        x = rng.standard_normal((7, width)) * 10 ** rng.uniform(-5, 3, (7, width))
        x[1], x[2], x[3, 0], x[4, -1] = 0, x[2] * 1e-14, np.inf, np.nan
        experts = rng.integers(-1, 5, (7, 3))
        tokens = x.astype(DTYPES[element])
        dispatch(target, tokens, experts, 5, quantize=group, align=2, shifted=width == 120)


def test_quantizing_dispatch_of_many_choices(target):
    rng = np.random.default_rng(0)
    (tokens,) = normal(rng, [(130, 48)], "bf16")
    experts, local = rng.integers(0, 6, (130, 35)), np.int64([0, -1, -1, 1, -1, -1])
    dispatch(target, tokens, experts, 2, quantize=32, expert_map=local, static=True, tail="any")


def test_a_dropped_choice_gets_no_row(target):
    tokens, experts = np.array([[10], [11]], np.float32), np.array([[1, -1], [0, 1]])
    rows, slots, per_expert = dispatch(target, tokens, experts, 2, static=True).results
    assert rows.ravel().tolist() == [11, 10, 11, 0]
    assert slots.tolist() == [[1, -1], [0, 2]]
    assert per_expert.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("count", "element", "align", "tail"),
    [
        (7, "bf16", 1, "zero"),
        (256, "ui8", 16, "zero"),
        (2048, "f32", 1, "any"),
        (3000, "f16", 3, "zero"),
        (5, "f64", 128, "any"),
    ],
)
def test_dispatch(target, count, element, align, tail):
    rng = np.random.default_rng(count)
    for tokens, choices, width in [
        (0, 2, 4),
        (3, 0, 4),
        (40, 3, 0),
        (130, 8, 24),
        (9, 2, 2500),
        (700, 7, 3),
    ]:
        experts = np.minimum(rng.integers(-1, count * 2, (tokens, choices)), count - 1)
        rows, scales = (
            checks.random_bits(rng, (tokens, *s), e)
            for s, e in [([width], element), ([3, 2], "i8")]
        )
        outcome = dispatch(
            target,
            rows,
            experts,
            count,
            scales if align > 1 else None,
            align=align,
            tail=tail,
            shifted=width == 24,
        )
        if target == GPU and count <= 2048 and experts.size <= 4096:
            assert len(outcome.log) == 1


def test_dispatch_to_a_single_expert(target):
    """LLVM reads its three words of shared memory as four."""
    dispatch(target, np.array([[5]], np.int32), np.array([[0]], np.int32), 1, static=True)


@pytest.mark.parametrize("choices", [4, 5000])
@pytest.mark.parametrize("bad", [-2, 7])
def test_dispatch_drops_an_expert_outside(target, bad, choices):
    experts = np.zeros((choices, 1), np.int64)
    experts[2] = bad
    tokens = np.arange(choices).astype(DTYPES["bf16"])[:, None]
    dispatch(target, tokens, experts, 7, fault=f"experts holds {bad} at position 2")


def test_tail_any_writes_no_unused_row():
    tokens, experts = np.ones((64, 4096), np.float32), np.full((64, 8), -1)
    experts[0, 0] = 3
    assert (
        dispatch(GPU, tokens, experts, 2048, tail="any").total("global_bytes") < 2 * tokens.nbytes
    )
    counts = np.array([[1, 0]])
    assert (
        checks.re_routing(GPU, tokens, counts, tail="any").total("global_bytes") < tokens.nbytes / 8
    )


@pytest.mark.parametrize(("element", "weight"), [("bf16", "f32"), ("f32", None), ("f64", "f16")])
def test_combine_and_its_gradients(target, element, weight):
    rng = np.random.default_rng(2)
    for tokens, choices, width in [
        (0, 2, 4),
        (3, 0, 4),
        (50, 8, 264),
        (7, 45, 5),
        (33, 1, 16),
        (40, 3, 64),
    ]:
        (rows,) = normal(rng, [(30, width)], element)
        slots = rng.integers(-1, 29, (tokens, choices))
        rows[29] = np.nan
        weights = weight and np.where(slots < 0, np.nan, rng.random(slots.shape)).astype(
            DTYPES[weight]
        )
        outcome = embedding_checks.combine(
            target, rows, slots, weights, with_gradients=True, shifted=width == 16
        )
        assert len(outcome.log) <= 1


def test_combine_adds_in_order(target):
    rows = np.array([[2.0**24], [1], [-(2.0**24)]], np.float32)
    out = embedding_checks.combine(target, rows, np.array([[0, 1, 2], [0, 2, 1]])).results[0]
    assert out.tolist() == [[0], [1]]


def test_combine_skips_a_slot_outside(target):
    rows, slots = np.ones((2, 4), np.float32), np.array([[0, 2], [-1, 1]])
    embedding_checks.combine(
        target, rows, slots, with_gradients=True, fault="slots holds 2 at position 1"
    )


@pytest.mark.parametrize("kind", ["mostly zero", "one expert"])
def test_re_routing_on_large_count_matrices(target, kind):
    rng = np.random.default_rng(3)
    counts = np.zeros((256, 256), np.int32)
    columns = 77 if kind == "one expert" else rng.integers(0, 256, 2000)
    np.add.at(counts, (rng.integers(0, 256, 2000), columns), 1)
    tokens, scales = (
        checks.random_bits(rng, shape, "ui8") for shape in [(2048, 512), (2048, 8, 2)]
    )
    outcome = checks.re_routing(
        target, tokens, counts, scales, tail="any" if kind == "one expert" else "zero"
    )
    for launch in outcome.log:
        assert (
            launch["most_instructions_in_block"] * launch["blocks"]
            < 2 * launch["warp_instructions"]
        )
        assert launch["most_instructions_in_block"] < outcome.total("warp_instructions") / 8

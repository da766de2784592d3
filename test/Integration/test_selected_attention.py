import numpy as np
import pytest

import checks
from patterns import normal
from pluck_harness import ops, reference
from pluck_harness.compiler import compile_function, simulator
from pluck_harness.program import CallError
from pluck_harness.types import Type


def make(
    seed, element, *, batches=2, heads=(4, 2, 1), rows=1, keys=90, n=40, widths=(16, 16), pool=False
):
    """`heads` are H, Hk and G. A third of the entries are padding."""
    rng = np.random.default_rng(seed)
    cache = (1 if pool else batches, heads[1], keys)
    shapes = [(batches, heads[0], rows, widths[0]), *((*cache, width) for width in widths)]
    indices = rng.integers(-keys // 2, max(keys, 1), (batches, heads[2], rows, n)).clip(
        -1, keys - 1
    )
    return [*normal(rng, shapes, element), indices.astype(np.int32)]


def test_by_hand(target):
    """The scores are 0 and log 3. The second key is listed twice, and the sink weighs 3."""
    q, k = np.float32([[[[1]]]]), np.float32([[[[0], [np.log(3)], [np.nan]]]])
    v, indices = np.float32([[[[10], [20], [np.nan]]]]), np.int32([[[[1, -1, 0, 1]]]])
    sinks = np.float32([np.log(3)])
    out, lse = checks.selected_attention(target, q, k, v, indices, sinks=sinks).results
    assert (out.item(), lse.item()) == pytest.approx((13, np.log(7)))


@pytest.mark.parametrize("pool", [False, True])
@pytest.mark.parametrize("element", ["bf16", "f32"])
def test_each_way_to_share_lists(target, element, pool):
    for heads in [(6, 2, 1), (6, 2, 2), (6, 2, 6), (3, 3, 1), (1, 1, 1), (21, 1, 1), (150, 1, 1)]:
        checks.selected_attention(target, *make(0, element, heads=heads, rows=2, n=20, pool=pool))


@pytest.mark.parametrize(("element", "chip"), [("bf16", "sm_90"), ("f16", "sm_80")])
def test_every_width_of_8_elements_is_on_tensor_cores(element, chip):
    widths = [(8, 8), (64, 40), (72, 128), (192, 128), (576, 512), (520, 576), (1024, 1024)]
    for each, n in zip(widths, [200, 5, 700, 130, 140, 33, 129], strict=True):
        inputs = make(1, element, batches=1, heads=(18, 1, 1), n=n, widths=each)
        outcome = checks.selected_attention(chip, *inputs)
        assert outcome.kernels == ["attention_lists", "attention_lists_merge"][: 1 + (n >= 128)]
        assert outcome.total("mma_instructions") > 0


@pytest.mark.parametrize("element", ["bf16", "f32", "f64"])
def test_any_width_and_alignment(target, element):
    for i, widths in enumerate([(1, 1), (7, 40), (64, 64), (130, 33), (1024, 1023)]):
        inputs = make(2, element, n=[600, 9][i % 2], widths=widths)
        checks.selected_attention(target, *inputs, shifted=i == 2)


@pytest.mark.parametrize(
    ("element", "widths", "n"),
    [("f16", (136, 24), 300), ("bf16", (304, 40), 50), ("f64", (8, 8), 9)],
)
def test_static_sizes_with_every_clause(target, element, widths, n):
    *operands, indices = make(3, element, heads=(6, 2, 2), rows=3, n=n, widths=widths, pool=True)
    indices[0, 0, 1] = -1
    sinks = np.float32([-np.inf, -3, 0, 4, 200, np.inf])
    clauses = {"scale": -0.3, "softcap": 2.5, "sinks": sinks}
    checks.selected_attention(target, *operands, indices.astype(np.int64), static=True, **clauses)


def test_a_part_of_several_rounds():
    """So many lists are not cut. One has no key in its first round, and one none in its last."""
    *operands, indices = make(4, "bf16", batches=1100, heads=(1, 1, 1), n=2100, pool=True)
    indices[3:] = indices[0, ..., :1024] = indices[1, ..., 2048:] = -1
    assert checks.selected_attention("sm_90", *operands, indices).kernels == ["attention_lists"]


@pytest.mark.parametrize("element", ["bf16", "f32"])
def test_keys_that_no_list_names_may_hold_anything(target, element):
    q, k, v, indices = make(5, element, n=150)
    k[:, :, ::2] = v[:, :, ::2] = np.nan
    checks.selected_attention(target, q, k, v, indices | 1)


@pytest.mark.parametrize("element", ["bf16", "f32"])
def test_faults(target, element):
    for index in (-2, 90, 2**31 - 1):
        *operands, indices = make(6, element, rows=2, n=150)
        indices[1, 0, 1, 149] = index
        fault = f"indices holds {index} at position 599"
        checks.selected_attention(target, *operands, indices, fault=fault)


@pytest.mark.parametrize("element", ["bf16", "f32"])
def test_empty(target, element):
    for sizes in [{"batches": 0}, {"rows": 0}, {"n": 0}, {"keys": 0}, {"heads": (0, 0, 1)}]:
        checks.selected_attention(target, *make(7, element, **sizes))


def test_lists_for_other_heads_are_refused(target):
    message = (
        r"dimension 1 of indices to be 8 .* found 4 \(C5\); it may also be dimension 1 of k or 1"
    )
    with pytest.raises(CallError, match=message):
        checks.selected_attention(target, *make(8, "f32", heads=(8, 2, 4)))


@pytest.mark.parametrize("element", ["bf16", "f32"])
def test_padding_costs_little(element):
    """The lists keep a sixteenth of their entries. Each part with a key has a fixed cost."""
    *operands, indices = make(9, element, batches=8, heads=(8, 8, 1), n=2048, widths=(128, 128))
    full, places = np.abs(indices), np.arange(2048)
    function = compile_function(
        ops.selected_attention(*(Type.of(x, True) for x in (*operands, full))), "sm_90"
    )
    whole = function(*operands, full)
    for kept, share in [(places < 128, 1 / 4), (places % 16 == 0, 2 / 5)]:
        padded = function(*operands, np.where(kept, full, -1))
        for counter in ("warp_instructions", "global_bytes"):
            assert padded.total(counter) < whole.total(counter) * share


@pytest.mark.parametrize("dynamic", [False, True])
def test_latent_keys_are_read_once_and_never_copied(target, dynamic):
    q, k, v, indices = make(
        10, "bf16", heads=(5, 1, 1), keys=3000, n=100, widths=(576, 512), pool=True
    )
    indices = np.abs(indices)
    types = [Type.of(x, dynamic) for x in (q, k, v, indices)]
    types[1:3] = (Type(x.element, (1, *x.shape[1:])) for x in types[1:3])
    function = compile_function(ops.latent_attention(*types), target)
    outcome = function(q, k, indices, *[512] * dynamic)
    checks.assert_attends(
        outcome, lambda v: reference.selected_attention(q, k, v, indices), k[..., :512]
    )
    assert function.plan([q.shape, k.shape, indices.shape, *[512] * dynamic])[1] < v.nbytes / 10
    assert outcome.total("global_bytes") < 1.3 * indices.size * 576 * 2


def test_the_same_bits_under_any_schedule():
    inputs, found = make(11, "bf16", heads=(20, 1, 1), n=400, widths=(192, 128)), []
    simulator().set_option("SERIAL", 0)
    for seed in (1, 2):
        simulator().set_option("SEED", seed)
        found.append(checks.selected_attention("sm_90", *inputs).results)
    for first, second in zip(*found, strict=True):
        checks.assert_same(first, second)


@pytest.mark.parametrize("kept", [8, 6])
def test_a_paged_cache_may_be_sliced_before_its_pages_are_merged(target, kept):
    """If the slice takes part of each page, the merged dimension has no one stride."""
    q, _, _, indices = make(12, "f32", keys=5 * kept, n=9, widths=(4, 4))
    (cache,) = normal(np.random.default_rng(12), [(5, 8, 2, 2, 4)])
    whole, heads = "tensor<?x8x2x2x4xf32>", "tensor<1x2x?x4xf32>"
    part, rows = f"tensor<?x{kept}x1x2x4xf32>", "tensor<?x1x2x4xf32>"
    queries, lists = Type.of(q), Type.of(indices)
    text = f"""func.func @f(%q: {queries}, %cache: {whole}, %i: {lists}) -> {queries} {{
      %c0 = arith.constant 0 : index
      %pages = tensor.dim %cache, %c0 : {whole}
      %part = tensor.extract_slice %cache[0, 0, 1, 0, 0] [%pages, {kept}, 1, 2, 4] [1, 1, 1, 1, 1]
          : {whole} to {part}
      %rows = tensor.collapse_shape %part [[0, 1], [2], [3], [4]] : {part} into {rows}
      %count = tensor.dim %rows, %c0 : {rows}
      %empty = tensor.empty(%count) : {heads}
      %k = linalg.transpose ins(%rows : {rows}) outs(%empty : {heads}) permutation = [1, 2, 0, 3]
      %out = pluck.selected_attention %q, %k, %k, %i
          : {queries}, {heads}, {heads}, {lists} -> {queries}
      return %out : {queries}
    }}"""
    function = compile_function(text, target)
    k = cache[:, :kept, 1].reshape(1, -1, 2, 4).transpose(0, 2, 1, 3)
    wanted = reference.selected_attention(q, k, k, indices)[0]
    np.testing.assert_allclose(function(q, cache, indices).results[0], wanted, 1e-5, 1e-6)
    workspace = function.plan([q.shape, (10**5, *cache.shape[1:]), indices.shape])[1]
    assert (workspace < 10**5) == (kept == 8)

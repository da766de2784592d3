"""Blocks, and plain CSR that is dense enough for tensor cores."""

import numpy as np
import pytest

import checks
from patterns import band, from_lists, heads, pattern, to_csr
from pluck_harness.compiler import simulator
from pluck_harness.types import bits

GPU = "sm_90"


def products(outcome):
    """The mma instructions of each sweep that has any."""
    return [launch["mma_instructions"] for launch in outcome.log if launch["mma_instructions"]]


def sweeps(check):
    return 2 if check is checks.attention_grad else 1


def random_blocks(rng, leading, rows, keys, block):
    """Unsorted, with repeats, padding and empty rows."""
    entries = 3 * -(-rows // block)
    offsets = np.sort(rng.integers(0, entries + 1, (*leading, -(-rows // block) + 1)))
    return offsets, rng.integers(-1, -(-keys // block), (*leading, entries), np.int32)


def random_masks(rng, batches, rows, keys):
    return {
        "key_padding_mask": rng.random((batches, keys)) < 0.8,
        "attn_mask": (rng.random((rows, keys)) < 0.8).astype(np.float16),
    }


@pytest.mark.parametrize(
    ("block", "element", "widths", "static", "leading", "masked"),
    [
        (16, "f16", (24, 40), True, (1, 1), True),
        (32, "bf16", (64, 8), False, (2, 4), True),
        (64, "bf16", (128, 128), True, (2, 1), False),
        (128, "f16", (72, 80), False, (1, 4), False),
    ],
)
def test_blocks(target, check, block, element, widths, static, leading, masked):
    rng = np.random.default_rng(block)
    rows, keys = block + 37, 2 * block + 5
    outcome = check(
        target,
        *heads(rng, element, rows, keys, *widths, counts=(2, 4, 2)),
        *random_blocks(rng, leading, rows, keys, block),
        block=block,
        static=static,
        causal=block % 3 == 1,
        **(random_masks(rng, 2, rows, keys) if masked else {}),
    )
    if target == GPU:
        assert len(products(outcome)) == sweeps(check)
        assert check is checks.attention_grad or len(outcome.log) == 1


@pytest.mark.parametrize(
    ("element", "width", "options"),
    [
        ("f32", 8, {}),
        ("bf16", 12, {}),
        ("f16", 264, {}),
        ("bf16", 16, {"shifted": True}),
        ("f16", 16, {"scale": -0.3}),
    ],
)
def test_blocks_on_the_general_kernel(check, element, width, options):
    rng = np.random.default_rng(0)
    # The second row is long enough to be split.
    csr = from_lists([[2, 0], rng.integers(-1, 3, 30), []])
    inputs = heads(rng, element, 35, 41, width, counts=(1, 2, 1))
    outcome = check(GPU, *inputs, *csr, block=16, causal=True, static=True, **options)
    assert not products(outcome)


def test_tiles_on_sm_80(check):
    rng = np.random.default_rng(1)
    csr = to_csr(band(70, 70, 30)[None, None])
    assert products(check("sm_80", *heads(rng, "bf16", 70, 70, 128), *csr, static=True))


@pytest.mark.parametrize(
    ("offsets", "columns", "fault"),
    [
        ([0, 1, 2], [0, 2], "columns holds 2 at position 1"),
        ([0, 1, 2], [-2, 1], "columns holds -2 at position 0"),
        ([0, 1, 3], [0, 1], "offsets holds 3 at position 2"),
        ([0, 2, 1], [0, 1], "offsets holds 1 at position 2"),
    ],
)
def test_faults_in_blocks(target, check, offsets, columns, fault):
    inputs = heads(np.random.default_rng(2), "f16", 20, 20)
    check(target, *inputs, *pattern(offsets, columns), block=16, fault=fault, static=True)


def test_no_keys_for_the_blocks(target, check):
    inputs = heads(np.random.default_rng(2), "f16", 5, 0)
    check(target, *inputs, *pattern([0, 1], [0]), block=16, fault="holds 0", static=True)


def local_patterns(rng, size):
    i, j = np.indices((size, size))
    big_bird = band(size, size, 12) | (i < 2) | (j < 2) | (rng.random((size, size)) < 0.02)
    return np.stack([band(size, size, 40), i // 48 == j // 48, big_bird, (i - j) % 3 == 0])


@pytest.mark.parametrize("static", [False, True])
def test_plain_csr_reaches_tensor_cores(check, static):
    rng = np.random.default_rng(3)
    offsets, columns = to_csr(local_patterns(rng, 150)[None], np.int64)
    for head, row in np.ndindex(4, 150):
        rng.shuffle(columns[0, head, offsets[0, head, row] : offsets[0, head, row + 1]])
    inputs = heads(rng, "f16" if static else "bf16", 150, 150, 32, 16, counts=(2, 4, 2))
    masks = random_masks(rng, 2, 150, 150) if static else {}
    outcome = check(GPU, *inputs, offsets, columns, static=static, causal=static, **masks)
    assert len(products(outcome)) == sweeps(check)
    rows = sum(x["warp_instructions"] for x in outcome.log if "_rows" in x["name"])
    assert rows < outcome.total("warp_instructions") / 10


def test_each_group_of_rows_decides_for_itself(check):
    """Dense, then scattered, then dense with one repeated column, then dense with padding."""
    rng = np.random.default_rng(4)
    rows = [range(40)] * 64 + [[i] for i in range(64)] + [range(64, 104)] * 64
    rows += [[-1, *range(30), -1]] * 20
    rows[150] = [*range(64, 104), 70]
    inputs = heads(rng, "bf16", len(rows), 104, counts=(1, 2, 1))
    outcome = check(GPU, *inputs, *from_lists(rows), static=True)
    # Two groups of one tile, in two heads, with D = 16.
    assert products(outcome)[0] == 2 * 2 * 4 * (24 if check is checks.attention_grad else 16)


def test_keys_too_many_for_one_bitmap():
    rng = np.random.default_rng(5)
    keys = 70000
    named = [*range(60), *rng.choice(np.arange(100, keys - 1), 50, replace=False), keys - 1]
    rows = [rng.permutation(named)[:80] for _ in range(64)]
    # These name more pages than the set holds.
    rows += list(np.arange(2112).reshape(64, 33).repeat(8, 1) * 32 + np.tile(np.arange(8), 33))
    outcome = checks.attention(GPU, *heads(rng, "f16", 128, keys, 8), *from_lists(rows))
    assert products(outcome) == [2 * 4 * 64]


def test_groups_whose_offsets_overlap(target):
    """Both groups of rows claim the same entries, and each must still get its own answer."""
    rng = np.random.default_rng(6)
    offsets = np.concatenate([np.arange(65) * 30, np.zeros(63), np.arange(65) * 20])
    columns = np.arange(1920) % 30 + np.arange(1920) // 60
    inputs = heads(rng, "bf16", 192, 64)
    checks.attention(target, *inputs, *pattern(offsets, columns), fault="offsets holds 0")


def test_a_fault_in_a_dense_group(check):
    offsets, columns = to_csr(np.ones((1, 1, 64, 64), bool))
    columns[0, 0, 100] = 64
    inputs = heads(np.random.default_rng(7), "bf16", 64, 64)
    assert products(check(GPU, *inputs, offsets, columns, fault="holds 64 at position 100"))


@pytest.mark.parametrize("block", [None, 16])
def test_keys_without_effect_may_be_nan(check, block):
    q, k, v = heads(np.random.default_rng(8), "f16", 64, 80)
    keep = np.ones((1, 1, 64, 80), bool)
    keep[..., 16:32] = False
    mask = np.ones((1, 80), bool)
    mask[0, [3, 40, 79]] = False
    for x in (k, v):
        x[0, 0, ~(keep[0, 0, 0] & mask[0])] = np.nan
    csr = to_csr(keep[..., :: block or 1, :: block or 1])
    outcome = check(GPU, q, k, v, *csr, block=block, key_padding_mask=mask, static=True)
    assert len(products(outcome)) == sweeps(check)


@pytest.mark.parametrize(("element", "size"), [("f16", 3e4), ("bf16", 1e15)])
def test_large_scores_do_not_overflow(element, size):
    q, k, v = heads(np.random.default_rng(9), element, 16, 160, 8)
    q[..., 0] = size * (-1) ** np.arange(16)
    k[..., 0] = size * np.random.default_rng(9).permutation(np.linspace(1, 2, 160) ** 0.5) ** 2
    q[..., 1:] = 0
    csr = pattern([0, 10], range(10))
    assert products(checks.attention(GPU, q, k, v, *csr, block=16, static=True))


def test_no_bank_conflicts(check):
    for width in (64, 128):
        inputs = heads(np.random.default_rng(10), "bf16", 128, 128, width)
        outcome = check(GPU, *inputs, *pattern([0, 1, 3], [0, 0, 1]), block=64)
        assert not any(x["bank_conflicts"] for x in outcome.log if x["mma_instructions"])


def test_any_schedule_gives_the_same_bits(check):
    rng = np.random.default_rng(11)
    keep = band(200, 700, 20)
    keep[64:] = rng.random((136, 700)) < 0.01
    keep[150] = True
    inputs = [*heads(rng, "bf16", 200, 700), *to_csr(keep[None, None])]
    runs = []
    for seed in (0, 1, 2):
        simulator().set_option("SEED", seed)
        runs.append([bits(x).tolist() for x in check(GPU, *inputs).results])
    assert runs[0] == runs[1] == runs[2]


def test_wide_heads_on_sm_80(check):
    rng = np.random.default_rng(12)
    inputs = heads(rng, "bf16", 140, 200, 256, counts=(1, 2, 1))
    csr = random_blocks(rng, (1, 1), 140, 200, 128)
    # The sums of dk and of dv take a sweep each.
    outcome = check("sm_80", *inputs, *csr, block=128, causal=True, static=True)
    assert len(products(outcome)) == 2 * sweeps(check) - 1


@pytest.mark.parametrize("chip", ["sm_80", "sm_90a"])
def test_long_rows_of_blocks_are_cut(check, chip):
    """The first row and the last column of blocks are full."""
    keep = band(20, 20, 1)
    keep[0] = keep[:, -1] = True
    inputs = heads(np.random.default_rng(13), "f16", 1270, 1270, 8)
    runs = []
    for seed in (1, 2):
        simulator().set_option("SEED", seed)
        outcome = check(chip, *inputs, *to_csr(keep[None, None]), block=64, static=True)
        runs.append([bits(x).tolist() for x in outcome.results])
    assert runs[0] == runs[1]
    for x in outcome.log:
        assert x["most_instructions_in_block"] * x["blocks"] <= 2 * x["warp_instructions"]


@pytest.mark.parametrize("repeats", [False, True])
def test_a_pattern_whose_rows_all_have_tiles_is_transposed_without_a_sort(repeats):
    """Two heads' patterns merge into one. A repeated column leaves its group without tiles."""
    rng = np.random.default_rng(14)
    keep = np.stack([band(200, 230, 50), band(200, 230, 70)]) & (rng.random((2, 200, 230)) < 0.9)
    keep[:, 64:128] = False
    offsets, columns = to_csr(keep[None])
    columns[0, 1, 1] = columns[0, 1, 1 - repeats]
    inputs = heads(rng, "bf16", 200, 230, counts=(1, 2, 1))
    outcome = checks.attention_grad(GPU, *inputs, offsets, columns, static=True)
    assert any(x["shared_accesses"] for x in outcome.log if "sort" in x["name"]) == repeats


def test_a_few_long_rows_are_spread_over_the_chip():
    inputs = heads(np.random.default_rng(15), "bf16", 30, 4000, 8)
    outcome = checks.attention(GPU, *inputs, *from_lists([range(63)]), block=64, static=True)
    tiles = outcome.log[-1]
    assert tiles["most_instructions_in_block"] < tiles["warp_instructions"] / 4

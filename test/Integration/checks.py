"""Each function compiles an op for its arguments, runs it, and compares with the reference."""

import numpy as np

from pluck_harness import ops, reference
from pluck_harness.compiler import compile_function
from pluck_harness.types import DTYPES, Type, bits, element_name


def random_bits(rng, shape, element):
    """Every bit pattern, signalling NaNs too."""
    dtype = DTYPES[element]
    return rng.integers(0, 2 ** (8 * dtype.itemsize), shape, f"u{dtype.itemsize}").view(dtype)


def assert_same(found, expected):
    assert found.shape == expected.shape
    if found.dtype.kind in "iub":
        np.testing.assert_array_equal(found, expected)
    else:
        np.testing.assert_array_equal(bits(found), bits(expected))


def assert_within(found, expected, slack):
    assert found.shape == expected.shape
    wrong = ~(np.abs(found.astype(np.float64) - expected) <= slack)
    assert not wrong.any(), (np.argwhere(wrong)[:5], found[wrong][:5], expected[wrong][:5])


def types_of(dynamic, **arrays):
    return {name: Type.of(x, dynamic) for name, x in arrays.items() if x is not None}


def run(text, target, arguments, fault, shifted):
    outcome = compile_function(text, target)(
        *(x for x in arguments if x is not None), shifted=shifted
    )
    assert fault in outcome.fault if fault else not outcome.fault
    return outcome


def top_k(
    target,
    scores,
    k,
    *,
    static=False,
    index="i32",
    fault="",
    shifted=False,
    smallest=False,
    ties="first",
    order="value",
    dim=-1,
    starts=None,
    lengths=None,
):
    clauses = f"{'smallest' * smallest} ties({ties}) order({order})"
    windows = types_of(not static, starts=starts, lengths=lengths)
    text = ops.top_k(
        Type.of(scores, not static), k if static else None, clauses, index=index, dim=dim, **windows
    )
    outcome = run(text, target, [scores, None if static else k, starts, lengths], fault, shifted)
    found = outcome.results
    if order == "any":
        # Only padding has a fixed place: last.
        places = np.where(found[1] < 0, np.iinfo(found[1].dtype).max, found[1])
        assert np.all(np.diff((found[1] < 0).astype(int), axis=dim) >= 0)
        found = [np.take_along_axis(x, np.argsort(places, dim), dim) for x in found]
    expected = reference.top_k(
        scores,
        k,
        smallest=smallest,
        ties=ties,
        dim=dim,
        starts=starts,
        lengths=lengths,
        order="value" if order == "value" else "index",
    )
    assert_same(found[1], expected[1])
    assert_same(found[0], expected[0])
    return outcome


def lookup(target, table, ids, offset=None, *, static=False, fault="", shifted=False):
    literal = static and offset is not None
    text = ops.embedding_lookup(
        Type.of(table, not static),
        Type.of(ids, not static),
        f"offset({offset})" if literal else "",
        offset=offset is not None and not literal,
    )
    outcome = run(text, target, [table, ids, None if literal else offset], fault, shifted)
    assert_same(outcome.results[0], reference.embedding_lookup(table, ids, offset or 0))
    return outcome


def assert_moved(results, expected, used, tail):
    """The first and the fourth results are rows, of which `tail(any)` leaves only those `used`."""
    for i, (found, wanted) in enumerate(zip(results, expected, strict=True)):
        rows = used if tail == "any" and i % 3 == 0 else ...
        assert_same(found[rows], wanted[rows])


def re_routing(
    target,
    tokens,
    counts,
    scales=None,
    *,
    static=False,
    index="i32",
    fault="",
    shifted=False,
    idx_type="gather",
    cumulative=False,
    tail="zero",
):
    types = types_of(not static, tokens=tokens, counts=counts, scales=scales)
    text = ops.moe_re_routing(
        clauses=f"idx_type({idx_type}) {'cumulative' * cumulative} tail({tail})",
        index=index,
        **types,
    )
    outcome = run(text, target, [tokens, counts, scales], fault, shifted)
    expected = reference.moe_re_routing(
        tokens, counts, scales, idx_type=idx_type, cumulative=cumulative
    )
    assert_moved(outcome.results, expected, np.arange(len(tokens)) < (expected[1] >= 0).sum(), tail)
    return outcome


# What one rounding of the result may cost, and then the sums in f32 or f64.
ROUNDING = {"f16": 2.0**-11, "bf16": 2.0**-8, "f32": 0, "f64": 0}
SUMS = {"f16": 1e-5, "bf16": 1e-5, "f32": 1e-5, "f64": 1e-13}


def _run_attention(build, target, arrays, *, static=False, fault="", shifted=False, **clauses):
    named = ("key_padding_mask", "attn_mask", "lse_grad", "sinks")
    arrays |= {name: clauses.get(name) for name in named}
    types = types_of(not static, **arrays)
    # A pattern or a pool of keys is shared only where its size is a static 1.
    for name, axes in [("offsets", (0, 1)), ("columns", (0, 1)), ("k", (0,)), ("v", (0,))]:
        if name in arrays:
            shared = [i for i in axes if arrays[name].shape[i] == 1 != arrays["q"].shape[i]]
            sizes = (1 if i in shared else size for i, size in enumerate(types[name].shape))
            types[name] = Type(types[name].element, tuple(sizes))
    text = ops.spell(
        **{name: clauses.get(name) for name in ("causal", "scale", "block", "softcap")}
    )
    outcome = run(build(clauses=text, **types), target, arrays.values(), fault, shifted)
    return outcome, {name: value for name, value in clauses.items() if value is not None}


def assert_attends(outcome, attend, v):
    """`attend` is the reference, as a function of the values."""
    out, lse = attend(v)
    element = element_name(v.dtype)
    sums = SUMS[element]
    slack = sums + (ROUNDING[element] + sums) * np.abs(out)
    if outcome.total("mma_instructions"):
        # Tensor cores round each probability.
        slack += ROUNDING[element] * attend(np.abs(v))[0]
    assert_within(outcome.results[0], out, slack)
    np.testing.assert_allclose(outcome.results[1], lse, sums, sums, equal_nan=False)
    assert not outcome.results[0][lse == -np.inf].any()
    return outcome


def attention(target, q, k, v, offsets, columns, **options):
    arrays = {"q": q, "k": k, "v": v, "offsets": offsets, "columns": columns}
    outcome, clauses = _run_attention(ops.sparse_attention, target, arrays, **options)
    return assert_attends(
        outcome, lambda v: reference.sparse_attention(q, k, v, offsets, columns, **clauses), v
    )


def selected_attention(target, q, k, v, indices, **options):
    arrays = {"q": q, "k": k, "v": v, "indices": indices}
    outcome, clauses = _run_attention(ops.selected_attention, target, arrays, **options)
    return assert_attends(
        outcome, lambda v: reference.selected_attention(q, k, v, indices, **clauses), v
    )


def attention_grad(target, q, k, v, offsets, columns, *, lse_grad=None, **options):
    """`out` and `lse` come from the reference, and `d_out` is random."""
    clauses = {
        name: value
        for name, value in options.items()
        if value is not None and name not in ("static", "fault", "shifted")
    }
    out, lse = reference.sparse_attention(q, k, v, offsets, columns, **clauses)
    element = element_name(q.dtype)
    arrays = {"q": q, "k": k, "v": v, "offsets": offsets, "columns": columns}
    arrays["out"] = out.astype(q.dtype)
    arrays["lse"] = lse.astype(np.float64 if element == "f64" else np.float32)
    arrays["d_out"] = np.random.default_rng(0).standard_normal(out.shape).astype(q.dtype)
    operands = list(arrays.values())
    outcome, clauses = _run_attention(
        ops.sparse_attention_grad, target, arrays, lse_grad=lse_grad, **options
    )
    if (np.diff(offsets) < 0).any():
        return outcome
    wanted = reference.sparse_attention_grad(*operands, **clauses)
    sizes = reference.sparse_attention_grad(*operands, term=np.abs, **clauses)
    each_term = SUMS[element] + ROUNDING[element] * ("attention_grad_tiles" in outcome.kernels)
    for found, exact, size in zip(outcome.results, wanted, sizes, strict=True):
        slack = SUMS[element] + ROUNDING[element] * np.abs(exact) + each_term * size
        assert_within(found, exact, slack)
    assert not outcome.results[0][lse == -np.inf].any()
    assert not outcome.results[2][sizes[2] == 0].any()
    return outcome

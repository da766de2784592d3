"""Each function compiles a step of MoE, runs it, and compares with the reference."""

import math

import numpy as np

import checks
import embedding_checks
from pluck_harness import ops, reference
from pluck_harness.types import Type, element_name


def gate(target, logits, k, *, static=False, shifted=False, bias=None, weight="f32", **clauses):
    shape = (*Type.of(logits, not static).shape[:-1], k)
    text = ops.function(
        "moe_gate",
        checks.types_of(not static, logits=logits),
        ops.spell(k=k, **clauses),
        checks.types_of(not static, bias=bias),
        [Type(weight, shape), Type("i32" if static else "i64", shape)],
    )
    outcome = checks.run(text, target, [logits, bias], "", shifted)
    *tokens, count = logits.shape
    flat = reference.moe_gate(logits.reshape(math.prod(tokens), count), k, bias=bias, **clauses)
    weights, experts = (x.reshape(*tokens, k) for x in flat)
    assert outcome.results[1].tolist() == experts.tolist()
    embedding_checks.assert_summed(outcome.results[0], weights, np.abs(weights), sums=1e-5)
    return outcome


def dispatch(
    target,
    tokens,
    experts,
    count,
    scales=None,
    *,
    static=False,
    fault="",
    shifted=False,
    align=1,
    tail="zero",
    expert_map=None,
    quantize=None,
):
    clauses = {"num_experts": count, "align": align, "quantize": quantize}
    expected = reference.moe_dispatch(tokens, experts, scales, expert_map=expert_map, **clauses)
    elements = [experts.dtype if i % 3 else x.dtype for i, x in enumerate(expected)]
    text = ops.function(
        "moe_dispatch",
        checks.types_of(not static, tokens=tokens, experts=experts),
        ops.spell(**clauses, tail=tail),
        checks.types_of(not static, scales=scales, expert_map=expert_map),
        [
            Type(element_name(e), Type.of(x, not static).shape)
            for e, x in zip(elements, expected, strict=True)
        ],
    )
    outcome = checks.run(text, target, [tokens, experts, scales, expert_map], fault, shifted)
    for x in [*outcome.results[::3], *expected[::3]] if quantize else []:
        # Arithmetic may give any NaN.
        x[np.isnan(x)] = np.nan
    checks.assert_moved(
        outcome.results, expected, np.isin(np.arange(len(expected[0])), expected[1]), tail
    )
    return outcome

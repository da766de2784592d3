"""Small programs of one op each, with inputs and the references' answers."""

from dataclasses import dataclass

import numpy as np

from patterns import heads, to_csr
from pluck_harness import embedding_reference, ops, reference
from pluck_harness.sampling_reference import list_requests
from pluck_harness.types import Type


@dataclass
class Case:
    text: str
    inputs: list
    expected: list

    def check(self, results):
        for found, wanted in zip(results, self.expected, strict=True):
            np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-5)


def build(op, operands, clauses, expected, dynamic=False, **named):
    """Floats are expected as f32, and integers as i32."""
    expected = [np.asarray(x, "f4" if x.dtype.kind == "f" else "i4") for x in expected]
    text = ops.function(
        op,
        {f"x{i}": Type.of(x, dynamic) for i, x in enumerate(operands)},
        clauses,
        {name: Type.of(x, dynamic) for name, x in named.items()},
        [Type.of(x, dynamic) for x in expected],
    )
    return Case(text, [*operands, *named.values()], expected)


def cases(dynamic=False):
    rng = np.random.default_rng(0)

    def floats(*shape):
        return rng.standard_normal(shape, np.float32)

    def integers(end, *shape):
        return rng.integers(0, end, shape, np.int32)

    def case(*arguments, **named):
        return build(*arguments, dynamic, **named)

    table, ids, grad = floats(11, 7), integers(11, 5, 3), floats(5, 3, 7)
    flat, bounds, weights = ids.ravel(), np.arange(0, 16, 3, dtype=np.int32), floats(5, 3)
    scores, lengths = floats(5, 3, 13).round(), integers(14, 5, 3)
    counts = np.array([[2, 0, 3], [1, 4, 1]], np.int32)
    attention = [
        *heads(rng, "f32", 5, 6, 4, counts=(3, 6, 3)),
        *to_csr(rng.random((3, 6, 5, 6)) < 0.6),
    ]
    mask = (rng.random((3, 6)) < 0.8).astype(np.float32)
    out, lse = (
        x.astype("f4") for x in reference.sparse_attention(*attention, key_padding_mask=mask)
    )
    backward = [*attention, out, lse, floats(*out.shape)]

    pool = [attention[0], attention[1][:1], attention[2][:1]]
    lists, sinks = integers(7, 3, 3, 5, 4) - 1, floats(6)
    selected = reference.selected_attention(*pool, lists, softcap=2, sinks=sinks)

    def scatter(rows):
        total = np.zeros((11, 7))
        np.add.at(total, ids, rows)
        return total

    def adagrad(state):
        return embedding_reference.step(table, state, np.arange(11), scatter(grad), 0.5)

    sums, bag_grad = embedding_reference.bag(table, flat, bounds, "sum", None), grad[:, 0].copy()
    clauses = {"key_padding_mask": mask, "lse_grad": floats(*lse.shape)}
    uniform, counts_kept = rng.random(11, np.float32), integers(7, 11)
    requests = list_requests(table, uniform, top_k=counts_kept)
    return {
        "top_k": case(
            "top_k", [scores], "k(4)", reference.top_k(scores, 4, lengths=lengths), lengths=lengths
        ),
        "sample": case(
            "sample",
            [table, uniform],
            "",
            [np.array([x.draw() for x in requests])],
            top_k=counts_kept,
        ),
        "lookup": case("embedding_lookup", [table, ids], "", [table[ids]]),
        "lookup_grad": case("embedding_lookup_grad", [grad, ids], "rows(11)", [scatter(grad)]),
        "update": case(
            "embedding_update", [table, ids, grad], "mode(add)", [table + scatter(grad)]
        ),
        "adagrad": case(
            "embedding_adagrad", [table, table**2, ids, grad], "rate(0.5)", adagrad(table**2)
        ),
        "row_wise": case(
            "embedding_adagrad", [table, uniform, ids, grad], "rate(0.5)", adagrad(uniform)
        ),
        "bag": case("embedding_bag", [table, flat, bounds], "mode(sum)", [sums]),
        "bag_grad": case(
            "embedding_bag_grad",
            [bag_grad, flat, bounds],
            "rows(11) mode(sum)",
            [scatter(bag_grad[:, None])],
        ),
        "gate": case("moe_gate", [table], "k(2)", reference.moe_gate(table, 2)),
        "combine": case(
            "moe_combine",
            [table, ids],
            "",
            [(table[ids] * weights[..., None]).sum(1)],
            weights=weights,
        ),
        "combine_grad": case(
            "moe_combine_grad", [bag_grad, ids], "rows(11)", [scatter(bag_grad[:, None])]
        ),
        "weights_grad": case(
            "moe_combine_weights_grad",
            [bag_grad, table, ids],
            "",
            [(table[ids] * bag_grad[:, None]).sum(2)],
        ),
        "dispatch": case(
            "moe_dispatch",
            [bag_grad, ids],
            "num_experts(11)",
            reference.moe_dispatch(bag_grad, ids, num_experts=11),
        ),
        "re_routing": case(
            "moe_re_routing", [table, counts], "", reference.moe_re_routing(table, counts)
        ),
        "attention": case("sparse_attention", attention, "", [out, lse], key_padding_mask=mask),
        "selected": build(
            "selected_attention", [*pool, lists], "softcap(2.0)", selected, sinks=sinks
        ),
        "attention_grad": case(
            "sparse_attention_grad",
            backward,
            "",
            reference.sparse_attention_grad(*backward, **clauses),
            **clauses,
        ),
    }


NAMES = list(cases())

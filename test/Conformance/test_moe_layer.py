"""The gate against the routers of transformers, and a whole layer over 4 ranks."""

import pytest
import torch
from calls import call
from transformers import DeepseekV3Config, MixtralConfig
from transformers.models.deepseek_v3.modeling_deepseek_v3 import DeepseekV3TopkRouter
from transformers.models.mixtral.modeling_mixtral import MixtralTopKRouter

from pluck_harness.ops import spell

HIDDEN = 16
MATRIX = [("f32", 2)]
CHOICES = [("f32", 2), ("i64", 2)]


def route(router):
    """The logits, and each expert's weight for each token."""
    for tensor in router.state_dict().values():
        tensor.normal_(0, 0.3)
    logits, weights, experts = router(torch.randn(60, HIDDEN))
    return logits, spread(logits, weights, experts)


def spread(logits, weights, experts):
    return torch.full_like(logits, -1).scatter(1, experts, weights)


@pytest.mark.parametrize(
    ("experts", "k", "groups", "kept", "renormalize", "scale"),
    [
        (256, 8, 8, 4, True, 2.5),
        (24, 3, 3, 2, False, 1.0),
        (160, 6, 8, 3, True, 16.0),
        (384, 8, 1, 1, True, 2.827),
    ],
)
def test_deepseek_v3_router(target, experts, k, groups, kept, renormalize, scale):
    torch.manual_seed(experts)
    router = DeepseekV3TopkRouter(
        DeepseekV3Config(
            hidden_size=HIDDEN,
            num_attention_heads=1,
            num_key_value_heads=1,
            n_routed_experts=experts,
            num_experts_per_tok=k,
            n_group=groups,
            topk_group=kept,
            norm_topk_prob=renormalize,
            routed_scaling_factor=scale,
        )
    )
    logits, wanted = route(router)
    clauses = spell(
        k=k, score="sigmoid", groups=groups, keep_groups=kept, renormalize=renormalize, scale=scale
    )
    found = call(
        target, "moe_gate", [logits], clauses, CHOICES, bias=router.e_score_correction_bias
    )
    torch.testing.assert_close(spread(logits, *found), wanted)


@pytest.mark.parametrize(("experts", "k"), [(8, 2), (5, 1), (60, 4)])
def test_mixtral_router(target, experts, k):
    torch.manual_seed(experts)
    config = MixtralConfig(hidden_size=HIDDEN, num_local_experts=experts, num_experts_per_tok=k)
    logits, wanted = route(MixtralTopKRouter(config))
    found = call(target, "moe_gate", [logits], f"k({k}) renormalize", CHOICES)
    torch.testing.assert_close(spread(logits, *found), wanted)


def exchange(rows, sizes):
    """An all-to-all: rank r sends `sizes[r][s]` of its rows to rank s."""
    parts = [x[: sum(n)].split(n) for x, n in zip(rows, sizes.tolist(), strict=True)]
    return [torch.cat(received) for received in zip(*parts, strict=True)]


def test_layer_over_four_ranks(target):
    torch.manual_seed(0)
    ranks, local, k = 4, 3, 3
    router, matrices = (
        torch.randn(HIDDEN, ranks * local),
        torch.randn(ranks * local, HIDDEN, HIDDEN) / 4,
    )
    tokens = [torch.randn(count, HIDDEN) for count in (17, 0, 40, 5)]

    gated = [call(target, "moe_gate", [x @ router], f"k({k}) renormalize", CHOICES) for x in tokens]
    results = [("f32", 2), ("i64", 2), ("i64", 1)]
    sent = [
        call(target, "moe_dispatch", [x, experts], f"num_experts({ranks * local})", results)
        for x, (_, experts) in zip(tokens, gated, strict=True)
    ]
    counts = torch.stack([per_expert for _, _, per_expert in sent]).view(ranks, ranks, local)
    answers = []
    for rank, received in enumerate(exchange([rows for rows, _, _ in sent], counts.sum(2))):
        # As on a server, the buffer is sized for the worst case.
        padded = torch.cat([received, torch.full((200 - len(received), HIDDEN), torch.nan)])
        results = [("f32", 2), ("i64", 1), ("i64", 1)]
        clauses = "idx_type(scatter) tail(any)"
        routed, index, per_expert = call(
            target, "moe_re_routing", [padded, counts[:, rank]], clauses, results
        )
        parts = routed[: per_expert.sum()].split(per_expert.tolist())
        computed = torch.cat([(x @ matrices[rank * local + e]).tanh() for e, x in enumerate(parts)])
        answers += call(target, "embedding_lookup", [computed, index], "offset(0)", MATRIX)
    returned = exchange(answers, counts.sum(2).T)

    for x, rows, (weights, _), (_, slots, _) in zip(tokens, returned, gated, sent, strict=True):
        (found,) = call(target, "moe_combine", [rows, slots], "", MATRIX, weights=weights)
        scores = (x @ router).softmax(1)
        scores = scores * (scores >= scores.topk(k).values[:, -1:])
        every_expert = torch.einsum("th,ehg->teg", x, matrices).tanh()
        wanted = torch.einsum("te,teg->tg", scores / scores.sum(1, keepdim=True), every_expert)
        torch.testing.assert_close(found, wanted)

"""The benchmark shapes, with their floors and budgets. The bench and the GPU kit share them."""

from __future__ import annotations

from dataclasses import replace

from .signatures import Shape


def _one_launch(traffic: float, issue: float) -> dict[str, float]:
    return {"launches": 1, "traffic": traffic, "issue": issue}


ANY = "order(any)"

BAGS = {"launches": 2, "traffic": 1.1, "issue": 30}
DENSE_GRADIENT = {"launches": 8, "traffic": 1.15}
SKEWED_GRADIENT = DENSE_GRADIENT | {"balance": 2}
ON_TENSOR_CORES = {"launches": 1, "mma_share": 0.12}
ATTENTION = [
    Shape(
        "attention-random",
        "attention",
        "f32",
        (1, 16, 16, 4096, 64, 4096 * 4096 // 20),
        {"launches": 3, "traffic": 1.15, "per_entry": 20},
        "random",
    ),
    Shape(
        "attention-graph",
        "attention",
        "f32",
        (1, 8, 8, 169000, 32, 2500000),
        {"balance": 4},
        "graph",
    ),
    Shape(
        "attention-bigbird",
        "attention",
        "bf16",
        (8, 12, 12, 4096, 64, 640),
        ON_TENSOR_CORES,
        "BigBird",
        simulated=(1, 12, 12, 4096, 64, 640),
    ),
    Shape(
        "attention-window",
        "attention",
        "bf16",
        (1, 32, 8, 32768, 128, 512 * 64),
        ON_TENSOR_CORES,
        "window",
        simulated=(1, 4, 1, 5120, 128, 80 * 64),
    ),
    Shape(
        "attention-longformer",
        "attention",
        "bf16",
        (8, 12, 12, 4096, 64, 4096 * 513),
        {"per_entry": 0.8},
        "band",
        simulated=(2, 12, 12, 4096, 64, 4096 * 513),
    ),
]
SIMULATED_STEPS = [
    (1, 1, 1, 4096, 64, 4096 * 4096 // 20),
    (1, 8, 8, 21125, 32, 312500),
    (1, 2, 2, 4096, 64, 640),
    (1, 4, 1, 2048, 128, 32 * 16),
    (1, 4, 4, 2048, 64, 2048 * 513),
]
SHAPES = [
    Shape("sampling", "top_k", "f32", (256, 128256, 50), _one_launch(1.15, 80)),
    Shape("one-user", "top_k", "f32", (1, 128256, 50), {"launches": 1, "blocks": 8}),
    Shape(
        "one-user-sm80", "top_k", "f32", (1, 128256, 50), {"launches": 2, "blocks": 8}, "", "sm_80"
    ),
    Shape("indexer", "top_k", "f32", (1024, 131072, 2048), _one_launch(1.2, 120), ANY),
    Shape(
        "indexer-decode", "top_k", "f32", (64, 131072, 2048), {"blocks": 128, "traffic": 1.3}, ANY
    ),
    Shape("indexer-bf16", "top_k", "bf16", (1024, 32768, 512), _one_launch(1.25, 200), ANY),
    Shape("router", "top_k", "f32", (16384, 256, 8), _one_launch(1.1, 300)),
    Shape("retrieval", "top_k", "f32", (1, 2**26, 1000), {"launches": 3, "traffic": 1.2}),
    Shape("lookup-llama", "lookup", "bf16", (128256, 4096, 32768), _one_launch(1.05, 15)),
    Shape("lookup-gpt2", "lookup", "f32", (50257, 768, 65536), _one_launch(1.05, 15)),
    Shape("lookup-narrow", "lookup", "f32", (10**6, 32, 2**20), _one_launch(1.15, 40)),
    *(
        Shape(
            name,
            "bag",
            "f32",
            (10**7, 128, 8192, 100),
            BAGS | more,
            variant,
            simulated=(10**6, 128, 8192, 100),
        )
        for name, variant, more in [("bags", "", {}), ("bags-skewed", "skewed", {"balance": 2})]
    ),
    Shape("grad-llama", "lookup_grad", "bf16", (128256, 4096, 32768), DENSE_GRADIENT),
    Shape("grad-gpt2", "lookup_grad", "f32", (50257, 768, 65536), DENSE_GRADIENT),
    Shape("grad-llama-zipf", "lookup_grad", "bf16", (128256, 4096, 32768), SKEWED_GRADIENT, "Zipf"),
    Shape("grad-gpt2-zipf", "lookup_grad", "f32", (50257, 768, 65536), SKEWED_GRADIENT, "Zipf"),
    Shape("grad-llama-3", "lookup_grad", "bf16", (128256, 4096, 32768), SKEWED_GRADIENT, "3 ids"),
    Shape("grad-gpt2-3", "lookup_grad", "f32", (50257, 768, 65536), SKEWED_GRADIENT, "3 ids"),
    Shape("sgd-step", "sgd_step", "f32", (10**6, 64, 65536)),
    Shape("gate", "gate", "f32", (8192, 256, 8, 8, 4), {"launches": 1, "per_token": 450}),
    Shape("dispatch", "dispatch", "bf16", (4096, 7168, 8, 256), {"launches": 3, "traffic": 1.05}),
    Shape("dispatch-decode", "dispatch", "bf16", (128, 7168, 8, 256), {"launches": 1}),
    Shape("combine", "combine", "bf16", (4096, 7168, 8), _one_launch(1.05, 80)),
    Shape(
        "re-route-wide", "re_routing", "bf16", (8192, 7168, 256, 256), {"balance": 2}, "one expert"
    ),
    Shape("re-route", "re_routing", "bf16", (32768, 7168, 8, 32), _one_launch(1.05, 20)),
    Shape("re-route-i8", "re_routing", "i8", (32768, 7168, 8, 32), _one_launch(1.05, 20), "scales"),
    Shape(
        "re-route-decode",
        "re_routing",
        "bf16",
        (1024, 7168, 64, 4),
        {"launches": 1, "blocks": 132, "traffic": 1.15},
    ),
    *ATTENTION,
    *(
        replace(
            shape,
            name=f"{shape.name}-step",
            op="attention_step",
            budget={"gradient": 4},
            simulated=sizes,
        )
        for shape, sizes in zip(ATTENTION, SIMULATED_STEPS, strict=True)
    ),
]

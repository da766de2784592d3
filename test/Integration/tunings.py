"""Each family's ops on random sizes, under a random tuning, against the references."""

import functools
import json
import subprocess

import numpy as np

import checks
import embedding_checks
import moe_checks
from patterns import band, heads, normal, to_csr
from pluck_harness import compiler
from pluck_harness.data import SCORES, make_logits, make_scores
from sample_checks import draw_clauses, sample
from test_foreign_ops import check_scan
from workloads.elements import NEIGHBOURS
from workloads.shape import Shape

# Any this many consecutive rounds from a multiple of it use every value of every tunable, except
# the counts of multiprocessors.
ROUNDS = 5
CHIPS = ["sm_90", "sm_100", "sm_80", "sm_90", "sm_120", "sm_86", "sm_89"]


@functools.cache
def list_tunables():
    return json.loads(subprocess.check_output([compiler.tool("pluck-compile"), "--list-tunables"]))


def draw(family, number):
    rng = np.random.default_rng(number // ROUNDS)
    return {
        key: int(rng.permutation(tunable["values"])[number % len(tunable["values"])])
        for key, tunable in list_tunables().items()
        if key.startswith(f"{family}.")
    }


def size(rng, low, high):
    """Small ones are as likely as large ones."""
    return int(np.exp(rng.uniform(np.log(low), np.log(high + 1))))


def top_k(rng, target):
    element = rng.choice(["f32", "bf16", "f64"])
    for rows, length, k in [
        (size(rng, 1, 70), size(rng, 1, 32), 8),
        (size(rng, 1, 20), size(rng, 33, 1024), size(rng, 1, 32)),
        (size(rng, 1, 3), size(rng, 1025, 40000), 1),
        (size(rng, 1, 4), size(rng, 300, 9000), size(rng, 33, 4096)),
        (size(rng, 1, 2), size(rng, 9000, 150000), size(rng, 2, 2048)),
        (size(rng, 90, 250), size(rng, 1025, 2500), size(rng, 1, 60)),
        (1, size(rng, 5000, 30000), size(rng, 4097, 5000)),
    ]:
        scores = make_scores(rng.choice([*SCORES]), (rows, length), element, rows)
        checks.top_k(target, scores, min(k, length), shifted=bool(rows % 2))
    logits = make_logits("normal", (4, size(rng, 2000, 40000)), element)
    sample(target, logits, rng.random(4), **draw_clauses(rng, *logits.shape))


def embedding(rng, target):
    element = rng.choice(["f32", "f16"])
    for count, width in [
        (size(rng, 1, 99), size(rng, 200, 5000)),
        (size(rng, 900, 18000), size(rng, 1, 24)),
    ]:
        rows = size(rng, 2, 3000 if width < 200 else 60)
        table, values = normal(rng, [(rows, width), (count, width)], element)
        ids = (rng.zipf(1.3, count) % rows).astype(np.int32)
        offsets = np.sort([0, *rng.integers(0, count, size(rng, 1, 50)), count]).astype(np.int32)
        checks.lookup(target, table, ids)
        embedding_checks.bag(target, table, ids, offsets)
        embedding_checks.table_grad(target, values, ids, rows)
        embedding_checks.update(target, table, ids, values, "set")


def moe(rng, target):
    for tokens, width in [
        (size(rng, 1, 60), size(rng, 200, 3000)),
        (size(rng, 100, 2000), size(rng, 1, 24)),
    ]:
        rows, weights, logits = normal(
            rng, [(tokens, width), (tokens, 3), (min(tokens, 50), size(rng, 4, 300))]
        )
        moe_checks.gate(target, logits, 3)
        moe_checks.dispatch(target, rows, rng.integers(-1, 40, (tokens, 3)), 40)
        moe_checks.dispatch(target, rows, rng.integers(-1, 40, (tokens, 3)), 40, quantize=64)
        embedding_checks.combine(target, rows, rng.integers(-1, tokens, (tokens, 3)), weights)
        sizes = size(rng, 1, 60), size(rng, 4, 60)
        counts = rng.multinomial(tokens, rng.dirichlet(np.ones(np.prod(sizes)))).reshape(sizes)
        checks.re_routing(target, rows, counts)


def attention(rng, target):
    rows, keys = size(rng, 65, 150), size(rng, 130, 300)
    scattered = rng.random((rows, keys)) < rng.choice([0.02, 0.2])
    scattered[rng.integers(rows)] = True
    operands = heads(rng, "f32", rows, keys, 4 * size(rng, 1, 12))
    checks.attention(target, *operands, *to_csr(scattered[None, None]))
    checks.attention_grad(target, *operands, *to_csr(scattered[None, None]), static=True)
    operands = heads(rng, "bf16", rows, keys, 32, counts=(1, 6, 3))
    checks.attention(
        target, *operands, *to_csr(band(rows, keys, size(rng, 2, 70))[None, None]), static=True
    )
    blocks = to_csr(rng.random((1, 1, -(-rows // 64), -(-keys // 64))) < 0.8)
    checks.attention_grad(target, *operands, *blocks, block=64, static=True)
    operands = heads(rng, "f16", 1, keys, 8 * size(rng, 1, 40), counts=(2, size(rng, 1, 40), 1))
    lists = rng.integers(-1, keys, (2, 1, 1, size(rng, 30, 600)))
    checks.selected_attention(target, *operands, lists, static=True)


def elements(rng, target):
    element = rng.choice(["f32", "f16"])
    for sizes in [
        (size(rng, 1, 99), size(rng, 8, 400), size(rng, 1, 99)),
        (2, size(rng, 1000, 20000), 3),
    ]:
        shape = Shape("", NEIGHBOURS, element, sizes, is_dynamic=True)
        x, w = shape.make_inputs()
        product, softmax, _ = compiler.compile_function(shape.signature.program, target)(
            x, w
        ).results
        x, w = x.astype("f8"), w.astype("f8")
        embedding_checks.assert_summed(product, x @ w, np.abs(x) @ np.abs(w))
        exact = np.exp(x) / np.exp(x).sum(1, keepdims=True)
        embedding_checks.assert_summed(softmax, exact, exact, 1e-5 if element == "f32" else 1e-2)
    for length in (size(rng, 2, 64), size(rng, 65, 30000)):
        check_scan(target, "tm_tensor", "sum", (2, length), 1)


FAMILIES = {family.__name__: family for family in (top_k, embedding, moe, attention, elements)}


def check_round(monkeypatch, family, number):
    flags = tuple(f"--tune={key}={value}" for key, value in draw(family, number).items())
    print(*flags)
    monkeypatch.setattr(compiler, "EXTRA_FLAGS", flags)
    for option, value in {"SANITIZE": 1, "SERIAL": 1, "SEED": number}.items():
        compiler.simulator().set_option(option, value)
    FAMILIES[family](np.random.default_rng(number), CHIPS[number % len(CHIPS)])

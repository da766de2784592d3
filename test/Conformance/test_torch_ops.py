"""pluck.torch: opcheck, gradients, and torch.compile."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch.nn import functional

import pluck
import pluck.torch
from pluck import compat
from pluck_harness.compiler import BUILD

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True)
def cache(monkeypatch):
    monkeypatch.setenv("PLUCK_CACHE_DIR", str(BUILD / "python-cache"))


def arguments():
    torch.manual_seed(0)

    def x(*shape, grad=True):
        return torch.randn(shape, dtype=torch.float64, requires_grad=grad)

    def plain(*shape):
        return x(*shape, grad=False)

    ids, flat, bounds = (
        torch.tensor([[1, 4], [4, 0], [2, 2]]),
        torch.tensor([1, 4, 4, 0]),
        torch.tensor([0, 3, 3, 4]),
    )
    pattern = torch.tensor([0, 2, 2, 5]), torch.tensor([0, 3, 1, 2, 3])
    heads = [(2, 2, 3, 4), (2, 1, 4, 4), (2, 1, 4, 3)]
    qkv = [plain(*shape) for shape in heads]
    out, lse = pluck.sparse_attention(*qkv, *pattern, return_lse=True)
    counts, windows = (
        torch.tensor([[1, 2], [1, 0]]),
        (torch.tensor([1, 0, 4]), torch.tensor([4, 1, 2])),
    )
    return [
        ("top_k", x(6, 3), 2, 0, False),
        ("top_k", x(3, 6), 2, -1, True, True, "last", None, *windows),
        ("embedding_lookup", x(5, 3), ids, 1),
        ("embedding_bag", x(5, 3), flat, bounds, "sum", x(4)),
        ("embedding_bag", x(5, 3), flat, bounds, "max"),
        ("sparse_attention", *(x(*shape) for shape in heads), *pattern, None, None, True, 0.7),
        ("moe_gate", x(3, 6), 2, "softmax", None, None, None, True, 2.5),
        ("moe_gate", x(3, 6), 2, "sigmoid", plain(6)),
        ("moe_dispatch", x(3, 2), ids, 5, plain(3), 2),
        ("moe_combine", x(5, 3), ids, x(3, 2)),
        ("moe_re_routing", x(5, 3), counts),
        ("moe_re_routing", x(5, 3), counts, plain(5), "scatter"),
        ("embedding_lookup_grad", plain(3, 2, 3), ids, 5),
        ("embedding_lookup_sparse_grad", plain(3, 2, 3), ids, 5),
        ("embedding_bag_grad", plain(3, 3), flat, bounds, 5),
        ("embedding_bag_sparse_grad", plain(3, 3), flat, bounds, 5),
        ("embedding_bag_weights_grad", plain(3, 3), plain(5, 3), flat, bounds),
        ("embedding_renorm", plain(5, 3), ids, 0.5),
        ("embedding_renorm_", plain(5, 3), ids, 0.5),
        ("embedding_update", plain(5, 3), ids, plain(3, 2, 3)),
        ("embedding_update_", plain(5, 3), ids, plain(3, 2, 3), "add", 0.5),
        ("sparse_attention_grad", *qkv, *pattern, out, lse, plain(*out.shape)),
        ("moe_combine_grad", plain(3, 3), ids, 5),
        ("moe_combine_weights_grad", plain(3, 3), plain(5, 3), ids),
    ]


@pytest.mark.parametrize("number", range(24))
def test_opcheck(number):
    name, *values = arguments()[number]
    assert set(torch.library.opcheck(getattr(torch.ops.pluck, name).default, values).values()) == {
        "SUCCESS"
    }


@pytest.mark.parametrize("number", range(12))
def test_gradients_against_differences(number):
    """Through `pluck` itself, which passes such tensors on. The gate computes in float32."""
    name, *values = arguments()[number]

    def first(*inputs):
        results = getattr(pluck, name)(*inputs)
        return (results if torch.is_tensor(results) else results[0]).double().nan_to_num(neginf=0)

    assert torch.autograd.gradcheck(
        first, values, **{"eps": 1e-3, "atol": 1e-3} if name == "moe_gate" else {}
    )


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_compile_has_no_graph_break(backend):
    offsets, columns = torch.tensor([0, 1, 3, 6]), torch.tensor([0, 0, 1, 0, 1, 2])

    def ours(table, ids):
        rows = compat.embedding(ids, table, padding_idx=-1)[:, None]
        return pluck.torch.top_k(
            pluck.torch.sparse_attention(rows, rows, rows, offsets, columns), 2
        )[0]

    def theirs(table, ids):
        rows = functional.embedding(ids, table, padding_idx=-1)[:, None]
        return functional.scaled_dot_product_attention(rows, rows, rows, is_causal=True).topk(2)[0]

    torch.manual_seed(0)
    table = torch.randn(7, 8, requires_grad=True)
    compiled = torch.compile(ours, fullgraph=True, dynamic=True, backend=backend)
    for batch in (2, 5):
        ids = torch.randint(7, (batch, 3))
        found, wanted = compiled(table, ids), theirs(table, ids)
        torch.testing.assert_close(found, wanted)
        torch.testing.assert_close(*(torch.autograd.grad(y.sum(), table) for y in (found, wanted)))


@pytest.mark.parametrize(
    "options",
    [
        {"max_norm": 1.0, "norm_type": 1},
        {"padding_idx": -3, "scale_grad_by_freq": True},
        {"sparse": True},
    ],
)
def test_embedding_drop_in(options):
    outcomes, ids = [], torch.tensor([[1, 4, 2], [4, 0, 4]])
    for embed in (compat.embedding, functional.embedding):
        torch.manual_seed(0)
        weight = torch.nn.Parameter(torch.randn(5, 3))
        rows = embed(ids, weight, **options)
        rows.square().sum().backward()
        outcomes.append((rows, weight, weight.grad.to_dense(), weight.grad.is_sparse))
    torch.testing.assert_close(*outcomes)


def test_plain_functions_trace_in_a_fresh_process():
    script = """import torch, pluck
def step(table, ids):
    pluck.embedding_update_(table, ids, torch.ones(1, 3), mode="add", scale=5.0)
    return pluck.top_k(table, 1, dim=0)[1]
print(torch.compile(step, fullgraph=True, backend="aot_eager")(torch.eye(3), torch.tensor([2])))"""
    variables = os.environ | {"PYTHONPATH": str(BUILD / "python")}
    assert "[[2, 2, 2]]" in subprocess.check_output(
        [sys.executable, "-c", script], env=variables, text=True
    )


def test_jax_gets_its_own_arrays():
    import jax

    x = jax.numpy.asarray(np.random.default_rng(0).permutation(60).reshape(3, 20), "bfloat16")
    for found, wanted in zip(
        pluck.top_k(x, 4, index_dtype="int32"), jax.lax.top_k(x, 4), strict=True
    ):
        assert isinstance(found, jax.Array)
        np.testing.assert_array_equal(found, wanted, strict=True)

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

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.usefixtures("shared_cache")]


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
        ("moe_gate", x(2, 3, 6), 2, "sqrt_softplus", None, None, None, False, 1.5),
        ("moe_dispatch", x(3, 2), ids, 5, x(3), 2),
        ("moe_dispatch", x(3, 2), ids, 2, None, 1, torch.tensor([-1, 1, 0, 0, -1])),
        ("moe_combine", x(5, 3), ids, x(3, 2)),
        ("moe_re_routing", x(5, 3), counts),
        ("moe_re_routing", x(5, 3), counts, x(5), "scatter"),
        ("embedding_lookup_grad", x(3, 2, 3), ids, 5, 1, 2, True),
        ("embedding_lookup_sparse_grad", x(3, 2, 3), ids, 5),
        ("embedding_bag_grad", x(3, 3), flat, bounds, 5, "mean", None, None, None, 1, True),
        ("embedding_bag_grad", x(3, 3), flat, bounds, 5, "max", None, plain(5, 3), None, 1),
        ("embedding_bag_sparse_grad", x(3, 3), flat, bounds, 5, "sum", x(4)),
        ("embedding_bag_weights_grad", x(3, 3), x(5, 3), flat, bounds),
        ("embedding_renorm", x(5, 3), ids, 1.0),
        ("embedding_renorm", x(5, 3), ids, 1.0, torch.inf),
        ("embedding_update", x(5, 3), ids - 1, x(3, 2, 3), "add", 0.5),
        ("embedding_update", x(5, 3), ids, x(3, 2, 3), "set", None, 1),
        ("moe_combine_grad", x(3, 3), ids, 5, x(3, 2)),
        ("moe_combine_weights_grad", x(3, 3), x(5, 3), ids),
        ("embedding_renorm_", plain(5, 3), ids, 1.0),
        ("embedding_update_", plain(5, 3), ids, plain(3, 2, 3), "add", 0.5),
        ("sparse_attention_grad", *qkv, *pattern, out, lse, plain(*out.shape)),
        ("ragged_top_k", x(3, 6), *windows, ids[:, 0], 2, "first", "index"),
        ("paged_top_k", x(3, 6), *windows, ids, None, None, 2, "first", "index", 4, True),
        ("selected_attention", qkv[0], qkv[1][:1], qkv[2][:1], ids.T.reshape(2, 1, 3, 1) % 4, 0.5),
        ("sample", plain(3, 6), torch.rand(3), None, ids[:, 0]),
        ("embedding_adagrad", plain(5, 3), torch.rand(5, 3), ids, plain(3, 2, 3), 0.5),
        ("embedding_adagrad_", plain(5, 3), torch.rand(5), ids, plain(3, 2, 3), 0.5),
    ]


@pytest.mark.parametrize("number", range(35))
def test_opcheck(number):
    name, *values = arguments()[number]
    if name.endswith("sparse_grad"):
        # To differentiate, opcheck would add the other results to the first, which has integers.
        values = [x.detach() if torch.is_tensor(x) else x for x in values]
    assert set(torch.library.opcheck(getattr(torch.ops.pluck, name).default, values).values()) == {
        "SUCCESS"
    }


@pytest.mark.parametrize("number", range(26))
def test_gradients_against_differences(number):
    """Of every float result, through `pluck` itself. The gate computes in float32."""
    name, *values = arguments()[number]

    def floats(*inputs):
        results = getattr(pluck, name)(*inputs)
        results = [results] if torch.is_tensor(results) else results
        return tuple(x.double().nan_to_num(neginf=0) for x in results if x.is_floating_point())

    loose = {"eps": 1e-3, "atol": 1e-3} if name == "moe_gate" else {}
    has_more = name != "sparse_attention"
    assert torch.autograd.gradcheck(floats, values, check_forward_ad=has_more, **loose)
    if has_more:
        assert torch.autograd.gradgradcheck(
            floats, values, check_fwd_over_rev=True, fast_mode=True, **loose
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


def test_jax_arrays_are_never_written_or_traced():
    import jax

    table, ids = jax.numpy.ones((4, 3)), jax.numpy.array([1])
    for update in (
        lambda: pluck.embedding_update_(table, ids, table[:1]),
        lambda: compat.embedding(ids, table, max_norm=0.5),
    ):
        with pytest.raises(pluck.ArgumentError, match="immutable"):
            update()
    assert (table == 1).all()
    for transform in (jax.jit, jax.grad):
        with pytest.raises(TypeError, match=r"[Tt]racer"):
            transform(lambda t: pluck.embedding_lookup(t, ids).sum())(table)


def test_a_quantizing_dispatch_is_pytorchs_and_has_no_derivative():
    tokens, experts = torch.randn(3, 32, requires_grad=True), torch.tensor([[0], [1], [2]])
    rows, _, _, scales = pluck.moe_dispatch(tokens, experts, 3, quantize=32)
    torch.testing.assert_close(scales, tokens.abs().amax(1, True) / 448, rtol=0, atol=0)
    assert torch.equal(rows.float(), (tokens / scales).to(torch.float8_e4m3fn).float())
    with pytest.raises(NotImplementedError, match="no derivative with quantize"):
        rows.float().sum().backward()


def test_the_gradient_of_sqrt_softplus_on_far_logits():
    logits = torch.tensor([[[-150, -151, -torch.inf], [-30, 0, 60]]], requires_grad=True)
    exact = logits.detach().double().clamp(min=-700).requires_grad_()
    scores = functional.softplus(exact, threshold=99).sqrt().topk(2).values
    wanted = scores / scores.sum(2, True)
    found = torch.vmap(lambda x: pluck.moe_gate(x, 2, "sqrt_softplus", renormalize=True)[0])(logits)
    grads = [
        torch.autograd.grad(y[..., 0].sum(), x)[0] for x, y in [(logits, found), (exact, wanted)]
    ]
    torch.testing.assert_close(grads[0], grads[1].float())

"""Exports from PyTorch through torch-mlir, and from JAX, then raises, compiles and runs."""

import numpy as np
import pytest
import torch

from pluck_harness.compiler import compile_function, transform
from pluck_harness.types import bits


def run(module, target, *inputs):
    generic = module.operation.get_asm(print_generic_op_form=True)
    raised = transform(generic, "--allow-unregistered-dialect", "--raise-to-pluck")
    assert "pluck.embedding_lookup" in raised
    assert "pluck.top_k" in raised
    outcome = compile_function(raised, target, "main")(*inputs)
    assert not outcome.fault
    return outcome.results


class Recommender(torch.nn.Module):
    def __init__(self, **clauses):
        super().__init__()
        self.ratings, self.clauses = torch.nn.Embedding(40, 300), clauses

    def forward(self, users):
        return torch.topk(self.ratings(users), 5, **self.clauses)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("level", ["raw", "torch", "linalg-on-tensors"])
@pytest.mark.parametrize(
    ("clauses", "dynamic"), [({}, None), ({}, 0), ({"dim": 1, "largest": False}, 1)]
)
def test_pytorch(level, clauses, dynamic, target):
    from torch_mlir import fx

    torch.manual_seed(0)
    model, users = Recommender(**clauses), torch.randperm(40)[:27].reshape(3, 9)
    shapes = (
        None
        if dynamic is None
        else {"users": {dynamic: torch.export.Dim("n", min=6 if dynamic else 2)}}
    )
    module = fx.export_and_import(model, users, output_type=level, dynamic_shapes=shapes)
    for found, wanted in zip(run(module, target, users.numpy()), model(users), strict=True):
        np.testing.assert_array_equal(found, wanted.detach().numpy(), strict=True)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("way", ["index", "clip", "fill", "export"])
def test_jax(way, target):
    import jax
    from jax.extend.mlir import ir
    from jax.interpreters.mlir import make_ir_context

    @jax.jit
    def recommend(table, users):
        takes = way in ("clip", "fill")
        return jax.lax.top_k(table.take(users, 0, mode=way) if takes else table[users], 250)

    rng = np.random.default_rng(0)
    table = rng.standard_normal((40, 300), np.float32).round()
    table[:, 3:6] = [np.nan, -np.nan, -np.inf]
    users = rng.integers(-60, 60, (3, 9), np.int32)
    if way == "export":
        text = jax.export.export(recommend)(table, users).mlir_module()
        module = ir.Module.parse(text, make_ir_context())
    else:
        module = recommend.lower(table, users).compiler_ir("stablehlo")
    for found, wanted in zip(
        run(module, target, table, users), recommend(table, users), strict=True
    ):
        np.testing.assert_array_equal(bits(found), bits(np.asarray(wanted)), strict=True)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("old", "new"), [("LE>", "LT>"), ("dense<39>", "dense<38>"), ("dense<true>", "dense<false>")]
)
def test_another_mask_stays_after_the_lookup(old, new):
    import jax

    lowered = jax.jit(lambda t, i: t.take(i, 0)).lower(np.zeros((40, 3), "f4"), np.zeros(5, "i4"))
    generic = lowered.compiler_ir("stablehlo").operation.get_asm(print_generic_op_form=True)
    flags = "--allow-unregistered-dialect", "--raise-to-pluck"
    assert "stablehlo" not in transform(generic, *flags)
    raised = transform(generic.replace(old, new), *flags)
    assert "stablehlo.select" in raised[raised.index("pluck.embedding_lookup") :]

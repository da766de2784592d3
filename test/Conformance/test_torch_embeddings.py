"""Lookups and bags against PyTorch's own and its autograd, over all of their options."""

import itertools

import pytest
import torch
from calls import call
from torch.nn import functional

from pluck_harness.ops import spell

ROWS, WIDTH = 30, 12
MATRIX = [("f32", 2)]
SPARSE = [("i64", 1), ("f32", 2), ("i64", 0)]
NORMS = [(None, 2.0), (2.5, 2.0), (7.0, 1.0), (1.2, torch.inf), (2.0, 3.0)]


def assert_close(found, wanted):
    torch.testing.assert_close(found, wanted, rtol=1e-5, atol=1e-5)


def make_table(target, ids, max_norm, norm_type):
    """PyTorch's table, which its forward op will renorm, and Pluck's after its renorm."""
    table = torch.randn(ROWS, WIDTH)
    if max_norm is None:
        return table.clone().requires_grad_(), table
    clauses = spell(max_norm=max_norm, norm_type=norm_type)
    return table.clone().requires_grad_(), *call(
        target, "embedding_renorm", [table, ids], clauses, MATRIX
    )


def assert_gradient(target, op, operands, clauses, wanted, **named):
    """Both of Pluck's forms against whichever PyTorch gave."""
    (dense,) = call(target, f"{op}_grad", operands, clauses, MATRIX, rows=ROWS, **named)
    assert_close(dense, wanted.to_dense())
    row_ids, rows, count = call(
        target, f"{op}_sparse_grad", operands, clauses, SPARSE, rows=ROWS, **named
    )
    assert_close(
        torch.zeros_like(dense).index_add(0, row_ids[:count], rows[:count]), wanted.to_dense()
    )
    if wanted.is_sparse:
        assert row_ids[:count].tolist() == wanted.coalesce().indices()[0].tolist()


@pytest.mark.parametrize("padding_idx", [None, 3])
@pytest.mark.parametrize(("by_frequency", "sparse"), [(False, False), (True, False), (False, True)])
def test_embedding(target, padding_idx, by_frequency, sparse):
    torch.manual_seed(0)
    for max_norm, norm_type in NORMS:
        ids = torch.randint(20, (6, 11))
        theirs, ours = make_table(target, ids, max_norm, norm_type)
        wanted = functional.embedding(
            ids, theirs, padding_idx, max_norm, norm_type, by_frequency, sparse
        )
        assert_close(ours, theirs)
        assert_close(*call(target, "embedding_lookup", [ours, ids], "", [("f32", 3)]), wanted)
        grad = torch.randn_like(wanted)
        wanted.backward(grad)
        clauses = spell(padding_idx=padding_idx, scale_grad_by_freq=by_frequency)
        assert_gradient(target, "embedding_lookup", [grad, ids], clauses, theirs.grad)


@pytest.mark.parametrize("padding_idx", [None, 3])
@pytest.mark.parametrize(
    ("mode", "weighted"), [("sum", False), ("sum", True), ("mean", False), ("max", False)]
)
def test_embedding_bag(target, mode, weighted, padding_idx):
    torch.manual_seed(1)
    forms = [(False, False)] + [(True, False), (False, True)] * (mode != "max")
    for (by_frequency, sparse), (max_norm, norm_type) in itertools.product(forms, NORMS[:2]):
        offsets = torch.tensor([0, 0, 1, 50, 50, 52, 70, 70])
        ids = torch.randint(20, (70,)).index_fill(0, torch.tensor([0, 51]), 3)
        weights = torch.randn(70).requires_grad_() if weighted else None
        theirs, ours = make_table(target, ids, max_norm, norm_type)
        wanted = functional.embedding_bag(
            ids,
            theirs,
            offsets,
            max_norm,
            norm_type,
            by_frequency,
            mode,
            sparse,
            weights,
            True,
            padding_idx,
        )
        clauses = spell(mode=mode, padding_idx=padding_idx)
        assert_close(
            *call(target, "embedding_bag", [ours, ids, offsets], clauses, MATRIX, weights=weights),
            wanted,
        )

        grad = torch.randn_like(wanted)
        wanted.backward(grad)
        clauses += " scale_grad_by_freq" * by_frequency
        table = ours if mode == "max" else None
        assert_gradient(
            target,
            "embedding_bag",
            [grad, ids, offsets],
            clauses,
            theirs.grad,
            weights=weights,
            table=table,
        )
        if weighted:
            operands, clauses = [grad, ours, ids, offsets], spell(padding_idx=padding_idx)
            assert_close(
                *call(target, "embedding_bag_weights_grad", operands, clauses, [("f32", 1)]),
                weights.grad,
            )

"""Autograd, `torch.func` and autocast, against the same things done with PyTorch's own ops."""

import pytest
import torch
from torch import func
from torch.autograd import forward_ad
from torch.nn import functional
from torch.testing import assert_close

import pluck
from pluck import compat

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.usefixtures("shared_cache")]

IDS, BOUNDS = torch.tensor([1, 4, 4, 0]), torch.tensor([0, 3, 3, 4])
CHOICES = torch.tensor([[1, 4], [4, 0], [2, 3]])
CAUSAL = torch.tensor([0, 1, 3, 6]), torch.tensor([0, 0, 1, 0, 1, 2])


def randn(*shape):
    return torch.randn(shape, dtype=torch.float64)


def gate(logits):
    weights = logits.softmax(1).topk(2).values
    return (2.5 * weights / weights.sum(1, keepdim=True)).float()


def dispatch(tokens):
    return tokens.repeat_interleave(2, 0)[CHOICES.flatten().argsort(stable=True)]


def mix(rows, scales):
    return torch.cat([rows, scales[:, None]], 1)


# Pluck's function, PyTorch's, and the shapes of their arguments.
PAIRS = {
    "top_k": (lambda x: pluck.top_k(x, 2, 0, False)[0], lambda x: x.topk(2, 0, False)[0], (6, 3)),
    "rank_0": (lambda x: pluck.top_k(x, 1)[0], lambda x: x.topk(1)[0], ()),
    "lookup": (lambda t: compat.embedding(CHOICES, t), lambda t: t[CHOICES], (5, 3)),
    "bag": (
        lambda t, w: pluck.embedding_bag(t, IDS, BOUNDS, "sum", w),
        lambda t, w: torch.stack([x.sum(0) for x in (t[IDS] * w[:, None]).split([3, 0, 1])]),
        (5, 3),
        (4,),
    ),
    "update": (
        lambda t, v: pluck.embedding_update(t, CHOICES, v),
        lambda t, v: t.index_add(0, CHOICES.flatten(), v.flatten(0, 1)),
        (5, 3),
        (3, 2, 3),
    ),
    "gate": (lambda x: pluck.moe_gate(x, 2, renormalize=True, scale=2.5)[0], gate, (3, 6)),
    "dispatch": (
        lambda x, s: mix(*pluck.moe_dispatch(x, CHOICES, 5, s)[::3]),
        lambda x, s: mix(dispatch(x), dispatch(s)),
        (3, 2),
        (3,),
    ),
    "combine": (
        lambda rows, w: pluck.moe_combine(rows, CHOICES, w),
        lambda rows, w: (rows[CHOICES] * w[..., None]).sum(1),
        (5, 3),
        (3, 2),
    ),
    "attention": (
        lambda *qkv: pluck.sparse_attention(*qkv, *CAUSAL),
        lambda q, k, v: (q @ k.mT / 2 + torch.ones(3, 3).tril().log()).softmax(-1) @ v,
        *[(2, 2, 3, 4)] * 3,
    ),
}


def loss_of(function):
    return lambda *x: function(*x).square().sum()


@pytest.mark.parametrize("name", PAIRS)
def test_transforms(name):
    torch.manual_seed(0)
    ours, theirs, *shapes = PAIRS[name]
    every = tuple(range(len(shapes)))
    inputs, samples = [randn(*s) for s in shapes], [randn(*s, 3) for s in shapes]
    last_only = (*[None] * (len(shapes) - 1), -1)
    transforms = [
        lambda f: func.grad(loss_of(f), every)(*inputs),
        lambda f: func.jacrev(f, every)(*inputs),
        lambda f: func.vmap(f, -1)(*samples),
        lambda f: func.vmap(f, last_only)(*inputs[:-1], samples[-1]),
        lambda f: func.vmap(func.grad(loss_of(f), every), -1)(*samples),
        lambda f: func.grad(loss_of(func.vmap(f, -1)), every)(*samples),
    ]
    beyond_attention = [
        lambda f: func.jacfwd(f, every)(*inputs),
        lambda f: func.hessian(loss_of(f), every)(*inputs),
        lambda f: func.jacrev(func.grad(loss_of(f), every), every)(*inputs),
        lambda f: func.jacfwd(func.jacfwd(loss_of(f), every), every)(*inputs),
    ]
    for transform in transforms + beyond_attention * (name != "attention"):
        assert_close(transform(ours), transform(theirs), rtol=1e-5, atol=1e-5)
    for transform in beyond_attention * (name == "attention"):
        with pytest.raises(NotImplementedError, match=r"forward-mode|has no derivative"):
            transform(ours)
    assert func.vmap(ours)(*(randn(0, *s) for s in shapes)).shape == (0, *theirs(*inputs).shape)


def test_vmap_over_integers():
    table, ids = randn(5, 3), CHOICES.T
    assert_close(func.vmap(compat.embedding, (1, None))(CHOICES, table), table[ids])

    def ours(table):
        return func.vmap(lambda i: compat.embedding(i, table, scale_grad_by_freq=True))(ids)

    def theirs(table):
        return torch.stack([functional.embedding(i, table, scale_grad_by_freq=True) for i in ids])

    assert_close(*(func.grad(loss_of(f))(table) for f in (ours, theirs)))


def test_vmap_over_windows_patterns_and_masks():
    torch.manual_seed(0)
    x, lengths = randn(3, 6), torch.tensor([[4, 2], [3, 5], [2, 6]])
    ones = torch.ones(3, dtype=torch.int64)
    found = func.vmap(
        lambda n: pluck.top_k(x, 2, -1, ties="last", starts=0 * ones, lengths=n)[0], 1
    )(lengths)
    hidden = x.masked_fill(torch.arange(6) >= lengths.T[..., None], -torch.inf)
    assert_close(found, hidden.topk(2)[0])

    q, columns = randn(4, 2, 2, 3, 4), torch.rand(4, 2, 1, 3, 3).argsort()[..., :2]
    padding = torch.ones(4, 2, 3, dtype=torch.bool).scatter(2, torch.randint(3, (4, 2, 1)), False)

    def ours(q, columns, padding):
        offsets = torch.arange(0, 7, 2).expand(2, 1, 4)
        return pluck.sparse_attention(
            q, q, q, offsets, columns.flatten(2), padding, return_lse=True
        )

    def theirs(q, columns, padding):
        kept = (columns[..., None] == torch.arange(3)).any(-2) & padding[:, None, None]
        scores = (q @ q.mT / 2).masked_fill(~kept, -torch.inf)
        return scores.softmax(-1) @ q, scores.logsumexp(-1)

    for dims in [(0, None, None), (None, None, 0), (0, 0, 0)]:
        inputs = [
            x if dim == 0 else x[0] for x, dim in zip((q, columns, padding), dims, strict=True)
        ]
        assert_close(*(func.vmap(f, dims)(*inputs) for f in (ours, theirs)))


def test_vmap_of_an_update_in_place():
    tables, values = randn(5, 2, 3), randn(3, 2, 3)
    wanted = tables.index_add(0, CHOICES.flatten(), values.view(6, 1, 3).expand(6, 2, 3))

    def update(table, values):
        pluck.embedding_update_(table, CHOICES, values)
        return table

    func.vmap(update, (1, None))(tables, values)
    assert_close(tables, wanted)
    with pytest.raises(RuntimeError, match="into one table"):
        func.vmap(update, (None, 0))(randn(5, 3), values[None])


def test_a_dual_tensor():
    with forward_ad.dual_level():
        x = forward_ad.make_dual(torch.tensor([1.0, 4, 3]), torch.tensor([10.0, 20, 30]))
        assert forward_ad.unpack_dual(pluck.top_k(x, 2)[0]).tangent.tolist() == [20, 30]


def test_autograd_follows_an_update_in_place_but_not_of_a_parameter():
    table, values = randn(5, 3).requires_grad_(), randn(3, 2, 3).requires_grad_()
    for start in (lambda: table * 2, lambda: torch.zeros_like(table)):
        ours, theirs = start(), start()
        pluck.embedding_update_(ours, CHOICES, values)
        theirs.index_add_(0, CHOICES.flatten(), values.flatten(0, 1))
        assert_close(
            *(
                torch.autograd.grad(y.square().sum(), (table, values), materialize_grads=True)
                for y in (ours, theirs)
            )
        )
    loss, wanted = table.square().sum(), table.index_add(0, CHOICES.flatten(), values.flatten(0, 1))
    pluck.embedding_update_(table, CHOICES, values)
    assert table.is_leaf
    assert_close(table, wanted)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_results_may_be_changed_in_place():
    x = torch.tensor([1.0, 4, 3], requires_grad=True)
    values, _ = pluck.top_k(x, 2)
    values *= 2
    values.sum().backward()
    assert x.grad.tolist() == [0, 2, 2]


@pytest.mark.parametrize(
    ("name", "followed", "floats"),
    [
        ("top_k", 0, []),
        ("lookup", 0, []),
        ("bag", 0, [1]),
        ("bag", 1, [0]),
        ("update", 0, []),
        ("update", 1, []),
        ("gate", 0, [0]),
        ("dispatch", 0, []),
        ("dispatch", 1, []),
        ("combine", 0, [1]),
        ("combine", 1, [0]),
    ],
)
def test_backward_saves_only_what_it_needs(name, followed, floats):
    """`floats` are the arguments that the gradient depends on. No float result is among them."""
    ours, _, *shapes = PAIRS[name]
    inputs, saved = [randn(*shape) for shape in shapes], []
    inputs[followed].requires_grad_()
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, lambda x: x):
        result = ours(*inputs)
    assert [x.data_ptr() for x in saved if x.is_floating_point()] == [
        inputs[i].data_ptr() for i in floats
    ]
    assert result.requires_grad


def test_the_gradient_of_a_gate_with_tiny_scores():
    logits = torch.tensor([[-95.0, -94, -96, -97]], requires_grad=True)
    exact = logits.double().sigmoid().topk(2).values
    found = pluck.moe_gate(logits, 2, "sigmoid", renormalize=True)[0]
    assert_close(*(torch.autograd.grad(w[0, 0], logits) for w in (found, exact / exact.sum())))


def test_scales_of_quantized_tokens_have_a_gradient():
    tokens, scales = torch.ones(3, 4, dtype=torch.int8), torch.randn(3, 2, 2, requires_grad=True)
    moved = pluck.moe_dispatch(tokens, CHOICES, 5, scales)[3]
    assert_close(
        *(torch.autograd.grad(y.square().sum(), scales) for y in (moved, dispatch(scales)))
    )


def test_autocast():
    torch.manual_seed(0)
    table, mix = torch.randn(5, 8, requires_grad=True), torch.randn(8, 8)
    outcomes = []
    for attend, bag in [
        (lambda *x: pluck.sparse_attention(*x, *CAUSAL), pluck.embedding_bag),
        (
            lambda *x: functional.scaled_dot_product_attention(*x, is_causal=True),
            lambda t, ids, bounds, mode, weights: functional.embedding_bag(
                ids, t, bounds[:-1], mode=mode, per_sample_weights=weights.float()
            ),
        ),
    ]:
        with torch.autocast("cpu", torch.bfloat16):
            rows = bag(table, IDS, BOUNDS, "sum", (table @ mix)[:4, 0] / 4)[None, None]
            out = attend(rows @ mix / 8, rows, rows)
            exact = attend(*[rows.double()] * 3)
        outcomes.append((rows, out, exact, torch.autograd.grad(out.sum(), table)))
    assert [x.dtype for x in outcomes[0][:3]] == [torch.float32, torch.bfloat16, torch.float64]
    assert_close(*outcomes, rtol=0.03, atol=0.03)


@pytest.mark.parametrize(("size", "p"), [(10, 30.0), (1e19, 2.0), (1e30, 2.0), (1e-25, 2.0)])
def test_renorms_gradient_where_powers_leave_the_range(size, p):
    x = (torch.tensor([[3.0, -4.0]]) * size).requires_grad_()
    exact = x.detach().double().requires_grad_()
    pluck.embedding_renorm(x, torch.tensor([0]), size, p)[0, 0].backward()
    (exact * size / (exact.norm(p) + 1e-7))[0, 0].backward()
    assert_close(x.grad, exact.grad.float(), rtol=1e-4, atol=1e-30)


@pytest.mark.parametrize("renormalize", [False, True])
def test_a_masked_token_gives_the_gate_no_nan(renormalize):
    x = torch.tensor([[-torch.inf] * 4, [1, 2, 3, -torch.inf]], requires_grad=True)
    pluck.moe_gate(x, 2, renormalize=renormalize)[0][:, 0].sum().backward()
    row = x[1].detach().requires_grad_()
    (row[1:3].softmax(0)[1] if renormalize else row.softmax(0)[2]).backward()
    torch.testing.assert_close(x.grad, torch.stack([torch.zeros(4), row.grad]))

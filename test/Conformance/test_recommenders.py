"""`pluck.torch.nn`, `compat.embedding_bag` and exported recommenders, against PyTorch."""

import copy
import io
import itertools
import runpy

import numpy as np
import pytest
import torch
from exports import compare
from torch import nn
from torch._dynamo.testing import CompileCounterWithBackend
from torch.nn import functional

import pluck.torch
from pluck import compat
from pluck.torch.nn import EmbeddingBagCollection
from pluck_dev.environment import ROOT

pytestmark = [
    pytest.mark.usefixtures("shared_cache"),
    pytest.mark.filterwarnings("ignore:Sparse invariant checks"),
]
SHAPES = [(50, 8), (7, 3), (300, 16)]
EXAMPLE = runpy.run_path(str(ROOT / "docs/examples/dlrm.py"))


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)
    torch.compiler.reset()


def draw(bags=9, shapes=SHAPES):
    lengths = [torch.randint(5, (bags,)) for _ in shapes]
    ids = [
        torch.randint(rows, (int(n.sum()),)) for (rows, _), n in zip(shapes, lengths, strict=True)
    ]
    return ids, [n.cumsum(0) - n for n in lengths]


def pool(weights, ids, offsets, mode="sum"):
    each = zip(ids, weights, offsets, strict=True)
    return torch.cat([functional.embedding_bag(*own, mode=mode) for own in each], 1)


def twins(tables):
    return [w.detach().clone().requires_grad_() for w in tables.weights]


BAG_FORMS = [
    {},
    {"mode": "max", "padding_idx": -2},
    {"mode": "mean", "sparse": True, "padding_idx": 1, "max_norm": 1.0, "norm_type": 1.0},
    {"mode": "sum", "sparse": True, "include_last_offset": True},
]


@pytest.mark.parametrize(("options", "rank"), list(itertools.product(BAG_FORMS, [1, 2])))
def test_embedding_bag_is_pytorchs(options, rank):
    theirs, ours = nn.EmbeddingBag(9, 4, **options), pluck.torch.nn.EmbeddingBag(9, 4, **options)
    ours.load_state_dict(theirs.state_dict())
    theirs.load_state_dict(ours.state_dict())
    ids = torch.randint(9, (12,) if rank == 1 else (4, 3))
    offsets = torch.tensor([0, 5, 5, 9, 12][: 4 + ours.include_last_offset]) if rank == 1 else None
    weights = torch.randn(ids.shape, requires_grad=True) if ours.mode == "sum" else None
    found = []
    for layer in (ours, theirs):
        out = layer(ids, offsets, weights)
        leaves = [layer.weight, *[weights] * (weights is not None)]
        gradients = torch.autograd.grad(out.square().sum(), leaves)
        assert gradients[0].is_sparse == layer.sparse
        found.append([out, layer.weight, *(x.to_dense() for x in gradients)])
    torch.testing.assert_close(*found)


def test_frequencies_divide_a_bags_gradient():
    """PyTorch's bags on the CPU miscount, so the answer is a sum of its lookup."""
    table, ids = torch.randn(5, 3, requires_grad=True), torch.randint(5, (6, 4))
    ours = compat.embedding_bag(ids, table, mode="sum", scale_grad_by_freq=True)
    theirs = functional.embedding(ids, table, scale_grad_by_freq=True).sum(1)
    torch.testing.assert_close(*(torch.autograd.grad(x.sin().sum(), table) for x in (ours, theirs)))


def test_bags_of_numpy_and_of_nested_tensors():
    table, ids, offsets = torch.randn(5, 3), torch.randint(5, (7,)), torch.tensor([0, 2, 7])
    wanted = functional.embedding_bag(ids, table, offsets[:-1])
    found = compat.embedding_bag(ids.numpy(), table.numpy(), offsets[:-1].numpy())
    np.testing.assert_allclose(found, wanted, atol=1e-6)
    nested = torch.nested.nested_tensor_from_jagged(ids, offsets)
    torch.testing.assert_close(compat.embedding_bag(nested, table), wanted)
    with pytest.raises(pluck.ArgumentError, match="ids of rank 1 and no offsets"):
        compat.embedding_bag(ids, table)


def test_the_single_modules_compile_whole():
    ids = torch.randint(9, (4, 3))
    for name in ("Embedding", "EmbeddingBag"):
        theirs, ours = (getattr(x, name)(9, 4, padding_idx=-1) for x in (nn, pluck.torch.nn))
        ours.load_state_dict(theirs.state_dict())
        for layer in (theirs, torch.compile(ours, fullgraph=True, backend="aot_eager")):
            layer(ids).square().sum().backward()
        torch.testing.assert_close(ours.weight.grad, theirs.weight.grad)


@pytest.mark.parametrize(
    ("optimizer", "mode", "backend"),
    [("sgd", "sum", "inductor"), ("sgd", "max", None), ("adagrad", "mean", "aot_eager")],
)
def test_a_collection_steps_as_pytorch_does(optimizer, mode, backend):
    tables = EmbeddingBagCollection(SHAPES, mode, optimizer)
    weights = twins(tables)
    stepper = {"sgd": torch.optim.SGD, "adagrad": torch.optim.Adagrad}[optimizer](weights)
    counter = CompileCounterWithBackend(backend)
    model = torch.compile(tables, fullgraph=True, backend=counter) if backend else tables
    ids, offsets = draw()
    ids[2], offsets[2] = ids[0], offsets[0]
    for step in range(4):
        tables.lr = stepper.param_groups[0]["lr"] = 0.1 / (1 + step)
        ids = [x.flip(0) for x in ids]
        stepper.zero_grad()
        for out in (model(ids, offsets), pool(weights, ids, offsets, mode)):
            out.sin().sum().backward()
        stepper.step()
        torch.testing.assert_close(list(tables.weights), weights)
    assert counter.frame_count == bool(backend)
    assert all(w.grad is None for w in tables.weights)


@pytest.mark.parametrize("compiles", [False, True])
def test_a_collection_without_an_optimizer_has_sparse_gradients(compiles):
    tables, (ids, offsets) = EmbeddingBagCollection(SHAPES, optimizer=None), draw()
    weights = twins(tables)
    model = torch.compile(tables, fullgraph=True, backend="aot_eager") if compiles else tables
    for out in (model(ids, offsets), pool(weights, ids, offsets)):
        out.sin().sum().backward()
    assert all(w.grad.is_sparse for w in tables.weights)
    torch.testing.assert_close(
        [w.grad.to_dense() for w in tables.weights], [w.grad for w in weights]
    )


def test_row_wise_state_is_saved_and_stays_float32():
    tables = EmbeddingBagCollection(SHAPES, optimizer="rowwise_adagrad", lr=0.5)
    tables.weights[1].requires_grad_(False)
    weights, batch = twins(tables), draw()
    for out in (tables(*batch), pool(weights, *batch)):
        out.sin().sum().backward()
    for i, w in enumerate(weights):
        state = w.grad.square().mean(1) * (i != 1)
        step = 0.5 * w.grad / (state.sqrt()[:, None] + 1e-10) if i != 1 else 0
        torch.testing.assert_close([tables.states[i], tables.weights[i]], [state, w - step])
    torch.save(tables.state_dict(), saved := io.BytesIO())
    saved.seek(0)
    other = EmbeddingBagCollection(SHAPES, optimizer="rowwise_adagrad", lr=0.5)
    other.weights[1].requires_grad_(False)
    other.load_state_dict(torch.load(saved))
    for model in (tables, other):
        model(*batch).sum().backward()
    torch.testing.assert_close(other.state_dict(), tables.state_dict(), rtol=0, atol=0)
    assert torch.equal(copy.deepcopy(tables).bfloat16().states[0], tables.states[0])


def test_a_collection_can_be_called_twice_and_without_a_step():
    tables, batches = EmbeddingBagCollection(SHAPES), [draw(), draw()]
    weights, matrices = twins(tables), [torch.randint(7, (4, 2))] * 3
    with torch.no_grad():
        torch.testing.assert_close(tables(matrices), pool(weights, matrices, [None] * 3))
    sum(tables(*x).sin().sum() + pool(weights, *x).sin().sum() for x in batches).backward()
    torch.testing.assert_close(list(tables.weights), [w - 0.1 * w.grad for w in weights])


def one_row(**options):
    tables = EmbeddingBagCollection([(2, 1)], lr=1.0, **options)
    tables.weights[0].data = torch.tensor([[1.0], [0.5]])
    return tables, [torch.tensor([[0, 1]])]


def test_equal_steps_are_not_merged_by_a_tracer():
    tables, ids = one_row()
    twice = torch.compile(lambda: tables(ids) + tables(ids), backend="aot_eager", fullgraph=True)
    twice().sum().backward()
    assert tables.weights[0].tolist() == [[-1.0], [-1.5]]


def test_a_traced_gradient_for_another_parameter_takes_no_step():
    (tables, ids), other = one_row(), torch.ones(1, requires_grad=True)
    loss = torch.compile(lambda: (tables(ids) * other).sum(), backend="aot_eager", fullgraph=True)
    assert torch.autograd.grad(loss(), other)[0].item() == 1.5
    assert tables.weights[0].tolist() == [[1.0], [0.5]]


def test_maxima_that_may_have_moved_are_refused():
    tables, ids = one_row(mode="max")
    with pytest.raises(pluck.ArgumentError, match="call the collection once for each step"):
        (tables(ids) + tables(ids)).sum().backward()


def test_a_later_optimizer_must_fit_the_states():
    tables, _ = one_row(optimizer="adagrad")
    tables.optimizer = None
    tables.optimizer = "adagrad"
    with pytest.raises(pluck.ArgumentError, match="must fit the states"):
        tables.optimizer = "sgd"


def test_a_collection_refuses_what_does_not_fit():
    tables, (ids, offsets) = EmbeddingBagCollection(SHAPES), draw()
    for call, message in [
        (lambda: EmbeddingBagCollection(SHAPES, optimizer="adam"), "optimizer to be among"),
        (lambda: EmbeddingBagCollection([]), "the rows and the width"),
        (lambda: setattr(tables, "lr", -1), "lr to be finite"),
        (lambda: tables(ids[:2], offsets), "each of 3 tables"),
        (lambda: tables(ids, [*offsets[:2], offsets[2][:3]]), "as many bags for table 2"),
    ]:
        with pytest.raises(pluck.ArgumentError, match=message):
            call()
    ids[1][0] = 7
    with pytest.raises(pluck.FaultError, match=r"table 1.*holds 7"):
        tables(ids, offsets)


@pytest.mark.parametrize("optimizer", ["sgd", "adagrad"])
def test_the_example_learns_as_pytorch_does(optimizer, tmp_path):
    ours, plain, losses = EXAMPLE["train"](optimizer, 200)
    torch.testing.assert_close(list(ours.parameters()), list(plain.parameters()), rtol=0, atol=2e-4)
    assert np.mean(losses[0][-20:]) < np.log(2) - 0.05
    EXAMPLE["plot"](losses, tmp_path / "loss.svg")
    assert (tmp_path / "loss.svg").stat().st_size > 0


class Recommender(nn.Module):
    """The forms in which models pool their tables and join the results."""

    def __init__(self, form, count):
        super().__init__()
        self.form, self.bottom = form, nn.Linear(3, 8)
        shapes = [(5 + 100 * i, 8) for i in range(count)]
        make = (
            nn.Embedding
            if form in ("stack", "sum", "masked")
            else lambda *x: nn.EmbeddingBag(*x, mode="sum")
        )
        self.tables = nn.ModuleList(make(*shape) for shape in shapes)
        if form == "pluck":
            self.tables = EmbeddingBagCollection(shapes)

    def forward(self, dense, ids, offsets):
        x = self.bottom(dense).relu()
        if self.form == "stack":
            vectors = torch.stack([x, *(t(ids[i, :6]) for i, t in enumerate(self.tables))], 1)
        elif self.form == "pluck":
            vectors = self.tables(ids.unbind(), offsets.unbind()).view(6, -1, 8)
        elif self.form == "masked":
            masks = (ids.view(-1, 6, 2, 1) > 1).float()
            pooled = [(t(ids[i].view(6, 2)) * masks[i]).sum(1) for i, t in enumerate(self.tables)]
            vectors = torch.cat([x, *pooled], 1).view(6, -1, 8)
        else:
            pooled = [
                t(ids[i].view(6, 2)).sum(1) if self.form == "sum" else t(ids[i], offsets[i])
                for i, t in enumerate(self.tables)
            ]
            vectors = torch.cat([x, *pooled], 1).view(6, -1, 8)
        return (vectors @ vectors.transpose(1, 2)).flatten(1)


@pytest.mark.parametrize("form", ["bags", "stack", "sum", "masked", "pluck"])
def test_an_exports_launches_do_not_grow_with_its_tables(form):
    launches = []
    for count in (3, 7):
        offsets = torch.randint(13, (count, 6)).sort().values * (torch.arange(6) > 0)
        model, inputs = (
            Recommender(form, count),
            (torch.randn(6, 3), torch.randint(5, (count, 12)), offsets),
        )
        log = compare(pluck.torch.export(model, *inputs), model, inputs).log
        launches.append([launch.get("name", "copy") for launch in log])
    assert len(launches[0]) == len(launches[1]), launches
    assert sum(name.startswith("embedding") for name in launches[1]) == 1 + (form != "stack")

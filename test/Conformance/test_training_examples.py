"""The manual's examples of gradients against PyTorch's autograd."""

import torch
from torch_arrays import to_numpy

from pluck_dev.environment import ROOT
from pluck_harness.compiler import compile_function


def run(target, example, function, *inputs):
    text = (ROOT / "docs/examples" / example).read_text()
    arrays = [to_numpy(x) if torch.is_tensor(x) else x for x in inputs]
    outcome = compile_function(text, target, function)(*arrays)
    assert not outcome.fault
    return [torch.from_numpy(result) for result in outcome.results]


def test_sgd(target):
    torch.manual_seed(0)
    layer = torch.nn.Embedding(50, 8, sparse=True)
    optimizer = torch.optim.SGD(layer.parameters(), lr=0.1)
    table = layer.weight.detach().clone()
    for _ in range(3):
        ids = torch.randint(20, (64,))
        optimizer.zero_grad()
        layer(ids).square().sum().backward()
        optimizer.step()
        (table,) = run(target, "sgd.mlir", "step", table, ids, 2 * table[ids], 0.1)
        torch.testing.assert_close(table, layer.weight.detach())


def take(rows, index):
    """Row -1 is zeros."""
    return torch.cat([rows, rows.new_zeros(1, rows.shape[1])])[index]


def assert_gradients(found, output, leaves, grad):
    torch.testing.assert_close(found, list(torch.autograd.grad(output, leaves, grad)))


def test_dispatch_and_combine(target):
    torch.manual_seed(1)
    tokens, rows, weights = (torch.randn(s, requires_grad=True) for s in [(9, 8), (27, 8), (9, 3)])
    slots = (torch.randperm(27) - 4).clamp(min=-1).view(9, 3).int()
    kept = slots >= 0
    copies = torch.zeros(27, 8).index_put([slots[kept]], tokens[kept.nonzero()[:, 0]])
    d_rows, d_out = torch.randn(27, 8), torch.randn(9, 8)
    found = run(target, "moe_gradients.mlir", "dispatch_grad", d_rows, slots)
    assert_gradients(found, copies, [tokens], d_rows)
    found = run(target, "moe_gradients.mlir", "combine_grad", d_out, rows, slots, weights)
    assert_gradients(found, (take(rows, slots) * weights[..., None]).sum(1), [rows, weights], d_out)


def test_re_routing(target):
    """The worked example's two indices, in a buffer with two rows to spare."""
    gather = torch.tensor([0, 1, 3, 4, 5, 6, 2, 7, -1, -1]).int()
    scatter = torch.tensor([0, 1, 6, 2, 3, 4, 5, 7, -1, -1]).int()
    tokens, d_routed = torch.randn(10, 4, requires_grad=True), torch.randn(10, 4)
    for function, index in [("re_routing_grad", gather), ("re_routing_scatter_grad", scatter)]:
        found = run(target, "moe_gradients.mlir", function, d_routed, index)
        assert_gradients(found, take(tokens, gather), [tokens], d_routed)


def test_lookup_into_a_product(target):
    """MindSpore's network, whose table is the shard from id 8 on."""
    torch.manual_seed(2)
    table, y = (torch.randn(shape, requires_grad=True) for shape in [(64, 32), (8, 32, 8)])
    ids, d_out = torch.randint(80, (8, 8)).int(), torch.randn(8, 8, 8)
    out = take(table, torch.where((ids >= 8) & (ids < 72), ids - 8, -1)) @ y
    torch.testing.assert_close(run(target, "lookup_matmul.mlir", "forward", table, ids, y), [out])
    found = run(target, "lookup_matmul.mlir", "backward", table, ids, y, d_out)
    assert_gradients(found, out, [table, y], d_out)

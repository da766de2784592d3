"""Decoding against plain PyTorch: the manual's whole step, and the functions on a cache."""

from pathlib import Path

import pytest
import torch
from torch_arrays import to_f64, to_numpy

import pluck
from pluck_harness.compiler import compile_function

EXAMPLE = Path(__file__).parents[2] / "docs/examples/decode.mlir"


@pytest.mark.parametrize("target", ["cpu", "sm_80", "sm_90"])
def test_a_whole_step(target):
    """The pages that no request has hold NaN."""
    torch.manual_seed(0)
    lengths = torch.tensor([3000, 70, 0, 2048], dtype=torch.int32)
    scores, q = torch.randn(4, 3072), torch.randn(4, 16, 1, 576).bfloat16()
    pages = torch.randperm(250)[: 4 * 48].view(4, 48).int()
    cache = torch.full((250, 64, 576), torch.nan).bfloat16()
    cache[pages] = torch.randn(4, 48, 64, 576).bfloat16()

    function = compile_function(EXAMPLE.read_text(), target, "decode")
    outcome = function(*map(to_numpy, (scores, lengths, pages, q, cache)))
    assert not outcome.fault
    if target != "cpu":
        assert outcome.kernels[1:] == ["attention_lists", "attention_lists_merge"]
    for i, length in enumerate(lengths.tolist()):
        best = scores[i, :length].topk(min(length, 2048)).indices
        keys = cache[pages[i]].flatten(0, 1)[best].double()
        wanted = (q[i].double() @ keys.T / 24).softmax(-1) @ keys[:, :512]
        torch.testing.assert_close(to_f64(outcome.results[0][i]), wanted, rtol=1e-2, atol=2e-3)


def attend_densely(q, k, v, keep, softcap, sinks):
    k, v = (x.repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, v))
    scores = softcap * (q @ k.mT * q.shape[3] ** -0.5 / softcap).tanh()
    scores = scores.masked_fill(~keep.repeat_interleave(q.shape[1] // keep.shape[1], 1), -torch.inf)
    sunk = sinks[:, None, None].expand(*q.shape[:3], 1).to(q.dtype)
    return torch.cat([scores, sunk], 3).softmax(3)[..., :-1] @ v, scores.logsumexp(3)


@pytest.fixture
def step():
    """q, a cache of [token, key or value, key head, width], sinks, and lists for each key head."""
    torch.manual_seed(0)
    q, cache = (torch.randn(s, dtype=torch.float64) for s in [(3, 4, 2, 8), (11, 2, 2, 8)])
    indices = torch.rand(3, 2, 2, 11).argsort()[..., :5]
    keep = torch.zeros(3, 2, 2, 11, dtype=torch.bool).scatter(3, indices, True)
    return q, cache, torch.randn(4), indices, keep


def split(cache):
    return cache.permute(1, 2, 0, 3)[:, None]


def test_selected_attention_has_no_gradient(step):
    q, cache, sinks, indices, keep = step
    clauses = {"softcap": 1.5, "sinks": sinks}
    found = pluck.selected_attention(
        q.requires_grad_(), *split(cache), indices, return_lse=True, **clauses
    )
    torch.testing.assert_close(found, attend_densely(q, *split(cache), keep, **clauses))
    with pytest.raises(NotImplementedError, match="selected_attention has no derivative"):
        found[0].sum().backward()


def test_the_gradients_of_a_pool_and_of_sinks(step):
    q, cache, sinks, indices, keep = step
    leaves = [x.requires_grad_() for x in (q, cache, sinks)]
    pattern = (5 * torch.arange(3)).expand(3, 2, 3), indices.flatten(2)
    clauses = {"softcap": 1.5, "sinks": sinks}
    ours = pluck.sparse_attention(q, *split(cache), *pattern, return_lse=True, **clauses)
    theirs = attend_densely(q, *split(cache), keep, **clauses)
    torch.testing.assert_close(ours, theirs)
    grads = [torch.randn_like(x) for x in theirs]
    torch.testing.assert_close(*(torch.autograd.grad(y, leaves, grads) for y in (ours, theirs)))


@pytest.mark.parametrize("batches", [1, 3])
def test_vmap_over_queries(step, batches):
    q, cache, sinks, indices, keep = step
    samples = torch.stack([q, -q])[:, :batches]
    found = torch.vmap(
        lambda x: pluck.selected_attention(x, *split(cache), indices[:batches], None, 1.5, sinks)
    )(samples)
    wanted = [attend_densely(x, *split(cache), keep[:batches], 1.5, sinks)[0] for x in samples]
    torch.testing.assert_close(found, torch.stack(wanted))


def test_compile_has_no_graph_break(step):
    """The forward pass compiles even where a gradient could be asked for."""
    q, cache, sinks, indices, keep = step

    def ours(q, cache, indices):
        return pluck.selected_attention(q, *split(cache), indices, softcap=1.5, sinks=sinks)

    compiled = torch.compile(ours, fullgraph=True, dynamic=True, backend="aot_eager")
    for batch in (3, 2, 1):
        wanted = attend_densely(q[:batch], *split(cache), keep[:batch], 1.5, sinks)[0]
        torch.testing.assert_close(
            compiled(q[:batch].requires_grad_(), cache, indices[:batch]), wanted
        )
    with pytest.raises(NotImplementedError, match="has no derivative"):
        compiled(q.requires_grad_(), cache, indices).sum().backward()


def test_sinks_of_a_model_in_bfloat16(step):
    q, cache, sinks, indices, keep = step
    found = pluck.selected_attention(q, *split(cache), indices, None, 1.5, sinks.bfloat16())
    torch.testing.assert_close(
        found, attend_densely(q, *split(cache), keep, 1.5, sinks.bfloat16())[0]
    )


def test_vmap_does_not_copy_each_requests_cache(step):
    """The caches are far too large to copy, and take no memory."""
    q, cache, _, indices, _ = step
    k = cache[:3, 0, :, None].expand(3, 2, 2**40, 8)
    found = torch.vmap(lambda x: pluck.selected_attention(x, k, k, indices))(torch.stack([q, -q]))
    torch.testing.assert_close(found, k[:, :, :2].repeat_interleave(2, 1).expand_as(found))

"""The Python package, from the copy in the kit, on CUDA tensors and a stream of their own."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch.nn import functional

from .device import Device, Tensor
from .jobs import KIT, Job, Result

Op = Callable[[Tensor], Tensor]

CASES = [
    "top_k",
    "sample",
    "embedding_lookup",
    "sparse_attention",
    "selected_attention",
    "moe_re_routing",
    "fault",
    "stream",
]


def _pairs(pluck: Any, where: Any) -> dict[str, tuple[Op, Op]]:
    """Pluck's and PyTorch's function of a matrix of 64 x 256."""
    ids = torch.randint(64, (5, 40), device=where)
    mask = torch.ones(64, 64, dtype=torch.bool, device=where).tril().triu(-9)
    pattern = functional.pad(mask.sum(1).cumsum(0), (1, 0)), mask.nonzero()[:, 1]
    counts = torch.tensor([[10, 22], [30, 2]], device=where)

    def heads(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        q = x.view(1, 64, 4, 64).transpose(1, 2) / 4
        return q, q, q

    return {
        "top_k": (lambda x: pluck.top_k(x, 9)[0], lambda x: x.topk(9)[0]),
        "embedding_lookup": (lambda x: pluck.embedding_lookup(x, ids), lambda x: x[ids]),
        "sparse_attention": (
            lambda x: pluck.sparse_attention(*heads(x), *pattern),
            lambda x: functional.scaled_dot_product_attention(*heads(x), attn_mask=mask),
        ),
        "moe_re_routing": (
            lambda x: pluck.moe_re_routing(x, counts)[0],
            lambda x: torch.cat([x[:10], x[32:62], x[10:32], x[62:]]),
        ),
    }


def _check_fault(pluck: Any, where: Any) -> None:
    try:
        pluck.embedding_lookup(torch.ones(64, 256, device=where), torch.tensor([64], device=where))
        pluck.check()
    except pluck.FaultError:
        pluck.check()
    else:
        raise AssertionError("the fault was not reported")


def _check_decoding(pluck: Any, where: Any) -> None:
    """On tensor cores, with values that are a view of the keys."""
    q, k = (torch.randn(sizes, device=where).half() for sizes in [(2, 4, 1, 72), (1, 1, 500, 72)])
    indices = torch.randint(500, (2, 1, 1, 200), device=where)
    keys = k[0, 0, indices[:, 0]].float()
    wanted = (q.float() @ keys.mT * 72**-0.5).softmax(3) @ keys[..., :64]
    found = pluck.selected_attention(q, k, k[..., :64], indices)
    torch.testing.assert_close(found.float(), wanted, rtol=2e-3, atol=2e-3)


def _check_sample(pluck: Any, where: Any) -> None:
    """With numbers that are scalars of the kernel, and uniforms that PyTorch draws."""
    logits = torch.randn(64, 3000, device=where)
    tokens = pluck.sample(logits, temperature=0.7, top_k=5)
    if (
        not (logits.topk(5)[1] == tokens[:, None]).any(1).all()
        or (tokens == logits.argmax(1)).all()
    ):
        raise AssertionError("the tokens are not drawn from the best five")


def _check_op(pluck: Any, where: Any, name: str) -> None:
    x = torch.randn(64, 256, device=where, requires_grad=True)
    outcomes = []
    for op in _pairs(pluck, where)[name]:
        y = op(x * 1)
        outcomes.append((y, torch.autograd.grad(y.square().sum(), x)))
    torch.testing.assert_close(*outcomes, rtol=1e-4, atol=1e-4)


def _check_stream(pluck: Any, device: Device, stream: int) -> None:
    """A call on any other stream would run during the capture, and miss the new input."""
    x = device.place(torch.randn(64, 256, device=device.torch))
    pluck.top_k(x, 9)
    device.synchronize()
    with device.graph(stream, relaxed=True) as captured:
        best = pluck.top_k(x, 9)[0]
    device.synchronize()
    x.normal_()
    device.call("cuGraphLaunch", captured[0], stream)
    device.synchronize()
    if not torch.equal(best, x.topk(9)[0]):
        raise AssertionError("the call was not queued on the current stream")


def _run(pluck: Any, where: Any, name: str) -> None:
    torch.manual_seed(0)
    if name == "fault":
        _check_fault(pluck, where)
    elif name == "sample":
        _check_sample(pluck, where)
    elif name == "selected_attention":
        _check_decoding(pluck, where)
    else:
        _check_op(pluck, where, name)
    pluck.check()


@functools.cache
def _open(device: Device) -> tuple[Any, int]:
    """The package, and the stream that its calls are to use."""
    sys.path.insert(0, str(KIT / "python"))
    import pluck

    stream = device.new_stream()
    if device.is_simulator:
        from .simulated import pass_for_cuda

        pass_for_cuda(device, stream)
    return pluck, stream


def check(device: Device, job: Job) -> Result:
    pluck, stream = _open(device)
    with (
        contextlib.nullcontext()
        if device.is_simulator
        else torch.cuda.stream(torch.cuda.ExternalStream(stream))
    ):
        if job.case == "stream":
            _check_stream(pluck, device, stream)
        else:
            _run(pluck, device.torch, job.case)
    return Result(job, "passed", kernels=device.take_kernels())


def deploy(folder: Path, targets: list[str]) -> None:
    """Makes every call on the CPU, and writes a package that has them for `targets`."""
    import pluck

    for name in CASES[:-1]:
        _run(pluck, "cpu", name)
    pluck.deploy(folder, targets)


if __name__ == "__main__":
    deploy(Path(sys.argv[1]), sys.argv[2:])

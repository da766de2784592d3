"""The parts that call generated C or a peer. A failure is an exception."""

from __future__ import annotations

import functools
from dataclasses import replace

import torch

from workloads.attention import count_pairs
from workloads.shape import Shape

from . import answers, peers
from .device import Call, Device, Program, Tensor
from .jobs import Job, Result

# Several times an H100's L2 cache, so that no timed call of a large shape finds its data there.
ROTATED_BYTES, MOST_COPIES = 300 * 10**6, 21


class Case:
    """A shape's tensors, which the jobs on it share."""

    def __init__(self, device: Device, shape: Shape) -> None:
        self.device, self.shape = device, shape

    @functools.cached_property
    def inputs(self) -> list[Tensor]:
        return answers.make_inputs(self.shape, self.device.torch)

    @functools.cached_property
    def wanted(self) -> list[Tensor]:
        return answers.expected(self.shape, self.inputs)

    def copy_inputs(self, shifted: bool = False) -> list[Tensor]:
        return [self.device.place(tensor, shifted) for tensor in self.inputs]

    @functools.cached_property
    def rotation(self) -> list[list[Tensor]]:
        touched = min(self.shape.signature.floor_bytes, sum(x.nbytes for x in self.inputs))
        copies = min(ROTATED_BYTES // touched + 2, 3 if self.device.is_simulator else MOST_COPIES)
        return [self.copy_inputs() for _ in range(copies)]

    def require_right(self, program: Program, shifted: bool = False) -> None:
        call, results = program.bind(self.copy_inputs(shifted), shifted)
        call()
        program.check()
        answers.require_equal(self.shape, results, self.wanted)

    def calls_of(self, program: Program) -> list[Call]:
        return [program.bind(inputs)[0] for inputs in self.rotation]


_last_case = functools.lru_cache(1)(Case)


def _case(device: Device, job: Job) -> Case:
    return _last_case(device, replace(job.shape, is_dynamic=False))


def check(device: Device, job: Job) -> Result:
    program = Program(device, job.shape, job.program)
    for shifted in [False] if job.part == "large" else [False, True]:
        _case(device, job).require_right(program, shifted)
    return Result(job, "passed", kernels=device.take_kernels())


def repeat(device: Device, job: Job) -> Result:
    """The same bits from further calls, from two streams at once, and from a graph."""
    program, case = Program(device, job.shape, job.program), _case(device, job)
    copies = [case.copy_inputs() for _ in range(4)]
    (call, first), *others = map(program.bind, copies)
    call()
    program.check()
    streams = [device.new_stream() for _ in range(2)]
    with device.graph(streams[0]) as captured:
        others[2][0](streams[0])
    for _ in range(1 if device.is_simulator else 20):
        # Work that the capture ran at once, on another stream, is lost here.
        for inputs, (_call, results) in zip(copies[1:], others, strict=True):
            for result in results:
                result.fill_(77)
            # A result in place is an input too.
            for copy, original in zip(inputs, case.inputs, strict=True):
                copy.copy_(original)
        device.synchronize()
        for (other, _results), stream in zip(others, streams, strict=False):
            other(stream)
        device.call("cuGraphLaunch", captured[0], streams[0])
        device.synchronize()
        program.check()
        for _call, results in others:
            answers.require_equal(job.shape, results, first, exact=True)
    return Result(job, "passed")


def check_and_repeat(device: Device, job: Job) -> Result:
    checked = check(device, job)
    repeat(device, job)
    return checked


def time(device: Device, job: Job) -> Result:
    shape, case = job.shape, _case(device, job)
    if job.is_peer:
        # `torch.compile` gives up on a function that it has compiled for many shapes.
        if job.subject in peers.COMPILED.get(shape.op, {}):
            torch.compiler.reset()
        calls = [peers.make(job.subject, device, shape, inputs) for inputs in case.rotation]
        return Result(job, "passed", us=device.time(calls)[0])
    program = Program(device, shape, job.program)
    (us,) = device.time(case.calls_of(program))
    program.check()
    is_attention = shape.op == "attention"
    flops = 4 * count_pairs(shape, case.inputs) * shape.sizes[4] if is_attention else None
    return Result(job, "passed", us=us, flops=flops)


def check_and_time(device: Device, job: Job) -> Result:
    if not job.is_peer:
        _case(device, job).require_right(Program(device, job.shape, job.program))
    return time(device, job)


def sweep(device: Device, job: Job) -> Result:
    tuned, baseline = (Program(device, job.shape, name) for name in (job.program, job.baseline))
    case = _case(device, job)
    case.require_right(tuned)
    us, baseline_us = device.time(case.calls_of(tuned), case.calls_of(baseline))
    return Result(job, "passed", us=us, baseline_us=baseline_us)

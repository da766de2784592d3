"""The GPU, and the generated C on it, with PyTorch's tensors."""

from __future__ import annotations

import ctypes
import math
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from pluck_harness.device import Driver
from pluck_harness.program import Function
from workloads.shape import Shape

from .jobs import unpack

Tensor = Any
Call = Callable[[], Any]

DTYPES = {
    "i8": torch.int8,
    "i32": torch.int32,
    "i64": torch.int64,
    "f8E4M3FN": torch.float8_e4m3fn,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "f64": torch.float64,
}
# A batch of calls should take this long, beside which the events at its ends are short.
BATCH_US, MOST_CALLS = 1000, 21
# No card's clock is faster.
CYCLES_IN_A_SECOND = 3e9
# In seconds. A peer that synchronizes outlasts any wait.
LONGEST_WAIT = 0.01


class Device(Driver):
    """With the simulator, PyTorch works on the CPU and the kernels read pinned host memory."""

    def __init__(self, path: str, work: Path) -> None:
        super().__init__(path)
        self.path, self._work = path, work
        self.torch = torch.device("cpu" if self.is_simulator else "cuda")
        self._events = [self.create("cuEventCreate", 0) for _ in range(2)]
        self._wait = 0.0

    def library_of(self, program: str) -> Path:
        return unpack(program, self._work)

    def synchronize(self) -> None:
        self.call("cuCtxSynchronize")

    def new_stream(self) -> int:
        """It does not wait for the default stream."""
        return self.create("cuStreamCreate", 1)

    def empty(self, shape: Any, dtype: Any, shifted: bool = False) -> Tensor:
        """Filled with junk. `shifted` starts it one element into its buffer."""
        size = (math.prod(shape) + shifted) * dtype.itemsize or 8
        if self.is_simulator:
            memory = (ctypes.c_uint8 * size).from_address(self.create("cuMemAllocHost_v2", size))
            raw = torch.frombuffer(memory, dtype=torch.uint8)
        else:
            raw = torch.full([size], 0xFB, dtype=torch.uint8, device=self.torch)
        return raw.view(dtype)[int(shifted) :][: math.prod(shape)].view(shape)

    def place(self, tensor: Tensor, shifted: bool = False) -> Tensor:
        return self.empty(tensor.shape, tensor.dtype, shifted).copy_(tensor)

    def take_kernels(self) -> str:
        """The kernels launched since the last call. Only the simulator knows."""
        log = self.take_log() if self.is_simulator else []
        return " ".join(sorted({entry["name"] for entry in log if "name" in entry}))

    def _time_batch(self, calls: list[Call]) -> float:
        """Microseconds for each call. The simulator's events give 0, so there it is the host's.

        The device waits while the host queues the calls, so that the host's time does not count.
        If the wait ends too soon, the batch is timed again behind a longer one.
        """
        for _ in range(2):
            us, queueing = self._time_behind(calls, self._wait)
            is_in_time, self._wait = queueing < self._wait, min(1.5 * queueing + 1e-4, LONGEST_WAIT)
            if is_in_time or self.is_simulator:
                break
        return us

    def _time_behind(self, calls: list[Call], wait: float) -> tuple[float, float]:
        """Also gives the seconds that the host took to queue the calls."""
        self.synchronize()
        if not self.is_simulator:
            torch.cuda._sleep(int(wait * CYCLES_IN_A_SECOND))
        start, milliseconds = time.perf_counter(), ctypes.c_float()
        self.call("cuEventRecord", self._events[0], 0)
        for call in calls:
            call()
        self.call("cuEventRecord", self._events[1], 0)
        queueing = time.perf_counter() - start
        self.synchronize()
        # cuda.h renames this call, and drivers keep the first name.
        name = "cuEventElapsedTime" + "_v2" * (not hasattr(self.library, "cuEventElapsedTime"))
        self.call(name, ctypes.byref(milliseconds), *self._events)
        seconds = time.perf_counter() - start if self.is_simulator else milliseconds.value / 1e3
        return seconds * 1e6 / len(calls), queueing

    def time(self, *rivals: list[Call]) -> list[float]:
        """The median microseconds of a call, for each list of calls that differ only in buffers.

        Every call is made once beforehand, since any of them may compile. The rivals take turns.
        """
        for calls in rivals:
            for call in calls:
                call()
        longest = max(self._time_batch(calls[:1]) for calls in rivals)
        count = min(math.ceil(BATCH_US / max(longest, 1)), MOST_CALLS)
        times = [
            [
                self._time_batch(
                    [calls[(batch * count + i + 1) % len(calls)] for i in range(count)]
                )
                for calls in rivals
            ]
            for batch in range(3 if longest > 20_000 or self.is_simulator else 9)
        ]
        return [round(statistics.median(each), 2) for each in zip(*times, strict=True)]


class Program:
    """A shape's generated C."""

    def __init__(self, device: Device, shape: Shape, name: str) -> None:
        self.device, self._scalars = device, shape.signature.scalars
        self._function = Function(device.library_of(name), device)
        self._function.load()

    def bind(
        self, inputs: list[Tensor], shifted: bool = False
    ) -> tuple[Callable[..., None], list[Tensor]]:
        """A function that queues a call with a workspace of its own, and the call's results."""
        function, device = self._function, self.device
        sizes = [*(x.shape for x in inputs), *self._scalars]
        shapes, workspace_bytes = function.plan(sizes)
        apart = {
            i: device.empty(shape, DTYPES[kind.element], shifted)
            for i, (shape, kind) in enumerate(zip(shapes, function.results, strict=True))
            if i not in function.in_place
        }
        buffers = [*inputs, *apart.values(), device.empty([workspace_bytes], torch.uint8)]
        device.synchronize()

        def call(stream: int = 0) -> None:
            addresses = [x.data_ptr() for x in buffers]
            addresses[len(inputs) : len(inputs)] = [0] * len(self._scalars)
            function.launch(sizes, addresses, workspace_bytes, stream)

        results = apart | {i: inputs[argument] for i, argument in function.in_place.items()}
        return call, [results[i] for i in sorted(results)]

    def check(self) -> None:
        if fault := self._function.check():
            raise AssertionError(fault)

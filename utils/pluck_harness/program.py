"""A generated C file, built into a library and called through its public functions."""

from __future__ import annotations

import ctypes
import os
import re
import subprocess
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .device import Device, Driver
from .types import DTYPES, Array, Type

OK, FAULT, BAD_ARGUMENT, DEVICE_ERROR = range(4)


class CallError(RuntimeError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def cuda_root() -> Path:
    return Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))


def build_library(source: Path, flags: Sequence[str] = ()) -> Path:
    """Builds generated C. The driver's symbols stay open, for whichever is loaded."""
    library = source.with_suffix(".so")
    compiler = os.environ.get("CC", "cc").split()
    strict = ["-std=c11", "-Wall", "-Wextra", "-Werror"]
    include = f"-I{cuda_root() / 'include'}"
    command = [*compiler, *strict, "-shared", "-fPIC", include, str(source), *flags]
    subprocess.run([*command, "-o", str(library)], check=True)
    return library


@dataclass
class Outcome:
    results: list[Array]
    # The report of a fault in the data, or an empty string.
    fault: str
    # The simulator's counters for each launch.
    log: list[dict[str, Any]]

    def total(self, counter: str) -> int:
        return sum(launch.get(counter, 0) for launch in self.log)

    @property
    def kernels(self) -> list[str]:
        """The kernels' names, without the numbers that keep them apart."""
        return [
            re.sub(r"_\d+$", "", launch["name"].replace("top_1", "top_one")) for launch in self.log
        ]


class Function:
    """One function of a built file. Its types are read from the header's comment."""

    def __init__(self, library: Path, device: Device, name: str = "f") -> None:
        self.device = device
        self.folder = library.parent
        self._library = ctypes.CDLL(str(library))
        self._prefix = library.stem
        self._name = f"{self._prefix}_{name}"
        header = library.with_suffix(".h").read_text()
        comment = header[: header.index(f"pluck_status {self._name}_plan(")].rsplit("/*", 1)[1]
        fields = re.findall(r"(\w+): (\S+)", comment)
        is_result = re.compile(r"result\d+").fullmatch
        self.inputs = [Type.parse(text) for field, text in fields if not is_result(field)]
        self.results = [Type.parse(text) for field, text in fields if is_result(field)]
        # The argument of each result that is updated in place.
        names = [field for field, _ in fields]
        pairs = re.findall(r"result(\d+) is written over (\w+)", comment)
        self.in_place = {int(result): names.index(argument) for result, argument in pairs}

    def _require(self, status: int) -> None:
        if status != OK:
            error = getattr(self._library, f"{self._prefix}_error")
            error.restype = ctypes.c_char_p
            raise CallError(status, error().decode())

    def _arguments(self, shapes: Sequence[Any], addresses: Sequence[int] | None) -> list[Any]:
        arguments = []
        for i, (kind, shape) in enumerate(zip(self.inputs, shapes, strict=True)):
            if kind.shape is None:
                arguments.append(kind.scalar(shape))
                continue
            if addresses is not None:
                arguments.append(ctypes.c_void_p(addresses[i]))
            for static, size in zip(kind.shape, shape, strict=True):
                assert static in (None, size), f"argument {i} is not a {kind}"
                arguments += [ctypes.c_int64(size)] if static is None else []
        return arguments

    def plan(self, shapes: Sequence[Any]) -> tuple[list[tuple[int, ...]], int]:
        """The results' shapes and the workspace, from each input's shape or scalar value."""
        sizes = (ctypes.c_int64 * (8 * len(self.results)))()
        workspace = ctypes.c_size_t()
        plan = getattr(self._library, f"{self._name}_plan")
        self._require(plan(*self._arguments(shapes, None), sizes, ctypes.byref(workspace)))
        dynamic = iter(sizes)
        results = [tuple(next(dynamic) if s is None else s for s in r.sizes) for r in self.results]
        return results, workspace.value

    def launch(
        self, shapes: Sequence[Any], addresses: Sequence[int], workspace: int, stream: int = 0
    ) -> None:
        """Queues a call. `addresses` has each input, each other result, and then the workspace."""
        outputs = [ctypes.c_void_p(address) for address in addresses[len(self.inputs) :]]
        tail = [*outputs, ctypes.c_size_t(workspace), ctypes.c_void_p(stream)]
        self._require(
            getattr(self._library, self._name)(*self._arguments(shapes, addresses), *tail)
        )

    def set_weights(self, address: int, size: int) -> None:
        function = getattr(self._library, f"{self._prefix}_set_weights")
        self._require(function(ctypes.c_void_p(address), ctypes.c_size_t(size)))

    def load(self) -> None:
        self._require(getattr(self._library, f"{self._prefix}_load")())

    def check(self, stream: int = 0) -> str:
        """Waits, and gives the report of a fault or an empty string."""
        try:
            self._require(getattr(self._library, f"{self._prefix}_check")(ctypes.c_void_p(stream)))
        except CallError as error:
            if error.status == FAULT:
                return str(error)
            if isinstance(self.device, Driver) and self.device.is_simulator:
                error.add_note(self.device.take_defect())
            raise
        return ""

    def __call__(self, *inputs: Any, shifted: bool = False) -> Outcome:
        """Runs on arrays and scalars. `shifted` puts each tensor one element into its buffer."""
        device = self.device
        simulator = device if isinstance(device, Driver) and device.is_simulator else None
        shapes = [
            x if kind.shape is None else x.shape
            for kind, x in zip(self.inputs, inputs, strict=True)
        ]
        result_shapes, workspace = self.plan(shapes)
        results = [
            np.empty(s, DTYPES[r.element]) for s, r in zip(result_shapes, self.results, strict=True)
        ]
        with ExitStack() as stack:

            def place(size: int, shift: int) -> int:
                address = device.allocate(size + shift)
                stack.callback(device.free, address)
                return address + shift

            addresses = []
            for kind, x in zip(self.inputs, inputs, strict=True):
                addresses.append(0 if kind.shape is None else place(x.nbytes, shifted * x.itemsize))
                if kind.shape is not None:
                    assert x.dtype == DTYPES[kind.element], f"{x.dtype} is not {kind.element}"
                    device.write(addresses[-1], x)
            placed = [
                addresses[self.in_place[i]]
                if i in self.in_place
                else place(result.nbytes, shifted * result.itemsize)
                for i, result in enumerate(results)
            ]
            apart = [address for i, address in enumerate(placed) if i not in self.in_place]
            if simulator:
                simulator.take_log()
            self.launch(shapes, [*addresses, *apart, place(workspace, 0)], workspace)
            log = simulator.take_log() if simulator else []
            fault = self.check()
            for address, result in zip(placed, results, strict=True):
                device.read(address, result)
        return Outcome(results, fault, log)

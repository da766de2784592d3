"""The kinds of tensor that calls take: NumPy's, PyTorch's, and any other with DLPack."""

from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from . import _native

# Each element type of MLIR: its name in NumPy and PyTorch, and its code and bits in DLPack.
ELEMENTS = {
    "i1": ("bool", 6, 8),
    **{f"i{bits}": (f"int{bits}", 0, bits) for bits in (8, 16, 32, 64)},
    **{f"ui{bits}": (f"uint{bits}", 1, bits) for bits in (8, 16, 32, 64)},
    **{f"f{bits}": (f"float{bits}", 2, bits) for bits in (16, 32, 64)},
    "bf16": ("bfloat16", 4, 16),
    "f8E4M3FN": ("float8_e4m3fn", 10, 8),
    "f8E4M3FNUZ": ("float8_e4m3fnuz", 11, 8),
    "f8E5M2": ("float8_e5m2", 12, 8),
    "f8E5M2FNUZ": ("float8_e5m2fnuz", 13, 8),
    "f8E8M0FNU": ("float8_e8m0fnu", 14, 8),
}
_BY_NAME = {name: element for element, (name, _, _) in ELEMENTS.items()}
_BY_CODE = {(code, bits): element for element, (_, code, bits) in ELEMENTS.items()}
CPU = -1


def element_of(dtype: object) -> str:
    """For a dtype of NumPy or PyTorch, or its name."""
    name = getattr(dtype, "__name__", str(dtype)).removeprefix("torch.")
    if name not in _BY_NAME:
        raise TypeError(f"Pluck has no tensors of {name}")
    return _BY_NAME[name]


class Kind:
    """Any tensor with DLPack. Its library's stream is unknown, so calls on a GPU wait."""

    waits = True
    # A faster way to a new tensor's data than DLPack, if there is one.
    find_address: Callable[[Any], int] | None = None

    def signature(self, x: Any) -> tuple[Any, ...]:
        """All that decides which code runs."""
        code, bits, shape, gpu = _native.inspect(x)
        return type(x), code, bits, len(shape), gpu

    def element(self, x: Any) -> str:
        code = _native.inspect(x)[:2]
        if code not in _BY_CODE:
            raise TypeError(f"Pluck has no tensors of the DLPack type {code}")
        return _BY_CODE[code]

    def shape(self, x: Any) -> tuple[Any, ...]:
        return tuple(x.shape) if hasattr(x, "shape") else _native.inspect(x)[2]

    def gpu(self, x: Any) -> int:
        return _native.inspect(x)[3]

    def stream(self, gpu: int) -> int:
        return 0

    def needs_autograd(self, x: Any) -> bool:
        return False

    def has_data(self, x: Any) -> bool:
        return True

    def export(self, x: Any) -> Any:
        return x

    def make_dense(self, x: Any) -> Any:
        if self.gpu(x) != CPU:
            raise TypeError(f"requires a {type(x).__name__} on a GPU to be contiguous")
        return np.ascontiguousarray(np.from_dlpack(x))

    def allocate(self, shape: tuple[int, ...], element: str, like: Any) -> Any:
        return _native.allocate(
            shape, *ELEMENTS[element][1:], CPU if like is None else self.gpu(like)
        )

    def adopt(self, result: Any, like: Any) -> Any:
        """Gives what `allocate` made to the library of `like`."""
        if hasattr(like, "__array_namespace__"):
            return like.__array_namespace__().from_dlpack(result)
        library = sys.modules.get(type(like).__module__.partition(".")[0])
        return (
            library.from_dlpack(result) if library and hasattr(library, "from_dlpack") else result
        )

    def note_write(self, x: Any) -> None:
        """After an update in place."""


class NumPy(Kind):
    waits = False

    def __init__(self) -> None:
        self._dtypes: dict[str, np.dtype[Any]] = {}

    def signature(self, x: Any) -> tuple[Any, ...]:
        return x.dtype, x.ndim

    def element(self, x: Any) -> str:
        return element_of(x.dtype)

    def gpu(self, x: Any) -> int:
        return CPU

    def export(self, x: Any) -> Any:
        # NumPy does not export the types of ml_dtypes.
        return x.view(f"u{x.itemsize}") if x.dtype.isbuiltin == 2 else x

    def make_dense(self, x: Any) -> Any:
        return np.ascontiguousarray(x)

    def allocate(self, shape: tuple[int, ...], element: str, like: Any) -> Any:
        if element not in self._dtypes:
            name = ELEMENTS[element][0]
            self._dtypes[element] = np.dtype(
                getattr(np if hasattr(np, name) else __import__("ml_dtypes"), name)
            )
        return np.empty(shape, self._dtypes[element])


class Torch(Kind):
    waits = False

    def __init__(self) -> None:
        import torch

        self._torch = torch
        self._dtypes = {e: getattr(torch, name, None) for e, (name, _, _) in ELEMENTS.items()}
        self.find_address = torch.Tensor.data_ptr
        self.export = torch.utils.dlpack.to_dlpack  # type: ignore[method-assign]

    def signature(self, x: Any) -> tuple[Any, ...]:
        records = x.requires_grad and self._torch.is_grad_enabled()
        return type(x), x.dtype, x.ndim, x.is_cpu or x.device, records

    def element(self, x: Any) -> str:
        return element_of(x.dtype)

    def gpu(self, x: Any) -> int:
        if x.device.type not in ("cpu", "cuda") or x.layout != self._torch.strided:
            raise TypeError(f"requires dense tensors on the CPU or CUDA, but found {x.type()}")
        return x.device.index if x.is_cuda else CPU

    def stream(self, gpu: int) -> int:
        return int(self._torch.cuda.current_stream(gpu).cuda_stream)

    def needs_autograd(self, x: Any) -> bool:
        return bool(x.requires_grad and self._torch.is_grad_enabled())

    def has_data(self, x: Any) -> bool:
        return not x.is_meta and type(x).__name__ != "FakeTensor"

    def make_dense(self, x: Any) -> Any:
        return x.contiguous()

    def allocate(self, shape: tuple[int, ...], element: str, like: Any) -> Any:
        return like.new_empty(size=shape, dtype=self._dtypes[element])

    def note_write(self, x: Any) -> None:
        self._torch.autograd.graph.increment_version(x)


class _Kinds(dict[type, Kind]):
    def __missing__(self, cls: type) -> Kind:
        torch = sys.modules.get("torch")
        if issubclass(cls, np.ndarray):
            kind: Kind = NumPy()
        elif torch and issubclass(cls, torch.Tensor):
            kind = Torch()
            choose_threads()
        elif hasattr(cls, "__dlpack__"):
            kind = Kind()
        else:
            raise TypeError(f"requires an array or a tensor with DLPack, but found {cls.__name__}")
        return self.setdefault(cls, kind)


KINDS = _Kinds()


def choose_threads() -> None:
    """Two pools of threads would spin against each other, so PyTorch's is used if it is loaded."""
    torch = getattr(sys.modules.get("torch"), "__file__", None)
    if not torch or not _native.use_threads_of(
        str(Path(torch).parent / "lib/libtorch_cpu.so"), False
    ):
        _native.use_threads_of(str(Path(__file__).parent / "lib/libomp.so.5"), True)

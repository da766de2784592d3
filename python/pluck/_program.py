"""Whole programs, and their functions as Python callables."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

import numpy as np

from . import _cache, _native
from ._arrays import CPU, ELEMENTS, KINDS
from ._errors import ArgumentError, DeviceError
from ._threads import choose_threads

Call = Callable[[list[Any]], Any]
_CHIPS = (120, 100, 90, 89, 86, 80)
# These are never chosen for a card, but only by name.
_FOR_ONE_CHIP = {"sm_90a": 90}
TARGETS = [*(f"sm_{chip}" for chip in reversed(_CHIPS)), *_FOR_ONE_CHIP]


def _target(gpu: int) -> str:
    if gpu == CPU:
        return "cpu"
    capability = _native.capability(gpu)
    if capability < _CHIPS[-1]:
        raise DeviceError(f"requires a GPU of sm_{_CHIPS[-1]} or later, but found sm_{capability}")
    fitting = [f"sm_{chip}" for chip in _CHIPS if chip <= capability]
    fitting += [name for name, chip in _FOR_ONE_CHIP.items() if chip == capability]
    target = os.environ.get("PLUCK_TARGET") or fitting[0]
    if target not in fitting:
        raise DeviceError(
            f"requires PLUCK_TARGET to be among {sorted(fitting)} on a GPU of sm_{capability}, "
            f"but found {target!r}"
        )
    return target


def compile_together(texts: Sequence[str], name: str, gpu: int) -> None:
    """Compiles programs side by side, so that `bind` finds them ready."""
    target = _target(gpu)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda text: _cache.load(text, name, target), texts))


def _parameter(fields: dict[str, Any], in_place: int, kind: object) -> _native.Parameter:
    element = fields["element"].removeprefix("s")
    if element != "index" and element not in ELEMENTS:
        raise TypeError(f"Python has no tensors of {element}")
    width = 8 if element == "index" else ELEMENTS[element][2] // 8
    return _native.Parameter(
        element, width, fields.get("shape", []), in_place, kind, "is_view" in fields
    )


def bind(
    text: str,
    name: str,
    number: int,
    values: list[Any],
    tensors: Sequence[int],
    unsigned: Sequence[int] = (),
    views: int = 0,
) -> Call:
    """Function `number` of a program, for values like these. `tensors` are their positions.

    The first argument and the results at `unsigned` are unsigned, though the text says signless.
    The first `views` values are taken where they lie, each as the arguments of `Value.as_view`.
    """
    first = tensors[0] if tensors else None
    kind = KINDS[np.ndarray if first is None else type(values[first])]
    gpu = CPU if first is None else kind.gpu(values[first])
    choose_threads()
    library = _cache.load(text, name, _target(gpu))
    entry = json.loads(library.describe())[number]
    for i in range(views):
        rank = len(KINDS[type(values[i])].shape(values[i]))
        entry["arguments"][i] |= {"shape": [-1] * rank, "is_view": True}
        del entry["arguments"][i + 1 : i + 1 + 2 * rank]
    for i in unsigned:
        entry["arguments"][0]["element"] = entry["results"][i]["element"] = kind.element(values[0])
    written = {r["in_place"]: i for i, r in enumerate(entry["results"]) if "in_place" in r}
    arguments = []
    for i, (fields, x) in enumerate(zip(entry["arguments"], values, strict=True)):
        own = KINDS[type(x)] if i in tensors else None
        # An export writes PyTorch's uint8 as i8.
        taken = (
            ("i8", "ui8") if fields["element"] == "i8" else (fields["element"].removeprefix("s"),)
        )
        if own and (found := own.element(x)) not in taken:
            raise TypeError(f"requires argument {i} to hold {fields['element']}, but found {found}")
        if own and own.gpu(x) != gpu:
            raise ArgumentError(f"requires argument {i} to be on the device of argument {first}")
        arguments.append(_parameter(fields, written.get(i, -1), own))
    results = [_parameter(r, r.get("in_place", -1), kind) for r in entry["results"]]
    native = _native.Function(library, number, gpu, arguments, results).call
    waits, is_single = kind.waits, len(results) == 1

    def call(values: list[Any]) -> Any:
        like = None if first is None else values[first]
        stream = 0 if gpu == CPU else kind.stream(gpu)
        if written:
            with ExitStack() as updates:
                targets = list(values)
                for i in written:
                    targets[i] = updates.enter_context(KINDS[type(values[i])].updating(values[i]))
                outputs = native(targets, like, stream, waits)
            for argument, result in written.items():
                outputs[result] = values[argument]
        else:
            outputs = native(values, like, stream, waits)
        if waits:
            outputs = [
                x if i in written.values() else kind.adopt(x, like) for i, x in enumerate(outputs)
            ]
        return outputs[0] if is_single else tuple(outputs)

    return call


class Function:
    """A function of a program. It gives its one result, or a tuple of them, without autograd."""

    def __init__(self, text: str, number: int, entry: dict[str, Any]) -> None:
        self.name: str = entry["name"]
        self._text, self._number, self._count = text, number, len(entry["arguments"])
        self._tensors = [i for i, fields in enumerate(entry["arguments"]) if "shape" in fields]
        self._written = {r["in_place"] for r in entry["results"] if "in_place" in r}
        self._calls: dict[Hashable, Call] = {}

    def __call__(self, *arguments: Any) -> Any:
        if len(arguments) != self._count:
            raise TypeError(f"{self.name} takes {self._count} arguments, but got {len(arguments)}")
        values = list(arguments)
        for i in self._tensors:
            values[i] = KINDS[type(values[i])].make_plain(values[i], i in self._written)
        key = tuple([KINDS[type(values[i])].signature(values[i]) for i in self._tensors])
        if key not in self._calls:
            self._calls[key] = bind(self._text, "program.mlir", self._number, values, self._tensors)
        return self._calls[key](values)

    def __repr__(self) -> str:
        return f"<pluck.Function @{self.name}>"


class Program(Mapping[str, Function]):
    """The public functions of a program, as `program["name"]` or `program.name`."""

    def __init__(self, text: str) -> None:
        entries = json.loads(_cache.load(text, "program.mlir", "cpu").describe())
        self._functions = {e["name"]: Function(text, i, e) for i, e in enumerate(entries)}
        vars(self).update({k: f for k, f in self._functions.items() if not hasattr(self, k)})

    def __getitem__(self, name: str) -> Function:
        return self._functions[name]

    def __getattr__(self, name: str) -> Function:
        raise AttributeError(f"the program has no function @{name}")

    def __iter__(self) -> Iterator[str]:
        return iter(self._functions)

    def __len__(self) -> int:
        return len(self._functions)


def compile(text: str) -> Program:
    """Compiles MLIR text: now for the CPU, and for a GPU when a call first brings its tensors."""
    if not isinstance(text, str):
        raise TypeError(
            f"requires MLIR text, but found a {type(text).__name__}. "
            "A module gives it with operation.get_asm(print_generic_op_form=True)"
        )
    return Program(text)


def check() -> None:
    """Waits for the GPUs that Pluck has used, and raises `FaultError` if any data was faulty.

    Each call reports and clears one fault.
    """
    for library in _cache.loaded():
        library.check()

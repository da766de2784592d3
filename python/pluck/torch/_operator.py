"""Makes a custom op of a function, with a schema that follows from its annotations."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .._arrays import ELEMENTS, element_of
from .._torch_tensors import has_tangent

_LIBRARY = torch.library.Library("pluck", "FRAGMENT")
_TYPES = {"T": "Tensor", "int": "int", "float": "float", "bool": "bool", "str": "str"}
# These are scalars of the compiled function, so tracing need not fix their values.
_DYNAMIC = {"top_k.k", "ragged_top_k.k", "paged_top_k.k", "rows", "offset"}
# The first arguments that an op in place may change, and their names as aliases.
_UPDATED = {"table": "a", "state": "b"}
_RESULTS = {
    "None": "()",
    "T": "Tensor",
    "Any": "(Tensor, Tensor)",
    "tuple[T, T]": "(Tensor, Tensor)",
    "tuple[T, T, T]": "(Tensor, Tensor, Tensor)",
    "tuple[T, ...]": "Tensor[]",
}


def _rename(op: str, name: str) -> str:
    """PyTorch cannot trace an op that mutates and has an argument called `mode`."""
    return "update_mode" if op.endswith("_") and name == "mode" else name


def _declare(op: str, parameter: inspect.Parameter) -> str:
    base, _, optional = parameter.annotation.partition(" | ")
    kind = _TYPES[base]
    if base == "int" and {parameter.name, f"{op}.{parameter.name}"} & _DYNAMIC:
        kind = "SymInt"
    if op.endswith("_") and parameter.name in _UPDATED:
        kind += f"({_UPDATED[parameter.name]}!)"
    default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
    return f"{kind}{'?' * bool(optional)} {_rename(op, parameter.name)}{default}"


def _check_devices(table: torch.Tensor, *others: Any) -> None:
    """One argument on `meta` is enough to bring a call here, where nothing is updated."""
    for x in filter(torch.is_tensor, others):
        if x.device != table.device:
            raise TypeError(f"requires tensors on the table's {table.device}, but found {x.device}")


class Operator:
    """`torch.ops.pluck`'s namesake of a function, whose arguments in `fixed` it leaves out."""

    def __init__(self, function: Callable[..., Any], **fixed: Any) -> None:
        self._function, self._fixed, signature = function, fixed, inspect.signature(function)
        parameters = [p for p in signature.parameters.values() if p.name not in fixed]
        self.name, self.names = function.__name__, [p.name for p in parameters]
        self.is_in_place = self.name.endswith("_")
        self.updated = [name for name in self.names if self.is_in_place and name in _UPDATED]
        self._defaults = [p.default for p in parameters]
        self._tensors = [p.name for p in parameters if p.annotation.startswith("T")]
        self._results = _RESULTS[signature.return_annotation]
        self.custom = torch.library.custom_op(
            f"pluck::{self.name}",
            self._compute,
            mutates_args=self.updated,
            schema=f"({', '.join(_declare(self.name, p) for p in parameters)}) -> {self._results}",
        )
        self.custom.register_fake(_check_devices if self.is_in_place else self._compute)
        self.overload = getattr(torch.ops.pluck, self.name).default
        if self.is_in_place:
            self.implement(self._update_negated, "Negative")

    def _update_negated(self, _: Any, *args: Any) -> None:
        """PyTorch resolves a lazy negation only for an update that returns its tensor."""
        resolved = [x.resolve_neg() if torch.is_tensor(x) else x for x in args]
        self.overload(*resolved)
        for x, changed in zip(args[: len(self.updated)], resolved, strict=False):
            if x.is_neg():
                x.copy_(changed)

    def _compute(self, *args: Any) -> Any:
        named = dict(zip(self.names, args, strict=False)) | self._fixed
        return self.pack(self.unpack(inspect.unwrap(self._function)(**named)))

    def unpack(self, results: Any) -> list[torch.Tensor]:
        return [results] if self._results == "Tensor" else list(results or ())

    def pack(self, results: Sequence[torch.Tensor]) -> Any:
        if self._results == "Tensor":
            return results[0]
        return list(results) if self._results == "Tensor[]" else tuple(results) or None

    def results_of(self, *args: Any) -> list[torch.Tensor]:
        return self.unpack(self.overload(*args))

    def with_defaults(self, args: Sequence[Any]) -> list[Any]:
        """The dispatcher leaves out the last arguments if they have their defaults."""
        return [*args, *self._defaults[len(args) :]]

    def implement(self, kernel: Callable[..., Any], *keys: str) -> None:
        """`kernel` takes the call's dispatch keys, and then every argument."""
        for key in keys:
            _LIBRARY.impl(
                self.name,
                lambda keyset, *args: kernel(keyset, *self.with_defaults(args)),
                key,
                with_keyset=True,
            )

    def as_function(self) -> Any:
        """Calls the op with the arguments of the function that it was made of."""
        op, names, tensors, overload = self.name, self.names, self._tensors, self.overload

        def convert(name: str, x: Any) -> Any:
            if name == "index_dtype" and not isinstance(x, str):
                return ELEMENTS[element_of(x)][0]
            if isinstance(x, torch.Tensor) and name not in tensors:
                if x.requires_grad or has_tangent(x):
                    raise TypeError(f"{op} has no gradient for {name}, so it requires a number")
                if torch._C._functorch.is_batchedtensor(x):
                    raise TypeError(f"{op} cannot be mapped over {name}, so it requires a number")
            return x

        def call(*args: Any, **kwargs: Any) -> Any:
            found = overload(
                *[convert(name, x) for name, x in zip(names, args, strict=False)],
                *args[len(names) :],
                **{_rename(op, name): convert(name, x) for name, x in kwargs.items()},
            )
            return tuple(found) if isinstance(found, list) else found

        return functools.update_wrapper(call, self._function)

"""Makes a custom op of a function, with a schema that follows from its annotations."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, ParamSpec, TypeVar

import torch

P = ParamSpec("P")
R = TypeVar("R")

# Takes the arguments by name, the results, the first result's gradient and the names that need one.
Gradient = Callable[[SimpleNamespace, list[torch.Tensor], torch.Tensor, set[str]], dict[str, Any]]

_TYPES = {"T": "Tensor", "int": "int", "float": "float", "bool": "bool", "str": "str"}
# These are scalars of the compiled function, so tracing need not fix their values.
_DYNAMIC = {"top_k.k", "rows", "offset"}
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
    if op.endswith("_") and parameter.name == "table":
        kind += "(a!)"
    default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
    return f"{kind}{'?' * bool(optional)} {_rename(op, parameter.name)}{default}"


def _register_gradient(op: Any, names: list[str], gradient: Gradient) -> None:
    def save(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        results = [output] if torch.is_tensor(output) else list(output)
        ctx.tensors = [name for name, x in zip(names, inputs, strict=True) if torch.is_tensor(x)]
        ctx.others = {
            name: x for name, x in zip(names, inputs, strict=True) if not torch.is_tensor(x)
        }
        ctx.mark_non_differentiable(*results[1:])
        ctx.save_for_backward(*filter(torch.is_tensor, inputs), *results)

    def backward(ctx: Any, *grads: Any) -> tuple[Any, ...]:
        saved = ctx.saved_tensors
        arguments = SimpleNamespace(**ctx.others, **dict(zip(ctx.tensors, saved, strict=False)))
        needed = {name for name, needs in zip(names, ctx.needs_input_grad, strict=False) if needs}
        first = grads[0][0] if isinstance(grads[0], list) else grads[0]
        found = gradient(arguments, list(saved[len(ctx.tensors) :]), first, needed)
        return tuple(found.get(name) for name in names)

    op.register_autograd(backward, setup_context=save)


def register(
    function: Callable[P, R], gradient: Gradient | None = None, **fixed: Any
) -> Callable[P, R]:
    name, signature = function.__name__, inspect.signature(function)
    parameters = [p for p in signature.parameters.values() if p.name not in fixed]
    results = _RESULTS[signature.return_annotation]
    schema = f"({', '.join(_declare(name, p) for p in parameters)}) -> {results}"
    plain = inspect.unwrap(function)

    def compute(*args: Any, **kwargs: Any) -> Any:
        with torch.no_grad():
            found = plain(*args, **kwargs, **fixed)
        return list(found) if results == "Tensor[]" else found

    mutated = ["table"] if name.endswith("_") else []
    op = torch.library.custom_op(f"pluck::{name}", compute, mutates_args=mutated, schema=schema)
    op.register_fake(compute)
    if gradient:
        _register_gradient(op, [p.name for p in parameters], gradient)
    overload = getattr(torch.ops.pluck, name).default

    def call(*args: P.args, **kwargs: P.kwargs) -> Any:
        found = overload(*args, **{_rename(name, key): x for key, x in kwargs.items()})
        return tuple(found) if results == "Tensor[]" else found

    return functools.update_wrapper(call, function)

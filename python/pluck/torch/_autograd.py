"""Gives an op its derivatives, in reverse and in forward mode.

`torch.library.register_autograd` has no forward mode, drops tangents silently, and does not work
under `torch.func`. So an op gets an autograd kernel of the kind that PyTorch's own ops have. It
records one level of differentiation, and the dispatcher deals with the others.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace as Arguments
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad

from .._torch_tensors import has_tangent, is_parameter
from ._operator import Operator

Tensors = dict[str, Any]


class Outline(NamedTuple):
    """What a gradient sees of a tensor that was not saved."""

    shape: torch.Size
    dtype: torch.dtype


class Derivatives:
    """The derivatives of one call. `a` has its arguments and its results, by name."""

    # Names for the results that the derivatives read.
    results: ClassVar[Sequence[str]] = ()
    # Results that depend on just one of the float arguments.
    sources: ClassVar[Mapping[str, str]] = {}
    # Groups of arguments. The float results are linear in each group, with the others held fixed.
    linear_in: ClassVar[Sequence[Sequence[str]]] = ()

    def __init__(self, op: Operator, a: Arguments) -> None:
        self.op, self.a = op, a

    def reads(self) -> Mapping[str, str]:
        """For each argument with a gradient, the tensors that it needs. Only those are saved."""
        return {}

    def backward(self, grads: Sequence[Any], needed: set[str]) -> Tensors:
        """The gradients for `needed`. A result that the loss does not use has None in `grads`."""
        raise NotImplementedError(f"{self.op.name} has no derivative")

    def tangents(self, given: Tensors) -> Sequence[Any]:
        """The results' tangents, from those of the arguments that have one."""
        if not self.linear_in:
            raise NotImplementedError(f"{self.op.name} does not support forward-mode derivatives")
        arguments = {name: getattr(self.a, name) for name in self.op.names}
        terms = []
        for group in filter(given.keys().__and__, self.linear_in):
            moved = {
                name: given[name] if name in given else torch.zeros_like(arguments[name])
                for name in group
                if arguments[name] is not None
            }
            terms.append(self.op.results_of(*(arguments | moved).values()))
        if not terms:
            return [torch.zeros_like(x) for x in self.op.results_of(*arguments.values())]
        return [sum(rest, first) for first, *rest in zip(*terms, strict=True)]


def _make_function(op: Operator, derivatives: type[Derivatives]) -> Any:
    def forward(ctx: Any, compute: Callable[[], Any], followed: set[str], *args: Any) -> Any:
        results = op.unpack(compute())
        named = dict(zip([*op.names, *derivatives.results], [*args, *results], strict=False))
        tensors = {name: x for name, x in named.items() if isinstance(x, Tensor)}
        ctx.outlined = named | {name: Outline(x.shape, x.dtype) for name, x in tensors.items()}
        constant = {id(tensors.get(k)) for k, v in derivatives.sources.items() if v not in followed}
        ctx.is_differentiable = [x.is_floating_point() and id(x) not in constant for x in results]
        ctx.mark_non_differentiable(
            *(x for x, has in zip(results, ctx.is_differentiable, strict=True) if not has)
        )
        ctx.set_materialize_grads(False)
        reads = derivatives(op, Arguments(**ctx.outlined)).reads()
        read = {name for needed in followed for name in reads.get(needed, "").split()}
        ctx.saved_names = [name for name in tensors if name in read]
        ctx.save_for_backward(*(tensors[name] for name in ctx.saved_names))
        if forward_ad._current_level >= 0:
            ctx.tensor_names = list(tensors)
            ctx.save_for_forward(*tensors.values())
        return tuple(results)

    def restore(ctx: Any, names: list[str], tensors: Sequence[Tensor]) -> Derivatives:
        return derivatives(op, Arguments(**ctx.outlined | dict(zip(names, tensors, strict=True))))

    def backward(ctx: Any, *grads: Any) -> tuple[Any, ...]:
        found = {}
        if any(grad is not None for grad in grads):
            # Pluck sums no 8-bit floats. Autograd rounds what it gets to the argument's type.
            wide = [x.float() if x is not None and x.itemsize == 1 else x for x in grads]
            needs = zip(op.names, ctx.needs_input_grad[2:], strict=True)
            needed = {name for name, is_needed in needs if is_needed}
            found = restore(ctx, ctx.saved_names, ctx.saved_tensors).backward(wide, needed)
        return None, None, *map(found.get, op.names)

    def jvp(ctx: Any, *tangents: Any) -> tuple[Any, ...]:
        given = {name: x for name, x in zip(op.names, tangents[2:], strict=True) if x is not None}
        # An outer level of forward mode differentiates this in turn.
        with forward_ad._set_fwd_grad_enabled(True):
            primals = [forward_ad.unpack_dual(x).primal for x in ctx.saved_tensors]
            found = iter(restore(ctx, ctx.tensor_names, primals).tangents(given))
        pairs = [(has, next(found, None)) for has in ctx.is_differentiable]
        return tuple(tangent if has else None for has, tangent in pairs)

    methods = {f.__name__: staticmethod(f) for f in (forward, backward, jvp)}
    name = "Pluck" + op.name.title().replace("_", "")
    return type(name, (torch.autograd.function._SingleLevelFunction,), methods)


def _find_followed(op: Operator, args: Sequence[Any]) -> set[str]:
    records = torch.is_grad_enabled()
    return {
        name
        for name, x in zip(op.names, args, strict=True)
        if isinstance(x, Tensor) and ((records and x.requires_grad) or has_tangent(x))
    }


def _below_autograd(op: Operator, keys: Any, args: Sequence[Any]) -> Any:
    with torch._C._AutoDispatchBelowAutograd():
        return op.overload.redispatch(keys & torch._C._after_autograd_keyset, *args)


def register_derivatives(op: Operator, derivatives: type[Derivatives]) -> None:
    function = _make_function(op, derivatives)

    def kernel(keys: Any, *args: Any) -> Any:
        if not (followed := _find_followed(op, args)):
            return _below_autograd(op, keys, args)
        backward, forward = torch.is_grad_enabled(), torch._C._is_fwd_grad_enabled()

        def compute() -> Any:
            # A function's forward pass turns both modes off, but outer levels need them.
            with torch.set_grad_enabled(backward), forward_ad._set_fwd_grad_enabled(forward):
                return _below_autograd(op, keys, args)

        with enable_single_level_autograd_function():
            return op.pack(function.apply(compute, followed, *args))

    op.implement(kernel, "AutogradCPU", "AutogradCUDA", "AutogradMeta")


def register_in_place(op: Operator, functional: Operator) -> None:
    """Autograd follows an update in place, but not that of a parameter, as in an optimizer."""

    count = len(op.updated)

    def assign(targets: Sequence[Tensor], *args: Any) -> None:
        for target, result in zip(targets, functional.results_of(*args), strict=True):
            target.copy_(result)

    def kernel(keys: Any, *args: Any) -> None:
        if (is_parameter(args[0]) and not has_tangent(args[0])) or not _find_followed(op, args):
            _below_autograd(op, keys, args)
        else:
            assign(args[:count], *(x.clone() for x in args[:count]), *args[count:])

    def functionalize(_: Any, *args: Any) -> None:
        assign(args[:count], *args)

    op.implement(kernel, "AutogradCPU", "AutogradCUDA", "AutogradMeta")
    op.implement(functionalize, "Functionalize")

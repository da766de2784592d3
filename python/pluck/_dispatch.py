"""Turns a call of one op into a program with dynamic sizes, once for each signature."""

from __future__ import annotations

import functools
import inspect
import math
import operator
import sys
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ParamSpec, TypeVar

from ._arrays import KINDS
from ._errors import GENERATED, ArgumentError, CompileError
from ._program import Call, bind, compile_together
from ._shapes import bind_without_data

P = ParamSpec("P")
R = TypeVar("R")
SCALAR = -1


class Single(float):
    """A scalar that the program takes as an f32. Any other is an `index`."""


@dataclass(frozen=True)
class Value:
    """An argument or a result. Its sizes are dynamic."""

    element: str
    rank: int
    name: str = ""
    # The dimensions whose size is statically 1.
    ones: tuple[int, ...] = ()

    def signless(self) -> Value:
        return replace(self, element=self.element.removeprefix("u"))

    def as_view(self) -> tuple[str, str]:
        """The arguments that give it with any strides but the last, and the ops that define it."""
        name, memory = self.name, f"tensor<?x{self.element}>"
        sizes = [f"{name}_size{i}" for i in range(self.rank)]
        steps = [f"{name}_step{i}" for i in range(self.rank - 1)]
        numbers = "".join(f", {x}: index" for x in (f"{name}_offset", *sizes, *steps))
        known = (f"{name}_one" if i in self.ones else size for i, size in enumerate(sizes))
        return (
            f"{name}_memory: {memory}{numbers}",
            f"""{name}_one = arith.constant 1 : index
        {name} = pluck.view {name}_memory sizes[{", ".join(known)}]
            strides[{name}_offset, {", ".join(steps)}, {name}_one] : {memory} to {self}
        """,
        )

    def __str__(self) -> str:
        if self.rank == SCALAR:
            return self.element
        sizes = ("1x" if i in self.ones else "?x" for i in range(self.rank))
        return f"tensor<{''.join(sizes)}{self.element}>"


@dataclass
class Body:
    """A function's ops, which define %r0, %r1 and so on."""

    text: str
    results: list[Value]
    # So many of the first arguments are changed in place, into the first results.
    in_place: int = 0
    # Arguments whose types differ from those they came with.
    retyped: list[Value] = field(default_factory=list)
    # Results that have the first argument's unsigned type, which the text takes as signless.
    unsigned: tuple[int, ...] = ()
    # So many of the first arguments are read where they lie, if their last dimension is contiguous.
    views: int = 0


def _spell(name: str, value: object) -> str:
    if isinstance(value, Value):
        return f"{name}({value.name}{'' if value.rank == SCALAR else f' : {value}'})"
    if isinstance(value, float):
        if math.isnan(value):
            raise ValueError(f"requires {name} to be a number, but found NaN")
        return f"{name}({value if math.isinf(value) else format(value, '.17e')})"
    if isinstance(value, str) and not value.isidentifier():
        raise ValueError(f"{value!r} is no value for {name}")
    if value is True:
        return name
    return f"{name}({value if isinstance(value, str) else operator.index(value)})"  # type: ignore[arg-type]


def op(name: str, operands: Sequence[Value], results: list[Value], /, **clauses: object) -> Body:
    """One op. A clause that is None or False is left out, and True is its bare keyword."""
    if None in operands:
        raise TypeError(
            f"{name} requires a tensor as argument {operands.index(None)}, but found None"
        )
    spelled = [_spell(k, v) for k, v in clauses.items() if v is not None and v is not False]
    return Body(
        f"{', '.join(f'%r{i}' for i in range(len(results)))} = pluck.{name} "
        f"{', '.join(x.name for x in operands)} {' '.join(spelled)} "
        f": {', '.join(map(str, operands))} -> {', '.join(map(str, results))}",
        results,
    )


def elementwise(result: Value, source: Value, steps: str) -> str:
    """Defines `result`, with the type of `source`. `steps` make an element %y from each %x."""
    name, axes = result.name, range(source.rank)
    loops, sizes = (", ".join(f"{prefix}{i}" for i in axes) for prefix in ("d", f"{name}_size"))
    identity = f"affine_map<({loops}) -> ({loops})>"
    text = "".join(
        f"""{name}_axis{i} = arith.constant {i} : index
        {name}_size{i} = tensor.dim {source.name}, {name}_axis{i} : {source}
        """
        for i in axes
    )
    return f"""{text}{name}_empty = tensor.empty({sizes}) : {source}
    {name} = linalg.generic {{indexing_maps = [{identity}, {identity}],
        iterator_types = [{", ".join('"parallel"' for _ in axes)}]}}
        ins({source.name} : {source}) outs({name}_empty : {source}) {{
    ^bb0(%x: {source.element}, %unused: {source.element}):
      {steps}
      linalg.yield %y : {source.element}
    }} -> {source}
    """


def _write_function(arguments: list[Value], body: Body) -> str:
    retyped = {x.name: x for x in body.retyped}
    declared = [f"{x.name}: {retyped.get(x.name, x)}" for x in arguments]
    views = [retyped.get(x.name, x).as_view() for x in arguments[: body.views]]
    declared[: body.views] = [parameters for parameters, _ in views]
    text = "".join(definition for _, definition in views) + body.text
    for i in range(body.in_place):
        declared[i] += f" {{pluck.in_place = {i}}}"
    names = ", ".join(f"%r{i}" for i in range(len(body.results)))
    types = ", ".join(
        str(x.signless() if i in body.unsigned else x) for i, x in enumerate(body.results)
    )
    head = f"func.func @f({', '.join(declared)}) -> ({types})"
    return f"{head} {{\n{text}\nreturn {names} : {types}\n}}\n"


def _prepare(
    write: Callable[..., Any], tensors: Any, scalars: Any, clauses: Any, variant: int
) -> Call:
    """`write` takes a `Value` or None for each tensor and scalar, and then the clauses.

    It may give several bodies. All are compiled, side by side, and `variant` picks one.
    """
    given = [x for x in tensors if x is not None]
    kind = KINDS[type(tensors[0])]
    values = [*given, *(x for x in scalars if x is not None)]
    arguments = [
        Value(KINDS[type(x)].element(x), len(KINDS[type(x)].shape(x)), f"%a{i}")
        if i < len(given)
        else Value("f32" if isinstance(x, Single) else "index", SCALAR, f"%a{i}")
        for i, x in enumerate(values)
    ]
    present = iter(arguments)
    written = write(*(None if x is None else next(present) for x in (*tensors, *scalars)), *clauses)
    bodies = written if isinstance(written, list) else [written]
    chosen = bodies[variant]
    if not kind.has_data(tensors[0]):
        text = _write_function(arguments, replace(chosen, views=0))
        return bind_without_data(text, [x.element for x in chosen.results], kind)
    texts = [_write_function(arguments, body) for body in bodies]
    if len(texts) > 1:
        compile_together(texts, GENERATED, kind.gpu(given[0]))
    return bind(
        texts[variant], GENERATED, 0, values, range(len(given)), chosen.unsigned, chosen.views
    )


_calls: dict[Hashable, Call] = {}


def run(
    write: Callable[..., Any], tensors: Any, scalars: Any = (), clauses: Any = (), variant: int = 0
) -> Any:
    """Calls the program that `write` gives. Tensors and scalars that are None are left out."""
    key, values = [write, clauses, variant], []
    for x in tensors:
        if x is None:
            key.append(None)
        else:
            key.append(KINDS[type(x)].signature(x))
            values.append(x)
    for x in scalars:
        key.append(type(x))
        if x is not None:
            values.append(x)
    call = _calls.get(frozen := tuple(key))
    if call is None:
        # A tensor as a clause would stay in the key, and later calls would miss its changes.
        if any(hasattr(x, "__dlpack__") for x in clauses):
            numbers = tuple(x.item() if hasattr(x, "__dlpack__") else x for x in clauses)
            return run(write, tensors, scalars, numbers, variant)
        call = _calls[frozen] = _prepare(write, tensors, scalars, clauses, variant)
    return call(values)


def _torch_ops() -> Any:
    import pluck.torch

    return pluck.torch


def needs_dispatcher(arguments: Sequence[Any]) -> bool:
    """Whether a call must go through PyTorch's dispatcher, which this does not import."""
    if not sys.modules.get("torch"):
        return False
    import pluck._torch_tensors

    return pluck._torch_tensors.needs_dispatcher(arguments)


def _explain_integers(function: Callable[..., Any], args: Any, kwargs: Any) -> str | None:
    """Names an argument that is no integer, which the compiled program knows only by its place."""
    signature = inspect.signature(function)
    for name, x in signature.bind(*args, **kwargs).arguments.items():
        annotation = signature.parameters[name].annotation
        is_integer = annotation == "int" or (annotation == "int | None" and x is not None)
        if is_integer and not hasattr(x, "__index__"):
            return f"{function.__name__} requires {name} to be an integer, but found {x!r}"
    return None


def dispatched(function: Callable[P, R]) -> Callable[P, R]:
    """Anything but plain tensors in plain eager mode goes to the namesake in `pluck.torch`."""
    name = function.__name__

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        if needs_dispatcher((*args, *kwargs.values()) if kwargs else args):
            return getattr(_torch_ops(), name)(*args, **kwargs)
        try:
            return function(*args, **kwargs)
        except (ArgumentError, CompileError) as error:
            if reason := _explain_integers(function, args, kwargs):
                raise type(error)(reason) from None
            raise

    return call

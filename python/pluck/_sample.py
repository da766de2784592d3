"""Drawing tokens from logits."""

from __future__ import annotations

import numbers
import sys
from typing import Any, TypeVar

import numpy as np

from ._arrays import CPU, KINDS, element_of, is_tensor_of
from ._dispatch import Body, Single, Value, dispatched, op, run
from ._errors import ArgumentError, CompileError

T = TypeVar("T")
NAMES = ("uniform", "temperature", "top_k", "top_p", "min_p")
_LAST_UNIFORM = 1 - 2.0**-24


def _convert(name: str, source: Value) -> tuple[str, str]:
    """The op that makes %y of an element or a scalar %x, and the type of %y."""
    is_integer = source.element.lstrip("u").startswith("i")
    if name == "top_k" and source.element not in ("index", "i8", "i16", "i32", "i64"):
        raise CompileError(f"requires top_k to hold signed integers, but found {source.element}")
    if name == "top_k":
        casts = {"index": "index_cast", "i64": "bitcast"}
        return f"arith.{casts.get(source.element, 'extsi')} %x", "i64"
    # A uniform just below 1 must not round up to it.
    casts = {"f32": "bitcast %x", "f64": "truncf %x" + " toward_zero" * (name == "uniform")}
    return f"arith.{'sitofp %x' if is_integer else casts.get(source.element, 'extf %x')}", "f32"


def _for_each_row(name: str, source: Value) -> tuple[str, Value]:
    """The ops that give a clause as `pluck.sample` takes it, and their result."""
    if source.rank > 1:
        raise CompileError(f"requires {name} to have rank 0 or 1, but found {source.rank}")
    cast, element = _convert(name, source)
    if source.rank == 1 and source.element in (("i32", "i64") if name == "top_k" else ("f32",)):
        return "", source
    result = Value(element, 1, f"%{name}")
    size = f"%{name}_size" if source.rank == 1 else "%rows"
    text = f"{size} = tensor.dim {source.name}, %zero : {source}\n" * (source.rank == 1)
    return (
        f"""{text}%{name}_empty = tensor.empty({size}) : {result}
        {result.name} = linalg.generic {{iterator_types = ["parallel"], indexing_maps = [
            affine_map<(i) -> ({"i" * (source.rank == 1)})>, affine_map<(i) -> (i)>]}}
            ins({source.name} : {source}) outs(%{name}_empty : {result}) {{
        ^bb0(%x: {source.element}, %unused: {element}):
          %y = {cast} : {source.element} to {element}
          linalg.yield %y : {element}
        }} -> {result}
        """,
        result,
    )


def _write(logits: Value, *others: Any) -> Body:
    """Takes a tensor or None for each of `NAMES`, a scalar or None for each, and the clauses."""
    if logits.rank != 2:
        raise CompileError(f"requires logits to have rank 2, but found {logits.rank}")
    *given, index, with_cutoffs = others
    text = f"%zero = arith.constant 0 : index\n%rows = tensor.dim {logits.name}, %zero : {logits}\n"
    clauses = {}
    for name, tensor, scalar in zip(NAMES, given, given[len(NAMES) :], strict=False):
        if tensor or scalar:
            steps, clauses[name] = _for_each_row(name, tensor or scalar)
            text += steps
    results = [Value(element_of(index), 1), Value(logits.element, 1)][: 1 + with_cutoffs]
    body = op("sample", [logits, clauses.pop("uniform")], results, **clauses)
    return Body(text + body.text, results)


def check_top_k(k: Any) -> int:
    """Any k outside the row keeps all, however far."""
    if not isinstance(k, numbers.Integral):
        raise ArgumentError(f"sample requires top_k to be an integer, but found {k!r}")
    return max(0, min(int(k), 2**31))


def compute(logits: Any, given: tuple[Any, ...], index_dtype: str, with_cutoffs: bool) -> Any:
    """`given` has a number, a tensor or None for each of `NAMES`."""
    tensors = [None if isinstance(x, numbers.Real) else x for x in given]
    for name, x in zip(NAMES, tensors, strict=True):
        if isinstance(x, list | tuple | str):
            raise TypeError(f"sample requires {name} to be a number or a tensor, but found {x!r}")
    scalars = [
        None if x is tensor else check_top_k(x) if name == "top_k" else Single(x)
        for name, x, tensor in zip(NAMES, given, tensors, strict=True)
    ]
    return run(_write, (logits, *tensors), scalars, (index_dtype, bool(with_cutoffs)))


def choose_uniform(logits: Any, uniform: Any, generator: Any) -> Any:
    """The given numbers, or one from the generator for each row."""
    if uniform is not None and generator is not None:
        raise ArgumentError("sample requires either uniform or generator, but found both")
    if isinstance(uniform, float) and uniform < 1:
        return min(uniform, _LAST_UNIFORM)
    if uniform is not None:
        return uniform
    is_torch, torch = is_tensor_of("torch", type(logits)), sys.modules.get("torch")
    if torch and (is_torch if generator is None else isinstance(generator, torch.Generator)):
        device = logits.device if is_torch else "cpu"
        options = {} if generator is None else {"generator": generator}
        return torch.rand(logits.shape[:1], dtype=torch.float32, device=device, **options)
    if not isinstance(generator, np.random.Generator | np.random.RandomState | None):
        raise ArgumentError(
            f"sample requires one generator of PyTorch or NumPy, but found {generator!r}. "
            "For a stream of each request's own, give uniform"
        )
    kind = KINDS[type(logits)]
    if kind.gpu(logits) != CPU:
        raise ArgumentError("on a GPU, sample requires uniform, or else PyTorch's generator")
    drawn = (generator or np.random).random(kind.shape(logits)[:1])
    return np.minimum(drawn, _LAST_UNIFORM).astype(np.float32)


@dispatched
def sample(
    logits: T,
    temperature: T | float | None = None,
    top_k: T | int | None = None,
    top_p: T | float | None = None,
    min_p: T | float | None = None,
    uniform: T | float | None = None,
    generator: Any = None,
    index_dtype: str = "int64",
    return_cutoffs: bool = False,
) -> Any:
    """A token for each row of `logits`, and with `return_cutoffs` its least kept logit.

    Each filter is one number, or a tensor with one for each row. They apply in the order
    `temperature`, `min_p`, `top_k`, `top_p`. The token follows from `uniform`, in [0, 1). Without
    it, that is drawn from `generator`, of PyTorch or NumPy, or else from their global state.
    """
    given = (choose_uniform(logits, uniform, generator), temperature, top_k, top_p, min_p)
    return compute(logits, given, index_dtype, return_cutoffs)

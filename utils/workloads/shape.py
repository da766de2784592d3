"""What a shape is: a workload with sizes, from which follow a program and its inputs."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pluck_harness import ops
from pluck_harness.data import make_scores
from pluck_harness.types import DTYPES, Type

# The figures whose budget is a lower bound.
AT_LEAST = {"blocks", "mma_share", "wgmma_share"}


@dataclass(frozen=True)
class Signature:
    program: str
    # The program takes these tensors, and then the scalars.
    inputs: list[Type]
    # What any kernel must move.
    floor_bytes: int
    description: str
    scalars: tuple[int, ...] = ()


def sizes_of(kind: Type) -> tuple[int, ...]:
    return tuple(size or 0 for size in kind.sizes)


class Source:
    """Makes the inputs that are large and have no structure. The GPU kit's does so on the GPU."""

    def __init__(self) -> None:
        self.rng = np.random.default_rng(0)

    def normal(self, kind: Type) -> Any:
        """Large arrays repeat after a prime number of elements, which is faster to make."""
        numbers = self.rng.standard_normal(min(math.prod(sizes_of(kind)), 4194301), np.float32)
        return np.resize(numbers.astype(DTYPES[kind.element]), sizes_of(kind))

    def any_bits(self, kind: Type) -> Any:
        count = math.prod(sizes_of(kind))
        words = self.rng.integers(0, 2**64, -(-count * kind.element_bytes // 8), np.uint64)
        return words.view(DTYPES[kind.element])[:count].reshape(sizes_of(kind))

    def scores(self, kind: Type) -> Any:
        return make_scores("normal", sizes_of(kind), kind.element)


@dataclass(frozen=True)
class Workload:
    name: str
    # Takes a shape, and then its sizes.
    sign: Callable[..., Signature]
    # Takes a shape, a `Source`, and then the inputs' types.
    make: Callable[..., list[Any]]


@dataclass(frozen=True)
class Shape:
    name: str
    workload: Workload
    element: str
    sizes: tuple[int, ...]
    # Bounds by the name of a figure: lower ones for those in `AT_LEAST`, else upper ones.
    budget: dict[str, float] = field(default_factory=dict, compare=False)
    # A clause, or a kind of data.
    variant: str = ""
    target: str = "sm_90"
    # Smaller sizes for the simulator, where the real ones would take it minutes.
    simulated: tuple[int, ...] = ()
    # Whether the program learns its sizes only when it is called, as Python's do.
    is_dynamic: bool = False

    @property
    def op(self) -> str:
        return self.workload.name

    @property
    def signature(self) -> Signature:
        return self.workload.sign(self, *self.sizes)

    def make_inputs(self, source: Source | None = None) -> list[Any]:
        """The tensors, without the signature's scalars."""
        return self.workload.make(self, source or Source(), *self.signature.inputs)

    def for_simulator(self) -> Shape:
        return replace(self, sizes=self.simulated or self.sizes)

    @property
    def element_bytes(self) -> int:
        return self.tensor().element_bytes

    def tensor(self, *sizes: int) -> Type:
        return Type(self.element, sizes)

    def sign(self, program: str, inputs: list[Type], floor: int, text: str) -> Signature:
        """For a program that is written with static sizes."""
        if self.is_dynamic:
            program = re.sub(r"(?<=[<x])\d+x", "?x", program)
        return Signature(
            program, inputs, floor, f"{text}, {self.variant}" if self.variant else text
        )

    def sign_op(
        self,
        op: str,
        operands: dict[str, Type],
        clauses: str,
        results: list[Type],
        floor: int,
        text: str,
        **named: Type | int,
    ) -> Signature:
        """For one op. A number in `named` is a size, which a dynamic program takes as a scalar."""
        tensors = {name: x for name, x in named.items() if isinstance(x, Type)}
        numbers = {name: x for name, x in named.items() if isinstance(x, int)}
        scalars = numbers if self.is_dynamic else {}
        program = ops.function(
            op,
            operands,
            clauses if scalars else f"{ops.spell(**numbers)} {clauses}",
            tensors | dict.fromkeys(scalars, Type("index")),
            results,
        )
        signature = self.sign(program, [*operands.values(), *tensors.values()], floor, text)
        return replace(signature, scalars=tuple(scalars.values()))


def make_normal(_: Shape, source: Source, *kinds: Type) -> list[Any]:
    return [source.normal(kind) for kind in kinds]


def i32(*sizes: int) -> Type:
    return Type("i32", sizes)


def one_launch(traffic: float, issue: float) -> dict[str, float]:
    return {"launches": 1, "traffic": traffic, "issue": issue}

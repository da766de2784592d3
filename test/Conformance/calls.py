"""Runs one op, compiled for dynamic sizes, on PyTorch's tensors."""

import torch
from torch_arrays import to_numpy

from pluck_harness import ops
from pluck_harness.compiler import compile_function
from pluck_harness.types import Type


def call(target, op, operands, clauses, results, **named):
    """`results` gives each result's element and rank. A clause in `named` is a tensor or a size."""
    values = {f"x{i}": x for i, x in enumerate(operands)}
    values |= {name: x for name, x in named.items() if x is not None}
    values = {name: to_numpy(x) if torch.is_tensor(x) else x for name, x in values.items()}
    types = {
        n: Type("index") if isinstance(x, int) else Type.of(x, True) for n, x in values.items()
    }
    text = ops.function(
        op,
        {name: kind for name, kind in types.items() if name not in named},
        clauses,
        {name: kind for name, kind in types.items() if name in named},
        [Type(element, (None,) * rank) for element, rank in results],
    )
    outcome = compile_function(text, target)(*values.values())
    assert not outcome.fault
    return [torch.from_numpy(result) for result in outcome.results]

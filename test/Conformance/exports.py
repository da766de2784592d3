"""Exports through torch-mlir as a user would, and compares with PyTorch."""

import ml_dtypes
import numpy as np
import torch
from torch_mlir import fx

from pluck_harness.compiler import compile_function, simulator

TOLERANCES = {torch.float16: 5e-3, torch.bfloat16: 4e-2, torch.float32: 1e-4, torch.float64: 1e-9}


class Call(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def open_sizes(dimensions):
    """`dynamic_shapes` that leave one size open: in each input, that of the dimension named."""
    size = torch.export.Dim("n", min=3, max=60)
    return (tuple(None if i is None else {i: size} for i in dimensions),)


def export(module, inputs, dimensions=None, **options):
    exported = fx.export_and_import(
        module,
        *inputs,
        output_type="linalg-on-tensors",
        dynamic_shapes=dimensions and open_sizes(dimensions),
        **options,
    )
    return exported.operation.get_asm(print_generic_op_form=True)


def to_numpy(x):
    """MLIR's integers have no sign."""
    if x.dtype == torch.bfloat16:
        return x.view(torch.int16).numpy().view(ml_dtypes.bfloat16)
    return x.detach().numpy().view(np.int8) if x.dtype == torch.uint8 else x.detach().numpy()


def compare(text, module, inputs):
    """Runs on the CPU and in the simulator, and gives the latter's outcome."""
    wanted = module(*inputs)
    simulator().set_option("SANITIZE", 1)
    for target in ("cpu", "sm_90"):
        outcome = compile_function(text, target, "main")(*map(to_numpy, inputs))
        assert not outcome.fault
        results = [wanted] if torch.is_tensor(wanted) else wanted
        for found, result in zip(outcome.results, results, strict=True):
            expected, tolerance = to_numpy(result), TOLERANCES.get(result.dtype, 0)
            assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
            np.testing.assert_allclose(
                found.astype("f8"), expected.astype("f8"), tolerance, tolerance, err_msg=target
            )
    return outcome

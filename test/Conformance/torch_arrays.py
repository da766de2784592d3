"""Between NumPy's arrays and PyTorch's tensors, bf16 included."""

import numpy as np
import torch

from pluck_harness.types import DTYPES

TORCH_TYPES = {
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "f64": torch.float64,
}


def to_numpy(tensor):
    tensor = tensor.detach().contiguous()
    if tensor.dtype == torch.bfloat16:
        return tensor.view(torch.int16).numpy().view(DTYPES["bf16"])
    return tensor.numpy()


def to_f64(array):
    return torch.from_numpy(array.astype(np.float64))

"""distilgpt2 with a top-k, exported as a PyTorch user would export it."""

from __future__ import annotations

import warnings

import torch
import transformers
from torch_mlir import fx

MODEL = "distilbert/distilgpt2"
PROMPT = "The heron stood in the shallows and"


class NextTokens(torch.nn.Module):
    """The five likeliest next tokens of each prompt: their probabilities and their ids."""

    def __init__(self) -> None:
        super().__init__()
        self.model = transformers.AutoModelForCausalLM.from_pretrained(
            MODEL, attn_implementation="eager"
        )
        self.requires_grad_(False).eval()

    def forward(self, ids: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        best = self.model(ids, use_cache=False).logits[:, -1].softmax(-1).topk(5)
        return best.values, best.indices


def export(model: torch.nn.Module, ids: torch.Tensor, dynamic: bool = False) -> str:
    shapes = [{1: torch.export.Dim("length", max=1024)}] if dynamic else None
    with warnings.catch_warnings(action="ignore"):
        module = fx.export_and_import(
            model, ids, output_type="linalg-on-tensors", dynamic_shapes=shapes
        )
    return str(module.operation.get_asm(print_generic_op_form=True, enable_debug_info=True))

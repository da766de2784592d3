"""`./dev demo --model`: distilgpt2 with a top-k, exported as a PyTorch user would export it."""

from __future__ import annotations

import re
import subprocess
import sys
import warnings

import numpy as np
import torch
import transformers
from torch_mlir import fx

from pluck_harness.compiler import tool

from .environment import BUILD

MODEL = "distilbert/distilgpt2"
PROMPT = "The heron stood in the shallows and"


class NextTokens(torch.nn.Module):  # type: ignore[misc]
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


def main() -> int:
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    model, ids = NextTokens(), tokenizer(PROMPT, return_tensors="pt").input_ids
    folder = BUILD / "demo"
    folder.mkdir(exist_ok=True)
    print(f"Exporting {MODEL} with torch-mlir, to {folder / 'distilgpt2.mlir'}", flush=True)
    (folder / "distilgpt2.mlir").write_text(export(model, ids))
    np.save(folder / "ids.npy", ids.numpy())

    def run(name: str, *flags: str) -> str:
        print(f"$ {name} distilgpt2.mlir", *flags, flush=True)
        command = [str(tool(name)), "distilgpt2.mlir", *flags]
        return subprocess.check_output(command, cwd=folder, text=True)

    quiet = "--mlir-elide-resource-strings-if-larger=0"
    raised = run("pluck-opt", "--allow-unregistered-dialect", "--raise-to-pluck", quiet)
    for op, types in re.findall(r"= (pluck\.\w+) .* : (.*)", raised):
        print(f"  {op} : {types}")
    run("pluck-run", "--input=ids.npy", "--output=chances.npy", "--output=tokens.npy")

    found = [np.load(folder / f"{name}.npy")[0] for name in ("chances", "tokens")]
    wanted = [result[0].numpy() for result in model(ids)]
    print(f"\n{PROMPT} ...\n{'Pluck':24}PyTorch")
    for i in range(len(found[0])):
        cells = (f"{p[i]:.4f} {tokenizer.decode(tokens[i])!r}" for p, tokens in (found, wanted))
        print("".join(cell.ljust(24) for cell in cells).rstrip())
    agree = np.allclose(found[0], wanted[0], 1e-3) and (found[1] == wanted[1]).all()
    return int(not agree)


if __name__ == "__main__":
    sys.exit(main())

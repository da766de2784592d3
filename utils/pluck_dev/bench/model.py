"""Times the compile of distilgpt2 as it is exported, and its call on the CPU beside PyTorch's."""

from __future__ import annotations

import os
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import torch
import transformers

import pluck
from pluck_harness.compiler import tool

from ..language_model import MODEL, PROMPT, NextTokens, export
from .cpu import median_seconds

# What a compile for sm_90 may take, and a call as a multiple of PyTorch's.
MOST_SECONDS, MOST_GB, MOST_RATIO = 60, 4, 3


def _compile(folder: Path, *flags: str) -> str:
    command = [str(tool("pluck-compile")), "model.mlir", "-o", ".", "--target=sm_90", *flags]
    start = time.perf_counter()
    process = subprocess.Popen(command, cwd=folder)
    # The kernel's own peak would start at that of this much larger process.
    peak = 0
    while process.poll() is None:
        for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
            peak = int(line.split()[1]) * 1024 if line.startswith("VmHWM") else peak
        time.sleep(0.02)
    if process.returncode != os.EX_OK:
        raise subprocess.CalledProcessError(process.returncode, command)
    seconds = time.perf_counter() - start
    return f"{seconds:.0f} s (≤ {MOST_SECONDS}), {peak / 1e9:.1f} GB (≤ {MOST_GB})"


def measure() -> list[list[str]]:
    """The lines of the table: a figure, and its values with static and with dynamic sizes."""
    model = NextTokens()
    ids = transformers.AutoTokenizer.from_pretrained(MODEL)(PROMPT, return_tensors="pt").input_ids
    columns = [
        [
            "Compile for sm_90",
            "The same with `--weights`",
            "Kernels",
            f"A prompt of {ids.shape[1]} tokens on the CPU",
            "PyTorch in eager mode",
            "Pluck's time over PyTorch's",
        ]
    ]
    for dynamic in (False, True):
        text = export(model, ids, dynamic)
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "model.mlir").write_text(text)
            compiles = [_compile(folder), _compile(folder, "--weights=w.safetensors")]
            kernels = (folder / "model.ptx").read_text().count(".entry")
            os.environ["PLUCK_CACHE_DIR"] = name
            ours = partial(pluck.compile(text).main, ids)
            torch.testing.assert_close(ours(), model.forward(ids), rtol=1e-3, atol=1e-5)
        own, peer = median_seconds([ours, partial(model.forward, ids)])
        times = [f"{own * 1e3:.0f} ms", f"{peer * 1e3:.0f} ms"]
        columns.append([*compiles, str(kernels), *times, f"{own / peer:.2f} (≤ {MOST_RATIO})"])
    return [list(line) for line in zip(*columns, strict=True)]

"""Other people's kernels in the simulator. Their headers come from their own packages."""

from __future__ import annotations

import ctypes
import subprocess
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np

from pluck_harness.compiler import simulator
from pluck_harness.program import Outcome, cuda_root
from pluck_harness.sampling_reference import list_requests
from pluck_harness.types import Array
from workloads.sampling import can_flashinfer_run, list_clauses
from workloads.shape import Shape

from ..environment import BUILD, ROOT, VENV

SOURCES = Path(__file__).parent / "peer_sources"
TOP_K = {"FlashInfer": "flashinfer_top_k", "CUB": "cub_top_k"}
SAMPLING = "flashinfer_sampling"
# The peers run part of a large batch. CUB takes a row at a time.
MOST_SCORES = {"FlashInfer": 2**25, "CUB": 2**19}
# All of FlashInfer's blocks for a row must fit the chip together, or they deadlock.
LONGEST_ROW = {"FlashInfer": 2**22, "CUB": 2**31}
LARGEST_K = {"FlashInfer": 2048, "CUB": 2**31}
SIMULATOR = BUILD / "lib" / "sim"
RUNTIME = ROOT / "lib/Simulator/Runtime/Runtime.cpp"


def compile_peer(source: Path, output: Path, flags: list[str]) -> None:
    packages = VENV / "peers"
    nvidia = packages / "nvidia/cu13/include"
    data = packages / "flashinfer/data"
    includes = [nvidia / "cccl", nvidia, data / "include", data / "cutlass/include"]
    command = [str(cuda_root() / "bin/nvcc"), "-std=c++17", "-O3", "-shared", "-Xcompiler=-fPIC"]
    command += [
        "--expt-relaxed-constexpr",
        "--diag-suppress=177",
        *(f"-I{path}" for path in includes),
        *flags,
    ]
    output.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run([*command, str(source), "-o", str(output)], check=True)


def build_for_simulator(source: Path, arch: str = "compute_90", flags: Iterable[str] = ()) -> None:
    """The library holds its runtime, since PyTorch loads NVIDIA's by the same name."""
    output = BUILD / "peers" / f"{source.stem}.so"
    newest = max(p.stat().st_mtime for p in (source, RUNTIME, VENV / "peers/peers.installed"))
    if not output.exists() or output.stat().st_mtime < newest:
        print(f"building {source.stem}\n", end="", flush=True)
        ptx_only = ["--no-compress", f"-gencode=arch={arch},code={arch}"]
        runtime = ["--cudart=none", str(RUNTIME), "-Xlinker=-Bsymbolic"]
        compile_peer(source, output, [*flags, *ptx_only, *runtime, f"-L{SIMULATOR}", "-lcuda"])


def build(names: Iterable[str] = (*TOP_K.values(), SAMPLING)) -> None:
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(build_for_simulator, (SOURCES / f"{name}.cu" for name in names)))


def load(name: str) -> ctypes.CDLL:
    simulator()
    return ctypes.CDLL(str(BUILD / "peers" / f"{name}.so"))


def _top_k(name: str, shape: Shape, scores: Array) -> tuple[Outcome, Shape]:
    sim, library = simulator(), load(TOP_K[name])
    rows, size, k = shape.sizes
    rows = min(rows, max(1, MOST_SCORES[name] // max(size, 8192)))
    size = min(size, LONGEST_ROW[name])
    scores, scratch = scores[:rows, :size], 1 << 26
    indices = np.empty((rows, k), np.int32)
    addresses = [sim.allocate(n) for n in (scores.nbytes, indices.nbytes, indices.nbytes, scratch)]
    sim.write(addresses[0], scores)
    sim.call("cuMemsetD8_v2", addresses[3], 0, 1 << 20)
    sim.take_log()
    *arrays, memory = map(ctypes.c_void_p, addresses)
    flags = [shape.element == "bf16", not shape.variant]
    status = library.top_k(*arrays, rows, size, k, *flags, memory, ctypes.c_size_t(scratch))
    log = sim.take_log()
    sim.read(addresses[2], indices)
    for address in addresses:
        sim.free(address)
    if status != 0:
        raise RuntimeError(f"{name} failed on {shape.name} with error {status}")
    last = scores[-1].astype(np.float32)
    if not np.array_equal(np.sort(last[indices[-1]]), np.sort(last)[-k:]):
        raise RuntimeError(f"{name} gave a wrong answer on {shape.name}")
    return Outcome([], "", log), replace(shape, sizes=(rows, size, k))


def _sample(shape: Shape, inputs: list[Array]) -> tuple[Outcome, Shape]:
    sim, (rows, size) = simulator(), shape.sizes
    logits, _, *others = inputs
    clauses = dict(zip(list_clauses(shape), others, strict=True))
    tokens = np.zeros(rows, np.int32)
    arrays = [logits, *map(clauses.get, ("temperature", "top_k", "top_p")), tokens]
    addresses = [0 if x is None else sim.allocate(x.nbytes) for x in arrays]
    for address, x in zip(addresses, arrays, strict=True):
        if x is not None:
            sim.write(address, x)
    scratch = sim.allocate((3 << 20) + 2 * logits.nbytes)
    sim.call("cuMemsetD8_v2", scratch, 0, 1 << 20)
    sim.take_log()
    status = load(SAMPLING).sample(
        *map(ctypes.c_void_p, addresses), rows, size, ctypes.c_void_p(scratch)
    )
    log = sim.take_log()
    sim.read(addresses[-1], tokens)
    for address in filter(None, [*addresses, scratch]):
        sim.free(address)
    if status != 0:
        raise RuntimeError(f"FlashInfer failed on {shape.name} with error {status}")
    last = list_requests(logits, inputs[1], **clauses)[-1]
    if logits[-1, tokens[-1]] < last.find_cutoff(1e-3):
        raise RuntimeError(f"FlashInfer drew a dropped token on {shape.name}")
    return Outcome([], "", log), shape


def copy(shape: Shape) -> tuple[Outcome, Shape]:
    sim = simulator()
    addresses = [sim.allocate(shape.signature.floor_bytes // 2) for _ in range(2)]
    sim.take_log()
    sim.call("cuMemcpyDtoD_v2", *addresses, shape.signature.floor_bytes // 2)
    for address in addresses:
        sim.free(address)
    return Outcome([], "", sim.take_log()), shape


def run(shape: Shape, inputs: list[Array]) -> dict[str, tuple[Outcome, Shape]]:
    """Each peer's counters, and the shape that it ran, which may have fewer rows."""
    if shape.op == "top_k":
        return (
            {
                name: _top_k(name, shape, inputs[0])
                for name in TOP_K
                if shape.sizes[2] <= LARGEST_K[name]
            }
            if shape.target == "sm_90"
            else {}
        )
    if can_flashinfer_run(shape):
        return {"FlashInfer": _sample(shape, inputs)}
    moves = ("dispatch", "quantized_dispatch", "re_routing", "combine")
    return {"copy": copy(shape)} if shape.op in moves else {}

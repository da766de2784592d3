"""The kit's programs, and their estimates. Each function here runs in a process of a pool."""

from __future__ import annotations

import fcntl
import functools
import hashlib
import json
import subprocess
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path

from gpu_kit.jobs import Job
from pluck_harness.compiler import generate, load_function, simulator, tool
from pluck_harness.program import build_library
from pluck_harness.types import Array
from workloads import FAMILIES
from workloads.sampling import can_flashinfer_run
from workloads.shape import Shape

from ..bench import estimates, peers


@dataclass(frozen=True)
class Store:
    """A folder for each program, named by the hash of its C and its header."""

    folder: Path

    def generate(self, shape: Shape, *flags: str) -> str:
        with tempfile.TemporaryDirectory(dir=self.folder) as work:
            source = generate(shape.signature.program, shape.target, Path(work, "new"), flags)
            # A copy of f16 and one of bf16 differ only in the header.
            text = source.read_bytes() + source.with_suffix(".h").read_bytes()
            name = hashlib.sha256(text).hexdigest()[:16]
            # Shapes with dynamic sizes can have the same program, and another process may have it.
            try:
                source.parent.rename(self.folder / name)
            except OSError:
                if not (self.folder / name).exists():
                    raise
        return name

    def build(self, name: str) -> Path:
        """Gives the program's folder, with prog.so in it."""
        folder = self.folder / name
        with (folder / "prog.mlir").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (folder / "prog.so").exists():
                build_library(folder / "prog.c", ["-O1", "-s"])
        return folder


@functools.lru_cache(1)
def _inputs(shape: Shape) -> list[Array]:
    return shape.make_inputs()


def _simulated_inputs(shape: Shape) -> list[Array]:
    return _inputs(replace(shape.for_simulator(), target="", is_dynamic=False))


def _estimate(store: Store, job: Job, shape: Shape, *flags: str) -> Job:
    """Runs the job's program, or that for the sizes that the simulator can afford."""
    small = shape.for_simulator()
    name = job.program if small == shape else store.generate(small, *flags)
    simulator().set_option("SANITIZE", 0)
    function = load_function(store.build(name), shape.target)
    log = function(*_simulated_inputs(shape), *small.signature.scalars).log
    scale = estimates.scale_between(small, shape)
    return replace(job, estimated_us=round(estimates.total(log, scale), 2), is_scaled=scale != 1)


def _list_settings(shape: Shape) -> list[str]:
    """Every value but the default, for each tunable of the shape's family."""
    command = [str(tool("pluck-compile")), "--list-tunables", f"--target={shape.target}"]
    tunables = json.loads(subprocess.check_output(command))
    (module,) = (f for f in FAMILIES if shape.name in [s.name for s in f.BENCH + f.SMALL])
    family = module.__name__.split(".")[-1]
    family = {"decoding": "attention", "sampling": "top_k"}.get(family, family)
    return [
        f"{key}={value}"
        for key, tunable in tunables.items()
        # A card has one count of multiprocessors, and other tunables scale it.
        if key.startswith(family) and "multiprocessors" not in key
        for value in tunable["values"]
        if value != tunable["value"]
    ]


@dataclass
class Prepared:
    """All for one shape. The jobs have no part yet."""

    shape: Shape
    # The chip's static build is the first.
    builds: list[Job] = field(default_factory=list)
    variants: list[Job] = field(default_factory=list)
    peers: dict[str, Job] = field(default_factory=dict)


def _estimate_peers(shape: Shape, with_libraries: bool) -> dict[str, Job]:
    runs = {} if shape.op.startswith("attention") else {"copy": peers.copy(shape)}
    is_top_k = shape.op == "top_k" and shape.element in ("f32", "bf16")
    if with_libraries and (is_top_k or can_flashinfer_run(shape)):
        simulator().set_option("CHIP", "sm_90")
        runs |= peers.run(replace(shape, target="sm_90"), _simulated_inputs(shape))
    return {
        name: Job(
            "",
            shape.name,
            name,
            estimated_us=round(estimates.of_peer(name, run.log, ran, shape), 2),
            is_scaled=ran.sizes != shape.sizes,
        )
        for name, (run, ran) in runs.items()
    }


def prepare(
    store: Store, shape: Shape, is_timed: bool, is_swept: bool, with_libraries: bool
) -> Prepared:
    prepared = Prepared(shape)
    portable = "sm_90" if shape.target == "sm_90a" else "sm_80"
    for target in dict.fromkeys([shape.target, portable]):
        for sizes in ("static", "dynamic"):
            build = replace(shape, target=target, is_dynamic=sizes == "dynamic")
            job = Job(
                "", shape.name, f"{target} {sizes}", store.generate(build), target, build.is_dynamic
            )
            prepared.builds.append(_estimate(store, job, build) if is_timed else job)
    if is_timed:
        prepared.peers = _estimate_peers(shape, with_libraries)
    default = prepared.builds[0]
    known = {default.program: default}
    for setting in _list_settings(shape) if is_swept else []:
        name = store.generate(shape, f"--tune={setting}")
        if name not in known:
            known[name] = _estimate(
                store, replace(default, program=name), shape, f"--tune={setting}"
            )
        if name != default.program:
            prepared.variants.append(
                replace(known[name], subject=setting, baseline=default.program)
            )
    return prepared


def prepare_ranges(store: Store, shapes: list[Shape]) -> list[Job]:
    """Few of these dynamic builds differ."""
    names: dict[str, str] = {}
    jobs = []
    for shape in shapes:
        if (text := shape.signature.program) not in names:
            names[text] = store.generate(shape)
        subject = f"{shape.target} dynamic"
        jobs.append(Job("time-range", shape.name, subject, names[text], shape.target, True))
    return jobs


def assemble(store: Store, job: Job) -> Job:
    """A variant with ptxas's code, so that the card's time does not go to the driver's compile."""
    shape = replace(job.shape, target=job.target)
    return replace(job, program=store.generate(shape, f"--tune={job.subject}", "--cubin"))

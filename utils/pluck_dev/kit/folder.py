"""Writes the kit's folder."""

from __future__ import annotations

import functools
import importlib.metadata
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

from gpu_kit.jobs import RESULTS, Job, write_jobs
from workloads import ALL

from ..bench import peers
from ..environment import BUILD, ROOT
from . import plan, programs

PYTHONS = ("3.11", "3.12", "3.13", "3.14")
_PACKAGES = ("gpu_kit", "pluck_harness", "workloads")


def _copy_sources(folder: Path) -> None:
    """Only what an earlier kit wrote is replaced, and its results stay."""
    if (
        folder.exists()
        and {x.name for x in folder.iterdir()} - {RESULTS}
        and not (folder / "gpu_kit").exists()
    ):
        sys.exit(f"dev: {folder} holds files, and is no kit; choose another folder")
    for name in (*_PACKAGES, "peers", "python"):
        shutil.rmtree(folder / name, ignore_errors=True)
    for name in _PACKAGES:
        shutil.copytree(
            ROOT / "utils" / name, folder / name, ignore=shutil.ignore_patterns("__pycache__")
        )
    (folder / "gpu_kit/run.py").replace(folder / "run.py")


def _add_package(folder: Path, targets: list[str], versions: tuple[str, ...]) -> None:
    """The Python package with its calls compiled, and nanobind's part for each Python."""
    paths = os.pathsep.join(map(str, [ROOT / "utils", BUILD / "python"]))
    variables = os.environ | {
        "PYTHONPATH": paths,
        "PLUCK_CACHE_DIR": str(BUILD / "python-cache"),
        "PLUCK_TUNING": "",
    }
    subprocess.run(
        [sys.executable, "-m", "gpu_kit.package", str(folder), *targets], env=variables, check=True
    )
    backend = f"nanobind-backend=={importlib.metadata.version('nanobind-backend')}"
    for version in versions:
        with tempfile.TemporaryDirectory() as work:
            flags = [
                "--disable-pip-version-check",
                "--only-binary=:all:",
                f"--python-version={version}",
            ]
            subprocess.run(
                [sys.executable, "-m", "pip", "download", "-q", *flags, "-d", work, backend],
                check=True,
            )
            for wheel in Path(work).iterdir():
                shutil.unpack_archive(wheel, folder, "zip")


def _add_peer(folder: Path, name: str, chip: str, small: bool) -> None:
    folder.mkdir(exist_ok=True)
    source = peers.TOP_K.get(name, name)
    if small:
        shutil.copy(BUILD / "peers" / f"{source}.so", folder / f"{name}.so")
        return
    virtual = chip.replace("sm", "compute")
    flags = [f"-gencode=arch={virtual},code=[{chip},{virtual}]"]
    peers.compile_peer(peers.SOURCES / f"{source}.cu", folder / f"{name}.so", flags)


def write_kit(
    folder: Path, *, small: bool, chip: str, word: str, variants: int, with_peers: bool
) -> list[Job]:
    """`small` is for the simulator. Only shapes whose name or op holds `word` are taken."""
    cases = plan.FOR_THE_SIMULATOR if small else plan.FOR_A_CARD
    names = {*cases.small, *cases.timed, *cases.large}
    shapes = [
        replace(s, target=chip) for s in ALL if s.name in names and word in f"{s.name} {s.op}"
    ]
    on_hopper = plan.SMALL_ON_HOPPER + cases.timed_on_hopper if chip == "sm_90" else []
    shapes += [s for s in ALL if s.name in on_hopper and word in f"{s.name} {s.op}"]
    ranges = [replace(s, target=chip) for s in cases.ranges if word in f"{s.name} {s.op}"]
    if not shapes + ranges:
        sys.exit(f"dev: no shape matches; there are: {', '.join(sorted(names))}")
    _copy_sources(folder)
    if with_peers:
        peers.build()
    cores = len(os.sched_getaffinity(0))
    with (
        tempfile.TemporaryDirectory(dir=BUILD) as work,
        ProcessPoolExecutor(cores, get_context("spawn")) as pool,
    ):
        store = programs.Store(Path(work))
        versions = (f"3.{sys.version_info.minor}",) if small else PYTHONS
        extras = [pool.submit(_add_package, folder / "python", [chip, "sm_80"], versions)]
        for name in [*peers.TOP_K, peers.SAMPLING] if with_peers else []:
            extras.append(pool.submit(_add_peer, folder / "peers", name, chip, small))
        range_builds = pool.submit(programs.prepare_ranges, store, ranges)
        # The longest start first.
        futures = {
            s.name: pool.submit(
                programs.prepare,
                store,
                s,
                s.name in cases.timed + cases.timed_on_hopper,
                s.name in cases.swept and variants > 0,
                with_peers,
            )
            for s in reversed(shapes)
        }
        for i, (name, future) in enumerate(futures.items()):
            if future.exception():
                pool.shutdown(cancel_futures=True)
            future.result()
            print(f"[{i + 1}/{len(shapes)}] {name}", flush=True)
        prepared = [futures[shape.name].result() for shape in shapes]
        jobs = plan.list_jobs(cases, prepared, with_peers)
        jobs += plan.list_range_jobs(range_builds.result(), with_peers)
        tried = sum(len(each.variants) for each in prepared)
        chosen = plan.choose_variants(prepared, variants)
        print(
            f"The estimate chose {len(chosen)} of {tried} variants.",
            flush=True,
        )
        jobs += pool.map(functools.partial(programs.assemble, store), chosen)
        with zipfile.ZipFile(folder / "programs.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            for built in pool.map(store.build, sorted({job.program for job in jobs} - {""})):
                for name in ("prog.so", "prog.h"):
                    archive.write(built / name, f"{built.name}/{name}")
        for extra in extras:
            extra.result()
    write_jobs(folder, jobs)
    return jobs

"""The whole GPU kit on the simulator, and a planted defect for each of its kinds of check."""

import itertools
import json
import os
import re
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from filelock import FileLock

from gpu_kit import answers, peers
from gpu_kit.device import Device
from gpu_kit.jobs import SHARES, read_jobs, read_results, write_jobs
from pluck_dev.environment import VENV, install_python
from pluck_dev.kit.folder import write_kit
from pluck_dev.kit.programs import Store
from pluck_harness.compiler import BUILD, generate
from pluck_harness.program import build_library
from samples import sample
from workloads import RANGES, SMALL

ROOT = Path(__file__).parents[2]
SIMULATOR = str(BUILD / "lib/sim/libcuda.so.1")
SHAPES = {shape.name: shape for shape in SMALL}

# Stands in for compute-sanitizer and ncu. It has the simulator's sanitizer, and knows no filter.
TOOL = """#!/bin/sh
while true; do
  case $1 in
    --tool=memcheck|--tool=racecheck|--error-exitcode=9|--section=*|--clock-control=none) shift;;
    -*) exit 2;;
    *) break;;
  esac
done
echo "the report"
PLUCK_SIM_SANITIZE=1 exec "$@"
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory, worker_id):
    """One kit serves all of pytest's processes."""
    base = tmp_path_factory.getbasetemp()
    folder = (base if worker_id == "master" else base.parent) / "kit"
    with FileLock(f"{folder}.lock"):
        if not (folder / "jobs.json").exists():
            install_python("peers", VENV / "peers")
            write_kit(folder, small=True, chip="sm_90", word="", variants=4, with_peers=True)
    return folder


@pytest.fixture
def kit(built, tmp_path):
    return shutil.copytree(built, tmp_path / "kit")


@pytest.fixture
def run(kit, tmp_path):
    """Nothing of Pluck's is on its paths, and it has no C compiler unless PyTorch needs one."""
    (tmp_path / "bin").mkdir()
    for name in ("compute-sanitizer", "ncu"):
        (tmp_path / "bin" / name).write_text(TOOL)
        (tmp_path / "bin" / name).chmod(0o755)
    variables = os.environ | {
        "PATH": f"{tmp_path}/bin:{os.environ['PATH']}",
        "PYTHONPATH": "",
        "CC": "no-cc",
        "OMP_NUM_THREADS": "1",
        "PLUCK_CACHE_DIR": str(tmp_path / "cache"),
        "PLUCK_SIM_SANITIZE": "0",
    }

    def call(*arguments):
        folders = [f"--out={tmp_path}/out", f"--work={tmp_path}/work", f"--simulator={SIMULATOR}"]
        done = subprocess.run(
            [sys.executable, kit / "run.py", *folders, *arguments],
            env=variables,
            stdout=subprocess.PIPE,
            text=True,
        )
        print(done.stdout)
        assert done.returncode == (not done.stdout.endswith(" 0 failed\n"))
        call.printed = done.stdout
        return read_results(tmp_path / "out/results.jsonl")

    return call


def keep(kit, part, *cases):
    """Leaves the kit the first job of each case."""
    jobs = [next(j for j in read_jobs(kit) if (j.part, j.case) == (part, case)) for case in cases]
    write_jobs(kit, jobs)
    return jobs


def plant(job, tmp_path, old, new):
    """Puts a changed program where the kit would unpack the job's."""
    source = generate(job.shape.signature.program, job.target, tmp_path / "work" / job.program)
    changed, count = re.subn(old, new, source.read_text())
    assert count
    source.write_text(changed)
    build_library(source)


def statuses(results):
    return [result.status for result in results]


def test_the_whole_kit_in_steps(run, kit, tmp_path):
    # Each of the sanitizer's jobs starts a process, only to repeat a check.
    jobs = read_jobs(kit)
    sanitized = sample([job for job in jobs if job.part == "sanitize"], 12)
    write_jobs(kit, [job for job in jobs if job.part != "sanitize" or job in sanitized])
    first = run("--seconds=15")
    assert first and "jobs are left" in run.printed
    # The next step is on a fresh machine, to which only the kit's folder travels.
    for name in ("work", "out"):
        shutil.rmtree(tmp_path / name)
    results = run("--seconds=2000")
    assert "jobs are left" not in run.printed
    assert results[: len(first)] == first
    assert len({result.job for result in results}) == len(results)
    assert list(dict.fromkeys(result.job.part for result in results)) == list(SHARES)
    assert all(r.status == "passed" or (r.job.is_peer and r.status == "skipped") for r in results)

    checks = [result for result in results if result.job.part == "check"]
    builds = {f"{chip} {sizes}" for chip in ("sm_80", "sm_90") for sizes in ("static", "dynamic")}
    portable = [name for name, shape in SHAPES.items() if shape.target == "sm_90"]
    assert {(r.job.case, r.job.subject) for r in checks} == {*itertools.product(portable, builds)}
    checks += [result for result in results if result.job.part == "check-sm_90a"]
    files = (ROOT / "lib/Kernels").rglob("*.cpp")
    sources = "".join(path.read_text() for path in files if path.parent.name != "Tuning")
    names = r'"((?:top|embedding|moe|attention|sort|scan|softmax)_\w+|elements\w*|product|copy)"'
    kernels = set(re.findall(names, sources))
    launched = {name for result in checks for name in result.kernels.split()}
    assert {re.sub(r"_\d+$", "", name) for name in launched} | launched >= kernels > {"product"}

    timed = [result for result in results if result.us]
    rivals = {
        name for table in (peers.EAGER, peers.COMPILED) for op in table.values() for name in op
    }
    assert {r.job.subject for r in timed if r.job.is_peer} == {
        *rivals,
        *peers.LIBRARIES,
        "copy",
    } - {"FlashInfer's decoding"}
    ours = [result.job for result in timed if not result.job.is_peer]
    assert all(job.estimated_us > 2 for job in ours if job.part != "time-range")
    assert {job.shape.op for job in ours if job.part == "time-range"} == {
        shapes[0].op for shapes in RANGES.values()
    }
    assert all(
        "top_k" in r.kernels for r in results if (r.job.part, r.job.case) == ("python", "top_k")
    )
    assert (tmp_path / "out/profiles.txt").read_text().count("the report") == 4
    assert "say nothing of a GPU" in run.printed and "Target on an H100" in run.printed
    assert isinstance(json.loads((tmp_path / "out/tuning.json").read_text()), dict)
    assert run() == results


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (r"st\.global\.v4.*?;", "", "the bits of a result differ"),
        (r"ret;", "trap;", "CallError"),
        (
            r"const CUlaunchConfig config",
            "__builtin_trap(); const CUlaunchConfig config",
            "ended with status -4",
        ),
        (
            r"const CUlaunchConfig config",
            "for (;;) {} const CUlaunchConfig config",
            "did not end in 20 seconds",
        ),
    ],
)
def test_a_failure_does_not_stop_the_rest(run, kit, tmp_path, old, new, message):
    plant(keep(kit, "check", "narrow-rows", "wide-rows")[0], tmp_path, old, new)
    results = run("--job-seconds=20")
    assert statuses(results) == ["failed", "passed"]
    assert message in results[0].text


def test_workers_share_the_checks(run, kit, tmp_path):
    jobs = keep(kit, "check", "narrow-rows", "wide-rows", "warp")
    plant(jobs[0], tmp_path, r"ret;", "trap;")
    found = sorted((result.job.case, result.status) for result in run("--workers=2"))
    assert found == [("narrow-rows", "failed"), ("warp", "passed"), ("wide-rows", "passed")]


def test_a_wrong_answer_in_a_range_gets_no_time(run, kit, tmp_path):
    case = next(job.case for job in read_jobs(kit) if job.case.startswith("Lookup: "))
    plant(*keep(kit, "time-range", case), tmp_path, r"st\.global.*?;", "")
    assert [(result.status, result.us) for result in run()] == [("failed", None)]


def test_generated_c_that_ignores_its_stream_is_found(run, kit, tmp_path):
    plant(*keep(kit, "repeat", "warp"), tmp_path, r"\(CUstream\)call->stream", "NULL")
    assert statuses(run()) == ["failed"]


def test_a_package_that_ignores_the_stream_is_found(run, kit):
    keep(kit, "python", "top_k", "stream")
    source = kit / "python/pluck/_program.py"
    source.write_text(source.read_text().replace("kind.stream(gpu)", "0"))
    results = run()
    assert statuses(results) == ["passed", "failed"]
    assert "not queued on the current stream" in results[1].text


def test_the_sanitizer_sees_a_kernel_of_any_name(run, kit, tmp_path):
    (job,) = keep(kit, "sanitize", "plain-product")
    plant(job, tmp_path, r"(?s)(\.entry product.*?)bar\.sync[^;]*;", r"\1")
    (result,) = run()
    assert result.status == "failed"
    assert "kernel product" in result.text


@pytest.mark.parametrize("element", ["bf16", "f16", "f32"])
def test_an_error_of_a_tenth_in_attention_is_found(element):
    """Each row names 1000 keys, so the results are small."""
    shape = replace(SHAPES["band"], element=element, sizes=(1, 1, 1, 1000, 32, 1000 * 2000))
    wanted = answers.expected(shape, answers.make_inputs(shape, "cpu"))
    answers.require_equal(shape, wanted, wanted)
    for i in range(3):
        wrong = [x.clone() for x in wanted]
        wrong[i][:, :, 500] *= 1.1
        with pytest.raises(AssertionError, match="elements differ"):
            answers.require_equal(shape, wrong, wanted)


def test_a_compile_in_any_first_call_is_not_timed(tmp_path):
    def make_call():
        delays = [0.1]
        return lambda: time.sleep(delays.pop()) if delays else None

    assert Device(SIMULATOR, tmp_path).time([make_call() for _ in range(21)])[0] < 2000


def test_jax_compiles_before_it_is_called(tmp_path):
    import jax

    events = []
    jax.monitoring.register_event_duration_secs_listener(lambda name, *_, **__: events.append(name))
    call = peers.make("JAX with dispatch", None, SHAPES["block"], [torch.randn(3, 3000)])
    assert any("compile" in name for name in events)
    events.clear()
    call()
    assert events == []


def test_programs_that_differ_only_in_their_types_are_kept_apart(tmp_path):
    shapes = [replace(SHAPES["narrow-rows"], element=x, is_dynamic=True) for x in ("f16", "bf16")]
    assert len({Store(tmp_path).generate(shape) for shape in shapes}) == 2

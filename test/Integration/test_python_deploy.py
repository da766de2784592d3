"""The Python package without its compiler, and with a tuning."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from pluck_harness.compiler import BUILD

PRELUDE = """import numpy as np, pluck
from gpu_arrays import from_gpu, simulator, to_gpu
x = np.float32([[1, 9, 5]])
many = np.tile(x, (50000, 1))
"""
ON_THE_GPU = (
    "print(from_gpu(pluck.top_k(to_gpu(many), 2)[1])[:1], simulator().take_log()[-2]['threads'])"
)


@pytest.fixture
def run(tmp_path):
    def call(script, package=BUILD / "python", **environment):
        paths = [package, Path(__file__).parent, Path(__file__).parents[2] / "utils"]
        variables = {"PYTHONPATH": os.pathsep.join(map(str, paths)), "PLUCK_CACHE_DIR": "cache"}
        done = subprocess.run(
            [sys.executable, "-c", PRELUDE + script],
            cwd=tmp_path,
            env=os.environ | variables | environment,
            capture_output=True,
            text=True,
        )
        return done.stdout + done.stderr

    return call


def test_a_deployed_copy_needs_no_compiler(run, tmp_path):
    kind = "tensor<1x3xf32>"
    program = f"pluck.compile('func.func @f(%x: {kind}) -> {kind} {{return %x : {kind}}}').f(x)"
    assert run(f"pluck.top_k(x, 1); {program}; pluck.deploy('site', ['sm_90'], cubin=True)") == ""
    shutil.rmtree(tmp_path / "cache")
    files = list((tmp_path / "site").rglob("*"))
    assert not any(path.is_symlink() or path.name == "pluck-compile" for path in files)
    assert sum(path.stat().st_size for path in files) < 10 * 2**20

    bare = {"package": tmp_path / "site", "CC": "no-cc"}
    assert run(f"{ON_THE_GPU}; print({program})", **bare) == "[[1 2]] 128\n[[1. 9. 5.]]\n"
    elsewhere = "pluck._request._processor = lambda: 'another'; print(pluck.top_k(x, 2)[1])"
    assert run(elsewhere, **bare) == "[[1 2]]\n"
    assert "CompileError: this copy of Pluck has no compiler" in run("pluck.top_k(x[0], 1)", **bare)
    # The ordinary cache serves it too.
    assert run("pluck.top_k(x[0], 1)") == run("pluck.top_k(x[0], 1)", **bare) == ""


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("pluck.deploy('site')", "there is nothing to deploy"),
        ("pluck.deploy('site', 'sm_90')", "requires a list of targets"),
        (
            "pluck.top_k(x, 1); import os; os.makedirs('site/pluck'); pluck.deploy('site')",
            "FileExistsError",
        ),
    ],
)
def test_a_wrong_deploy_is_refused(run, script, message):
    assert message in run(script)


def test_a_tuning_is_part_of_the_caches_key(run, tmp_path):
    for threads in (64, 256):
        (tmp_path / "t.json").write_text(f'{{"top_k.team_threads": {threads}}}')
        assert run(ON_THE_GPU, PLUCK_TUNING="t.json") == f"[[1 2]] {threads}\n"
    (tmp_path / "saved.json").write_bytes(b'\xef\xbb\xbf{\r\n"top_k.team_threads":256}\r\n')
    assert run(ON_THE_GPU, PLUCK_TUNING="saved.json", CC="no-cc") == "[[1 2]] 256\n"
    assert run("print(pluck.top_k(x, 2)[1])", PLUCK_TUNING="t.json") == "[[1 2]]\n"
    (tmp_path / "t.json").write_text('{"top_k.nothing": 1}')
    assert "t.json: there is no tunable 'top_k.nothing'" in run(ON_THE_GPU, PLUCK_TUNING="t.json")
    assert "cannot read the file of PLUCK_TUNING" in run(ON_THE_GPU, PLUCK_TUNING="missing.json")


def test_a_target_for_one_chip_is_taken_only_by_name(run, tmp_path):
    def list_targets():
        code = b"".join(path.read_bytes() for path in tmp_path.rglob("*.so"))
        return set(re.findall(rb"\.target (\w+)", code))

    assert run(ON_THE_GPU).startswith("[[1 2]]")
    assert list_targets() == {b"sm_90"}
    assert run(ON_THE_GPU, PLUCK_TARGET="sm_90a").startswith("[[1 2]]")
    assert list_targets() == {b"sm_90", b"sm_90a"}
    refusal = run(ON_THE_GPU, PLUCK_TARGET="sm_90a", PLUCK_SIM_CHIP="sm_100")
    assert "on a GPU of sm_100, but found 'sm_90a'" in refusal

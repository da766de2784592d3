"""The installed package, after it was moved."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from pluck_harness.compiler import BUILD
from pluck_harness.program import cuda_root

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "docs" / "examples" / "compiler"


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.fixture
def prefix(tmp_path):
    run("cmake", "--install", BUILD, "--prefix", tmp_path / "first")
    return (tmp_path / "first").rename(tmp_path / "moved")


def test_nothing_points_back(prefix):
    for path in (prefix / "lib" / "cmake").rglob("*.cmake"):
        assert str(ROOT) not in path.read_text()
        assert "first" not in path.read_text().replace("first ", "")
    for path in (*prefix.glob("bin/*"), *prefix.glob("lib/**/*.so*")):
        assert str(ROOT) not in run("readelf", "-d", path)


@pytest.mark.parametrize(("compiler", "device"), [("g++", "cpu"), ("clang++-22", "sim")])
def test_example_compiler(prefix, tmp_path, compiler, device):
    source = shutil.copytree(EXAMPLE, tmp_path / "source")
    options = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DCMAKE_CXX_COMPILER={compiler}"]
    run("cmake", "-GNinja", "-S", source, "-B", tmp_path / "out", *options)
    run("cmake", "--build", tmp_path / "out")
    (tmp_path / "shop.mlir").write_text(
        run(tmp_path / "out" / "recc", source / "shop.mlir", "pluck")
    )
    np.save(tmp_path / "ratings.npy", np.float32([[1, 5, 3], [9, 0, 9]]))
    np.save(tmp_path / "users.npy", np.int32([1, 0]))
    flags = f"shop.mlir --device {device} --input ratings.npy --input users.npy --output items.npy"
    run(prefix / "bin" / "pluck-run", *flags.split(), cwd=tmp_path)
    assert np.load(tmp_path / "items.npy").tolist() == [[0, 2], [1, 2]]


def test_add_subdirectory(tmp_path):
    """Compiles the example. Building the libraries would take minutes, so that is a dry run."""
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.25)\nproject(Host C CXX)\n"
        f'add_subdirectory("{ROOT}" pluck)\nadd_subdirectory("{EXAMPLE}" recc)\n'
    )
    options = [f"-DPLUCK_CUDA_ROOT={cuda_root()}", "-DCMAKE_CXX_COMPILER=clang++-22"]
    run("cmake", "-GNinja", "-S", tmp_path, "-B", tmp_path / "out", *options)
    run("ninja", "PluckGenerated", "recc/CMakeFiles/recc.dir/recc.cpp.o", cwd=tmp_path / "out")
    assert "libPluckPipelines.a" in run("ninja", "-n", "recc/recc", cwd=tmp_path / "out")

"""Installs what Pluck needs, and builds it. Uses only the standard library."""

from __future__ import annotations

import os
import platform
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
VENV = ROOT / ".venv"
PYTHON = VENV / "bin" / "python"
LLVM = Path("/usr/lib/llvm-22")

# Each Debian package, and a file or a command that shows it is there.
PACKAGES: dict[str, str | Path] = {
    "libmlir-22-dev": LLVM / "lib/cmake/mlir",
    "mlir-22-tools": LLVM / "bin/mlir-tblgen",
    "llvm-22-dev": LLVM / "lib/cmake/llvm",
    "llvm-22-tools": LLVM / "bin/FileCheck",
    "libomp-22-dev": LLVM / "lib/libomp.so",
    "clang-22": "clang++-22",
    "lld-22": LLVM / "bin/ld.lld",
    "g++": "g++",
    "openmpi-bin": "mpirun",
    "libopenmpi-dev": "usr/lib/" + platform.machine() + "-linux-gnu/openmpi/include/mpi.h",
    "python3-dev": Path(sysconfig.get_path("include"), "Python.h"),
    "cmake": "cmake",
    "ninja-build": "ninja",
    "ccache": "ccache",
}
LINT_PACKAGES = {"clang-tidy-22": "clang-tidy-22", "clang-format-22": "clang-format-22"}


def run(*command: str | Path) -> None:
    if subprocess.run(command, cwd=ROOT).returncode != 0:
        sys.exit(f"dev: failed: {' '.join(map(str, command))}")


def _apt_install(names: list[str]) -> None:
    listed = " ".join(names)
    sudo = [] if os.geteuid() == 0 else ["sudo"]
    if not shutil.which("apt-get") or (sudo and not shutil.which("sudo")):
        sys.exit(
            f"dev: install these Debian packages, or your system's equivalents: {listed}\n"
            "To build with an MLIR 22 of your own, see docs/development.md."
        )
    print(f"dev: installing with apt-get: {listed}", flush=True)
    apt = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq", "-oDpkg::Use-Pty=0"]
    run(*apt, "update")
    run(*apt, "install", "-y", "--no-install-recommends", *names)


def install_packages(lint: bool = False) -> None:
    wanted = {**PACKAGES, **(LINT_PACKAGES if lint else {})}
    missing = [
        name
        for name, sign in wanted.items()
        if not (shutil.which(sign) or Path("/", sign).exists())
    ]
    if missing:
        _apt_install(missing)


def install_python(group: str, target: Path | None = None) -> None:
    """Installs a file of utils/requirements into .venv, or without dependencies into `target`."""
    if not (VENV / "bin" / "pip").exists():
        create = [sys.executable, "-m", "venv", "--clear", str(VENV)]
        if subprocess.run(create, capture_output=True).returncode != 0:
            _apt_install(["python3-venv"])
            run(*create)
    requirements = ROOT / "utils" / "requirements" / f"{group}.txt"
    stamp = (target or VENV) / f"{group}.installed"
    if stamp.exists() and stamp.read_text() == requirements.read_text():
        return
    print(f"dev: installing into {stamp.parent}:", *requirements.read_text().split(), flush=True)
    options = ["--no-deps", "--upgrade", f"--target={target}"] if target else []
    run(
        PYTHON,
        "-m",
        "pip",
        "install",
        "-q",
        "--disable-pip-version-check",
        *options,
        "-r",
        requirements,
    )
    stamp.write_text(requirements.read_text())


def find_toolkit() -> Path:
    """A CUDA toolkit with its compiler. Without one, NVIDIA's wheels are installed."""
    roots = [
        os.environ.get("CUDA_HOME"),
        os.environ.get("CUDA_PATH"),
        "/usr/local/cuda",
        "/opt/cuda",
    ]
    for root in (Path(root) for root in roots if root):
        if (root / "include/cuda.h").exists() and (root / "bin/ptxas").exists():
            return root
    install_python("toolkit", VENV / "toolkit")
    root = VENV / "toolkit" / "nvidia" / "cu13"
    for program in (*root.glob("bin/*"), *root.glob("nvvm/bin/*")):
        program.chmod(0o755)
    return root


def build(lint: bool = False) -> None:
    install_packages(lint)
    toolkit = find_toolkit()
    os.environ["CUDA_HOME"] = str(toolkit)
    os.environ["PYTHONPATH"] = os.pathsep.join([str(ROOT / "utils"), str(BUILD / "python")])
    install_python("base")
    if not (BUILD / "build.ninja").exists() or not (BUILD / "python").exists():
        options = [f"-DPLUCK_CUDA_ROOT={toolkit}", f"-DPLUCK_PYTHON={PYTHON}"]
        run("cmake", "--preset", "default", "--log-level=WARNING", *options)
    run("cmake", "--build", BUILD, "--parallel", str(len(os.sched_getaffinity(0))))

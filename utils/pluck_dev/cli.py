"""The command line of `./dev`."""

from __future__ import annotations

import argparse
import json
import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from xml.etree import ElementTree

from . import reference_docs
from .environment import BUILD, LLVM, PYTHON, ROOT, VENV, build, install_python
from .lint import lint

Tally = tuple[int, int]


def _finish(*tallies: Tally) -> int:
    passed, failed = (sum(column) for column in zip(*tallies, strict=True))
    print(f"{passed} passed, {failed} failed")
    return int(failed > 0 or passed == 0)


def _lit(pattern: str) -> Tally:
    report = BUILD / "lit.json"
    report.unlink(missing_ok=True)
    options = ["-sv", "--allow-empty-runs", f"--filter={re.escape(pattern)}", f"--output={report}"]
    status = subprocess.run([PYTHON, LLVM / "bin/lit", *options, BUILD / "test"]).returncode
    codes = [t["code"] for t in json.loads(report.read_text())["tests"]] if report.exists() else []
    failed = sum(code not in ("PASS", "EXCLUDED", "UNSUPPORTED") for code in codes)
    return codes.count("PASS"), max(failed, int(status != 0))


def _pytest(folder: str, pattern: str) -> Tally:
    report = BUILD / "pytest.xml"
    report.unlink(missing_ok=True)
    options = ["-q", "-n", "auto", "--dist=worksteal", "-k", pattern, f"--junitxml={report}"]
    status = subprocess.run([PYTHON, "-m", "pytest", *options, folder], cwd=ROOT).returncode
    cases = list(ElementTree.parse(report).iter("testcase")) if report.exists() else []
    failed = sum(any(child.tag in ("failure", "error") for child in case) for case in cases)
    nothing_matched = 5
    return sum(len(case) == 0 for case in cases), max(
        failed, int(status not in (0, nothing_matched))
    )


def _prepare(*groups: str, lint: bool = False) -> None:
    build(lint)
    for group in groups:
        install_python(group)


def _run_module(module: str, arguments: list[str]) -> int:
    return subprocess.run([PYTHON, "-m", f"pluck_dev.{module}", *arguments]).returncode


def _build(_: list[str]) -> int:
    """Install what is missing, and build into build/."""
    _prepare()
    return 0


def _demo(arguments: list[str]) -> int:
    """Compile and run an example of each family of ops, or with --model, distilgpt2."""
    if arguments not in ([], ["--model"]):
        sys.exit(f"dev: demo takes only --model, but got: {' '.join(arguments)}")
    _prepare(*(["torch"] if arguments else []))
    return _run_module("language_model" if arguments else "demo", [])


def _test(arguments: list[str]) -> int:
    """Run the lit and integration tests, or those whose name holds a given word."""
    _prepare()
    pattern = " ".join(arguments)
    return _finish(_lit(pattern), _pytest("test/Integration", pattern))


def _conform(arguments: list[str]) -> int:
    """Compare with real frameworks, and test the packages, MPI ranks and the long grids."""
    _prepare("bench", "torch")
    for framework in ("mindspore", "paddle", "peers"):
        install_python(framework, VENV / framework)
    return _finish(_pytest("test/Conformance", " ".join(arguments)))


def _fuzz(arguments: list[str]) -> int:
    """Compare random programs with NumPy, for as long as it is told. Takes --help."""
    _prepare()
    return _run_module("fuzz", arguments)


def _compare(arguments: list[str]) -> int:
    """Check that another pluck-compile writes the same bytes for each example and shape."""
    _prepare()
    return _run_module("compare", arguments)


def _lint(arguments: list[str]) -> int:
    """Run clang-format, clang-tidy, ruff and mypy. --fix rewrites what they can."""
    _prepare("lint", lint=True)
    return _finish(lint(fix="--fix" in arguments))


def _docs(_: list[str]) -> int:
    """Write docs/ops.md and docs/passes.md from their TableGen sources."""
    _prepare()
    for path, text in reference_docs.render().items():
        path.write_text(text)
    return 0


def _bench(arguments: list[str]) -> int:
    """Count each shape in the simulator and time the CPU, beside their peers. Takes --help."""
    _prepare("bench", "torch")
    install_python("peers", VENV / "peers")
    return _run_module("bench", arguments)


def _gpu_kit(arguments: list[str]) -> int:
    """Write a folder that checks, times and tunes everything on a real GPU. Takes --help."""
    _prepare("torch")
    install_python("peers", VENV / "peers")
    return _run_module("kit", arguments)


COMMANDS: dict[str, Callable[[list[str]], int]] = {
    command.__name__[1:].replace("_", "-"): command
    for command in (_build, _demo, _test, _lint, _conform, _fuzz, _compare, _bench, _gpu_kit, _docs)
}


def main() -> int:
    parser = argparse.ArgumentParser(
        Path(sys.argv[0]).name,
        description="Each command first installs what it lacks, and says so.",
        epilog="\n".join(f"  {name:9}{command.__doc__}" for name, command in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", choices=COMMANDS)
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    try:
        return COMMANDS[options.command](options.arguments)
    except KeyboardInterrupt:
        return 130

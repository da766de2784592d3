"""Formatters and linters."""

from __future__ import annotations

import subprocess
from pathlib import Path

from . import reference_docs
from .environment import ROOT, VENV
from .tidy import tidy


def _passes(*command: str | Path) -> bool:
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    if done.returncode != 0:
        print(done.stdout + done.stderr, flush=True)
    return done.returncode == 0


def _is_current(path: Path, text: str) -> bool:
    current = path.exists() and path.read_text() == text
    if not current:
        print(f"{path.relative_to(ROOT)} is out of date; run ./dev docs")
    return current


def lint(fix: bool) -> tuple[int, int]:
    """Gives the checks that passed and those that failed."""
    folders = ("cmake", "docs", "include", "lib", "test", "tools", "utils")
    sources = [
        path
        for folder in folders
        for path in (ROOT / folder).rglob("*")
        if path.suffix in (".c", ".cpp", ".cu", ".cuh", ".h")
    ]
    ruff = VENV / "bin" / "ruff"
    results = [
        _passes("clang-format-22", *(["-i"] if fix else ["--dry-run", "-Werror"]), *sources),
        _passes(ruff, "format", *([] if fix else ["--check"])),
        _passes(ruff, "check", *(["--fix"] if fix else [])),
        _passes(VENV / "bin" / "mypy"),
        *(_is_current(path, text) for path, text in reference_docs.render().items()),
    ]
    passed, failed = (0, 0) if fix else tidy()
    return passed + results.count(True), failed + results.count(False)

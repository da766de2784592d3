"""Formatters and linters. clang-tidy runs only on what changed since it last passed."""

from __future__ import annotations

import hashlib
import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import reference_docs
from .environment import BUILD, ROOT, VENV


def _passes(*command: str | Path) -> bool:
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    if done.returncode != 0:
        print(done.stdout + done.stderr, flush=True)
    return done.returncode == 0


def _tidy(entry: dict[str, str]) -> bool:
    # Ninja rewrites the object whenever the source, a header or a flag changes.
    source = Path(entry["file"])
    command = entry["command"].split()
    built = (BUILD / command[command.index("-o") + 1]).stat().st_mtime_ns
    key = f"{source} {built} {(ROOT / '.clang-tidy').read_text()}"
    stamp = BUILD / "tidy" / hashlib.sha256(key.encode()).hexdigest()
    if stamp.exists():
        return True
    print(f"clang-tidy {source.relative_to(ROOT)}", flush=True)
    if not _passes("clang-tidy-22", "--quiet", "-p", BUILD, source):
        return False
    stamp.parent.mkdir(exist_ok=True)
    stamp.touch()
    return True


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
    if not fix:
        entries = json.loads((BUILD / "compile_commands.json").read_text())
        own = [entry for entry in entries if not Path(entry["file"]).is_relative_to(BUILD)]
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            results += pool.map(_tidy, own)
    return results.count(True), results.count(False)

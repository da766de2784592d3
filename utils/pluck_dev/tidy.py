"""clang-tidy, on the files that changed since they last passed.

Most of a run goes into walking MLIR's headers, so the files below each folder of lib are joined
and checked together. If that fails, by a finding or a clash of names, each half is checked by
itself. Only a file that fails alone is reported.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import shlex
import subprocess
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from .environment import BUILD, ROOT, VENV

CONFIG = ROOT / ".clang-tidy"
STAMPS = BUILD / "tidy"
LOCAL_NAME = re.compile(r"(?m)^(?:static [^(=;{]*?|struct |class )(\w+)(?:\(|\[| [=:{])")


@dataclass(frozen=True)
class Source:
    path: Path
    flags: tuple[str, ...]
    # Exists once the file has passed.
    stamp: Path


def _read_source(entry: dict[str, str]) -> Source:
    command = shlex.split(entry["command"])
    output = command.index("-o")
    # Ninja rewrites the object whenever the source, a header or a flag changes.
    built = (BUILD / command[output + 1]).stat().st_mtime_ns
    key = hashlib.sha256(f"{entry['file']} {built} {CONFIG.read_text()}".encode()).hexdigest()
    # nanobind defines a package's name, which clang-tidy takes for a subtraction.
    flags = tuple(x for x in command[1:output] if not x.startswith("-DNB_BACKEND_PYPI="))
    return Source(Path(entry["file"]), flags, STAMPS / key)


def _join(sources: list[Source]) -> str:
    """A local name that an earlier file has taken gets a number."""
    taken: set[str] = set()
    texts = []
    for number, source in enumerate(sources):
        text = source.path.read_text()
        names = set(LOCAL_NAME.findall(text))
        for name in names & taken:
            text = re.sub(rf"(?<![\w.>/])(?<!::){name}\b", f"{name}{number}", text)
        taken |= names
        texts.append(text)
    return "".join(texts)


def _run(sources: list[Source]) -> subprocess.CompletedProcess[str]:
    first = sources[0]
    joined = first.stamp.with_suffix(first.path.suffix)
    path = joined if len(sources) > 1 else first.path
    if path == joined:
        joined.write_text(_join(sources))
    command: list[str | Path] = ["clang-tidy-22", "--quiet", f"--config-file={CONFIG}", path]
    command += ["--", *first.flags, "-iquote", first.path.parent]
    done = subprocess.run(command, cwd=BUILD, capture_output=True, text=True)
    joined.unlink(missing_ok=True)
    return done


def _count_failures(sources: list[Source]) -> int:
    common = Path(os.path.commonpath([source.path for source in sources])).relative_to(ROOT)
    print(f"clang-tidy {common} ({len(sources)})\n", end="", flush=True)
    done = _run(sources)
    if done.returncode == 0:
        for source in sources:
            source.stamp.touch()
        return 0
    if half := len(sources) // 2:
        return _count_failures(sources[:half]) + _count_failures(sources[half:])
    print(done.stdout + done.stderr, flush=True)
    return 1


def _is_own(path: Path) -> bool:
    return path.is_relative_to(ROOT) and not any(map(path.is_relative_to, (BUILD, VENV)))


def tidy() -> tuple[int, int]:
    """Gives the files that passed and those that failed."""
    STAMPS.mkdir(exist_ok=True)
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    sources = [_read_source(e) for e in entries if _is_own(Path(e["file"]))]
    groups = defaultdict(list)
    for source in sources:
        if not source.stamp.exists():
            groups[source.path.relative_to(ROOT).parts[:2], source.flags].append(source)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failed = sum(pool.map(_count_failures, groups.values()))
    return len(sources) - failed, failed

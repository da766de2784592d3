"""Compiled programs on disk.

An entry is a shared library and then its SHA-256. It appears whole, by a rename, so processes need
no lock: at worst two of them compile the same program.
"""

from __future__ import annotations

import functools
import hashlib
import os
import platform
import re
import subprocess
import tempfile
import warnings
from contextlib import suppress
from pathlib import Path

from . import _native, _tools
from ._errors import GENERATED, CompileError, without_locations


def folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "pluck")
    return Path(os.environ.get("PLUCK_CACHE_DIR") or default)


@functools.cache
def _identity() -> bytes:
    """The compiler and the processor, since a home folder may serve several machines."""
    features = re.search(r"(?m)^(flags|Features).*", Path("/proc/cpuinfo").read_text())
    machine = f"{platform.machine()} {os.confstr('CS_GNU_LIBC_VERSION')} {features and features[0]}"
    return hashlib.sha256(
        (_tools.FOLDER / "pluck-compile").read_bytes() + machine.encode()
    ).digest()


def _compile(text: str, name: str, target: str, work: Path) -> bytes:
    (work / name).write_text(text)
    command = [str(_tools.FOLDER / "pluck-compile"), name, "--python-module", "-o", "module.so"]
    command += ["--prefix=p", "--native", f"--target={target}"]
    done = subprocess.run(
        command,
        cwd=work,
        env=_tools.environment(),
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode == 0:
        return (work / "module.so").read_bytes()
    message = done.stderr.strip() or f"pluck-compile ended with status {done.returncode}"
    if message.startswith(GENERATED):
        message = without_locations(message.splitlines()[0])
    if "CUDA toolkit" in message:
        message += ", or run: pip install 'pluck-mlir[cuda]'"
    raise CompileError(message.removeprefix("error: "))


def _read(entry: Path) -> bytes | None:
    with suppress(OSError):
        data = entry.read_bytes()
        if hashlib.sha256(entry.name.encode() + data[:-32]).digest() == data[-32:]:
            return data[:-32]
    return None


def _write(entry: Path, library: bytes) -> None:
    try:
        entry.parent.mkdir(0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=entry.parent) as work:
            Path(work, "new").write_bytes(
                library + hashlib.sha256(entry.name.encode() + library).digest()
            )
            Path(work, "new").replace(entry)
    except OSError as error:
        warnings.warn(
            f"Pluck cannot cache compiled code: {error}; set PLUCK_CACHE_DIR", stacklevel=1
        )


def load(text: str, name: str, target: str) -> _native.Library:
    """Loads a copy, so that no later damage to the entry reaches this process."""
    key = hashlib.sha256(_identity() + f"{name} {target} {text}".encode()).hexdigest()
    entry = folder() / f"{key}.so"
    with tempfile.TemporaryDirectory(prefix="pluck-") as work:
        library = _read(entry)
        if library is None:
            library = _compile(text, name, target, Path(work))
            _write(entry, library)
        Path(work, entry.name).write_bytes(library)
        return _native.Library(str(Path(work, entry.name)))

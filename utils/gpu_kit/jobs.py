"""The kit's list of work, and the record of what has been done."""

from __future__ import annotations

import json
import tempfile
import zipfile
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from workloads import ALL
from workloads.shape import Shape

KIT = Path(__file__).resolve().parents[1]
RESULTS = "results.jsonl"
SIMULATOR = "the simulator"

# The parts in order, each with the seconds after which its other jobs wait for the later parts.
# Together they fit three runs.
SHARES = {
    "check": 180,
    "time": 120,
    "python": 50,
    "repeat": 50,
    "large": 90,
    "time-range": 230,
    "time-compiled": 270,
    "sweep": 260,
    "sanitize": 120,
    "profile": 90,
    # Last, since a fault in this target's waits could hang the card.
    "check-sm_90a": 40,
    "time-sm_90a": 100,
}
# What these find holds only for the card that they ran on.
TIMED_PARTS = ("time", "time-range", "time-compiled", "sweep", "profile", "time-sm_90a")
# Several workers may share the card in these.
SHARED_PARTS = ("check", "python", "repeat", "sanitize")
_SHAPES = {shape.name: shape for shape in ALL}


@dataclass(frozen=True)
class Job:
    part: str
    # A shape's name, or in the part "python" a test's.
    case: str
    # A build such as "sm_90 dynamic", a peer, a tool, or a `KEY=VALUE` to tune.
    subject: str = ""
    # The hash of Pluck's code, which is its folder in programs.zip. A peer has none.
    program: str = ""
    target: str = "sm_80"
    is_dynamic: bool = False
    estimated_us: float | None = None
    # Whether the estimate was scaled up from smaller sizes.
    is_scaled: bool = False
    # For a sweep: the program without the setting, and all the shapes that the setting changes.
    baseline: str = ""
    changes: str = ""

    @property
    def shape(self) -> Shape:
        return replace(_SHAPES[self.case], is_dynamic=self.is_dynamic)

    @property
    def chip(self) -> int:
        """90 for sm_90 and for sm_90a."""
        return int(self.target[3:].removesuffix("a"))

    def runs_on(self, capability: int) -> bool:
        return self.chip == capability if self.target.endswith("a") else self.chip <= capability

    @property
    def is_peer(self) -> bool:
        return self.part.startswith("time") and not self.program

    @property
    def key(self) -> tuple[str, ...]:
        return self.part, self.case, self.subject, self.program, self.baseline

    def __str__(self) -> str:
        return f"{self.part} {self.case} {self.subject}".strip()


@dataclass(frozen=True)
class Result:
    job: Job
    # "passed", "failed", or "skipped" for a peer or a tool that cannot run here.
    status: str
    device: str = ""
    date: str = ""
    # All that the job took, with making its inputs.
    seconds: float = 0
    # One call's time, and in a sweep that of the baseline.
    us: float | None = None
    baseline_us: float | None = None
    # The operations of one call of attention.
    flops: int | None = None
    # The kernels that ran. Only the simulator knows them.
    kernels: str = ""
    # An error, a reason to skip, or a tool's report.
    text: str = ""

    def dump(self) -> str:
        return json.dumps(asdict(self))

    @staticmethod
    def parse(line: str) -> Result:
        fields: dict[str, Any] = json.loads(line)
        return Result(Job(**fields.pop("job")), **fields)


def write_jobs(kit: Path, jobs: Iterable[Job]) -> None:
    (kit / "jobs.json").write_text(json.dumps([asdict(job) for job in jobs], indent=1) + "\n")


def read_jobs(kit: Path = KIT) -> list[Job]:
    return [Job(**fields) for fields in json.loads((kit / "jobs.json").read_text())]


def read_results(path: Path) -> list[Result]:
    """A last line without its end was cut short, and its job has not been done."""
    lines = path.read_text(encoding="utf-8-sig").split("\n")[:-1] if path.exists() else []
    return [Result.parse(line) for line in lines]


def newest(results: Iterable[Result], device: str) -> dict[tuple[str, ...], Result]:
    """The last result of each job that holds for this device."""

    def holds(result: Result) -> bool:
        is_card = SIMULATOR not in (device, result.device)
        return result.device == device or (is_card and result.job.part not in TIMED_PARTS)

    return {
        result.job.key: result for result in sorted(results, key=lambda r: r.date) if holds(result)
    }


class Journal:
    """Results, kept in several folders so that whichever survives can resume the kit."""

    def __init__(self, folders: Iterable[Path]) -> None:
        self._paths = list({folder.resolve() / RESULTS for folder in folders})
        self.results = list(dict.fromkeys(r for path in self._paths for r in read_results(path)))
        for path in self._paths:
            new = path.with_suffix(".new")
            new.write_text("".join(f"{result.dump()}\n" for result in self.results))
            new.replace(path)

    def add(self, result: Result) -> None:
        self.results.append(result)
        for path in self._paths:
            with path.open("a") as file:
                print(result.dump(), file=file)


def unpack(program: str, work: Path) -> Path:
    """The program's library, with its header beside it."""
    if not (work / program).exists():
        with (
            tempfile.TemporaryDirectory(dir=work) as new,
            zipfile.ZipFile(KIT / "programs.zip") as all,
        ):
            all.extractall(new, [f"{program}/prog.so", f"{program}/prog.h"])
            Path(new, program).rename(work / program)
    return work / program / "prog.so"

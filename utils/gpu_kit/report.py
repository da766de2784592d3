"""The kit's results as text."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path
from statistics import geometric_mean

from pluck_harness.tables import grid
from workloads import RANGES

from .jobs import SHARES, SIMULATOR, Result
from .targets import TARGETS, Times
from .tuning import choose_tuning, find_gains


def _time(result: Result | None) -> str:
    if not result or result.us is None:
        return ""
    estimate, mark = result.job.estimated_us, "~" * result.job.is_scaled
    return f"{result.us:.1f}" + (f" ({mark}{estimate:.1f})" if estimate else "")


def describe(result: Result) -> str:
    """A line, and after it what went wrong."""
    parts = [f"{result.job}: {result.status}"]
    for name, us in [("", result.us), ("default ", result.baseline_us)]:
        parts += [f"{name}{us:.1f} µs"] if us else []
    if result.us and result.job.estimated_us:
        parts.append(f"estimate {result.job.estimated_us:.1f} µs")
    return ", ".join(parts) + ("" if result.status == "passed" else f"\n  {result.text}")


def _times(results: Iterable[Result]) -> Times:
    """A build that gave a wrong answer on a shape has no time there."""
    results = list(results)
    wrong = {(r.job.case, r.job.subject) for r in results if r.status == "failed"}
    timed = {(r.job.case, r.job.subject): r for r in results if r.job.part.startswith("time")}
    return {key: result for key, result in timed.items() if result.us and key not in wrong}


def _builds(times: Times) -> list[str]:
    return list(dict.fromkeys(subject for (_, subject), r in times.items() if not r.job.is_peer))


def find_slowest(results: Iterable[Result]) -> list[str]:
    """The timed shapes, from the one whose first build is furthest above its estimate."""
    times = _times(results)
    ratios = {
        shape: result.us / result.job.estimated_us
        for (shape, build), result in times.items()
        if result.us and result.job.estimated_us and [build] == _builds(times)[:1]
    }
    return sorted(ratios, key=lambda shape: -ratios[shape])


def _jobs_table(results: list[Result]) -> str:
    statuses, counts = (
        ["passed", "failed", "skipped"],
        Counter((r.job.part, r.status) for r in results),
    )
    lines = [[part, *(str(counts[part, status]) for status in statuses)] for part in SHARES]
    failed = [f"- Failed: {result.job}\n" for result in results if result.status == "failed"]
    return (
        grid(["Part", *map(str.capitalize, statuses)], lines)
        + "".join(failed)
        + "\n" * bool(failed)
    )


def _times_table(times: Times) -> str:
    times = {key: result for key, result in times.items() if result.job.part != "time-range"}
    builds = _builds(times)
    lines = []
    for shape in dict.fromkeys(shape for shape, _ in times):
        peers = [f"{x} {_time(r)}" for (s, x), r in times.items() if s == shape and x not in builds]
        lines.append([shape, *(_time(times.get((shape, x))) for x in builds), ", ".join(peers)])
    caption = (
        "Each figure is a measured time in µs. The simulator's estimate follows in parentheses,\n"
        "with ~ if it was scaled up from smaller sizes.\n\n"
    )
    return caption + grid(["Shape", *builds, "Peers"], lines) if lines else ""


def _ranges_table(times: Times) -> str:
    lines = []
    for name, shapes in RANGES.items():
        names = {shape.name for shape in shapes}
        ours = {case: r.us for (case, _), r in times.items() if case in names and not r.job.is_peer}
        ratios = defaultdict(list)
        for (case, peer), result in times.items():
            if result.job.is_peer and result.us and (us := ours.get(case)):
                ratios[peer].append((result.us / us, case))
        for peer, each in ratios.items():
            mean, (least, worst) = geometric_mean(x for x, _ in each), min(each)
            ahead = f"{sum(x >= 1 for x, _ in each)} of {len(each)}"
            lines.append([name, peer, f"{mean:.2f}", ahead, f"{least:.2f}, {worst.split(': ')[1]}"])
    caption = (
        "Over each op's range, with dynamic sizes. A speed is the peer's time over Pluck's, and\n"
        "the mean is geometric.\n\n"
    )
    heads = ["Op", "Peer", "Mean speed", "Shapes at 1 or more", "Least speed, and its sizes"]
    return caption + grid(heads, lines) if lines else ""


def _gains_table(results: list[Result]) -> str:
    chosen = [f"{key}={value}" for key, value in choose_tuning(results).items()]
    lines = [
        [
            setting,
            ", ".join(f"{s} {x:.2f}" for s, x in ratios.items()),
            "Yes" if setting in chosen else "No",
        ]
        for setting, ratios in find_gains(results).items()
    ]
    return grid(["Setting", "Time over the default's", "Chosen"], lines) if lines else ""


def targets_table(results: list[Result]) -> str:
    times, lines = _times(results), []
    chip = max((r.job.chip for r in times.values()), default=0)
    for target in TARGETS:
        build = target.build or f"sm_{chip}"
        figures = [target.measure(times, f"{build} {sizes}") for sizes in ("static", "dynamic")]
        cells = [
            "Not measured" if x is None else f"{x:.2f}, {'met' if x >= target.goal else 'missed'}"
            for x in figures
        ]
        lines.append([target.text, f"≥ {target.goal}", *cells])
    return grid(["Target on an H100", "Goal", "Static sizes", "Dynamic sizes"], lines)


def render(results: list[Result], device: str) -> str:
    """Markdown, which ends with the targets."""
    day = max((result.date[:10] for result in results), default="no day yet")
    warning = "These are times of the host as it simulates, and say nothing of a GPU.\n\n"
    head = f"### On {device}, {day}\n\n{warning * (device == SIMULATOR)}"
    times = _times(results)
    tables = [
        _jobs_table(results),
        _gains_table(results),
        _times_table(times),
        _ranges_table(times),
    ]
    return head + "".join(tables) + targets_table(results)


def write(results: list[Result], device: str, folder: Path) -> str:
    """Writes the kit's files beside its results, and gives the report."""
    text = render(results, device)
    (folder / "report.md").write_text(text)
    (folder / "tuning.json").write_text(json.dumps(choose_tuning(results), indent=2) + "\n")
    profiles = [f"== {r.job.case}\n{r.text}\n" for r in results if r.job.part == "profile"]
    (folder / "profiles.txt").write_text("".join(profiles))
    return f"\n{text}Wrote results.jsonl, report.md, tuning.json and profiles.txt to {folder}"

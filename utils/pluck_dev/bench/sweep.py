"""Each op's cost over its range of sizes, as a table and as heat maps."""

from __future__ import annotations

import itertools
import random
import statistics
from collections.abc import Iterable
from concurrent.futures import Executor, Future
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from pluck_harness.tables import grid
from workloads.ranges import RANGES, Range
from workloads.shape import Shape

from . import peers
from .measure import Row, judge, measure
from .report import SVG_METADATA, SVG_STYLE

Sweep = list[tuple[Range, list[Row]]]


def find_ranges(word: str) -> list[Range]:
    return [each for each in RANGES if word.lower() in f"{each.name.lower()} {each.workload.name}"]


def run(ranges: Iterable[Range], pool: Executor, with_peers: bool) -> Sweep:
    def start(shape: Shape) -> Future[Row]:
        is_compared = with_peers and shape.op == "top_k" and shape.element != "f16"
        return pool.submit(measure, shape, is_compared)

    started = [(each, [(x, y, start(shape)) for x, y, shape in each.shapes()]) for each in ranges]
    sweep = []
    for each, points in started:
        sweep.append((each, [row.result() | {"x": x, "y": y} for x, y, row in points]))
        print(f"[{len(sweep)}/{len(started)}] {each.name}", flush=True)
    return sweep


def sample(ranges: Iterable[Range], count: int, seed: int, pool: Executor) -> list[Row]:
    """Random shapes from each range, which mostly lie between the points of its grid."""
    shapes = []
    for each in ranges:
        rng = random.Random(f"{seed} {each.name}")
        shapes += [each.draw(rng) for _ in range(count)]
    return list(pool.map(measure, shapes))


def _excess(row: Row) -> float:
    return float(row["cost"] / row["budget"]["cost"])


def meets_budgets(row: Row) -> bool:
    return all(judge(row).values())


def table(sweep: Sweep) -> str:
    lines = []
    for each, rows in sweep:
        worst = max(rows, key=_excess)
        missed = {name for row in rows for name, met in judge(row).items() if not met}
        lines.append(
            [
                each.name,
                f"{sum(map(meets_budgets, rows))} of {len(rows)}",
                ", ".join(sorted(missed)),
                f"{worst['cost']:.2f} (≤ {worst['budget']['cost']})",
                worst["shape"],
            ]
        )
    return grid(["Op", "Shapes within budget", "Missed", "Worst cost", "Its shape"], lines)


def peers_table(sweep: Sweep) -> str:
    def spread(ratios: list[float]) -> str:
        return f"{statistics.geometric_mean(ratios):.1f} (least {min(ratios):.2f})"

    lines = []
    for (each, rows), peer in itertools.product(sweep, peers.TOP_K):
        if pairs := [(r["peers"][peer], r) for r in rows if peer in r.get("peers", {})]:
            ratios = [[a[n] / b[n] for a, b in pairs] for n in ("issue", "traffic", "estimated_us")]
            lines.append([each.name, peer, str(len(pairs)), *map(spread, ratios)])
    header = ["Op", "Peer", "Shapes", "Instructions", "Traffic", "Estimate"]
    return grid(header, lines) if lines else ""


def _draw(axes: Axes, each: Range, rows: list[Row]) -> None:
    (across, xs), (down, ys) = each.across, each.down
    worst = {(ys.index(r["y"]), xs.index(r["x"])): r for r in sorted(rows, key=_excess)}
    excess = np.full((len(ys), len(xs)), np.nan)
    for (i, j), row in worst.items():
        excess[i, j] = _excess(row)
        color = "white" if excess[i, j] > 2.5 else "black"
        axes.text(j, i, f"{row['cost']:.1f}", ha="center", va="center", color=color)
    axes.pcolormesh(range(len(xs)), range(len(ys)), excess, cmap="RdBu_r", norm=LogNorm(1 / 4, 4))
    axes.set(title=each.name, xlabel=across, ylabel=down)
    axes.set_xticks(range(len(xs)), list(map(str, xs)))
    axes.set_yticks(range(len(ys)), list(map(str, ys)))


def write_maps(sweep: Sweep, path: Path) -> None:
    """A cell has its worst element type's cost. It is blue within its budget, and red above."""
    lines = -(-len(sweep) // 2)
    with rc_context(SVG_STYLE | {"font.size": 8}):
        figure = Figure((10, 2.2 * lines), layout="constrained")
        for i, (each, rows) in enumerate(sweep):
            _draw(figure.add_subplot(lines, 2, i + 1), each, rows)
        figure.savefig(path, metadata=SVG_METADATA)

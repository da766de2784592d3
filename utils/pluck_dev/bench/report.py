"""The bench's tables and its charts."""

from __future__ import annotations

import math
import textwrap
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from pluck_harness.tables import grid, replace_section
from workloads.shape import AT_LEAST

from .measure import BUSY_ISSUE, DYNAMIC_LIMIT, HARD_DATA_LIMIT, Row, judge

# With these, a chart keeps its text as text, and has the same bytes in every run.
SVG_STYLE: dict[Any, Any] = {"svg.fonttype": "none", "svg.hashsalt": "pluck"}
SVG_METADATA = {"Date": None, "Creator": None}

# The shapes of the page's first table, and what each stands for.
HEADLINES = {
    "sampling": "Top-k for sampling",
    "router": "Top-k for routing",
    "retrieval": "Top-k for retrieval",
    "sample": "Sampling a token",
    "lookup-llama": "Lookup",
    "bags": "Bags",
    "tables": "Bags of many tables",
    "adagrad-step": "A step of Adagrad",
    "grad-llama": "Gradient of a lookup",
    "gate": "MoE gate",
    "dispatch": "MoE dispatch",
    "dispatch-fp8": "MoE dispatch to fp8",
    "combine": "MoE combine",
    "re-route": "MoE re-routing",
    "attention-random": "Attention, scattered",
    "attention-longformer": "Attention, banded",
    "decode-latent": "Attention, decoding",
}
AXIS_LABELS = {"issue": "Warp instructions per KiB of the baseline", "traffic": "Traffic"}


def _table(title: str, header: list[str], lines: list[list[str]], caption: str = "") -> str:
    if not lines:
        return ""
    paragraph = textwrap.fill(caption, 120) + "\n\n" if caption else ""
    return f"### {title}\n\n{paragraph}{grid(header, lines)}"


def _figure(row: Row, name: str, digits: int) -> str:
    """With its budget in brackets."""
    text = f"{row[name]:.{digits}f}" if name in row else ""
    if name not in row["budget"]:
        return text
    bound = f"{'≥' if name in AT_LEAST else '≤'} {row['budget'][name]}"
    return f"{text} ({bound}{'' if judge(row)[name] else ', missed'})"


def _peer(row: Row, name: str) -> list[str]:
    peer = row["peers"].get(name)
    if not peer:
        return ["", "", ""]
    return [f"{peer['issue']:.0f}", f"{peer['issue'] / row['issue']:.1f}", f"{peer['traffic']:.2f}"]


def _peer_estimate(row: Row, name: str) -> str:
    peer = row.get("peers", {}).get(name)
    return f"{peer['estimated_us']:.1f}" if peer else ""


def summary(rows: list[Row]) -> str:
    def instructions(row: Row) -> str:
        if "per_entry" in row:
            return f"{row['per_entry']:.2f} per entry"
        return f"{row['issue']:.0f} per KiB"

    def beside_flashinfer(row: Row) -> str:
        ratio = _peer(row, "FlashInfer")[1]
        return f"{ratio} times as many" if ratio else ""

    lines = [
        [
            HEADLINES[r["name"]],
            r["shape"],
            str(r["launches"]),
            f"{r['traffic']:.2f}",
            instructions(r),
            beside_flashinfer(r),
        ]
        for r in rows
        if r["name"] in HEADLINES
    ]
    header = ["Op", "Shape", "Launches", "Traffic", "Instructions", "FlashInfer, with its polls"]
    return "\n" + grid(header, lines)


def _dynamic_table(rows: list[Row]) -> str:
    def line(row: Row) -> list[str]:
        builds = row, row["dynamic"]
        ratio = f"{builds[1]['issue'] / row['issue']:.2f}"
        if (met := judge(row).get("dynamic sizes")) is not None:
            ratio += f" (≤ {DYNAMIC_LIMIT}{'' if met else ', missed'})"
        digits = {"issue": 1, "traffic": 2, "registers": 0, "spills": 0, "estimated_us": 1}
        pairs = [" / ".join(f"{x[name]:.{n}f}" for x in builds) for name, n in digits.items()]
        return [row["name"], pairs[0], ratio, *pairs[1:]]

    return _table(
        "Static and dynamic sizes",
        ["Name", "Instructions per KiB", "Ratio", "Traffic", "Registers", "Spills", "Estimate, µs"],
        [line(row) for row in rows],
        "Each pair has the static build first, and then the one that learns its sizes when it is "
        f"called. The ratio has a budget where the static build takes over {BUSY_ISSUE} "
        "instructions per KiB. Unless they say otherwise, the other tables are for the "
        "static build.",
    )


def _hard_table(rows: list[Row], op: str, title: str) -> str:
    shown = [row for row in rows if row.get("hard") and row["op"] == op]
    return _table(
        f"{title} on hard data",
        ["Name", *(shown[0]["hard"] if shown else [])],
        [[r["name"], *(f"{cost:.2f}" for cost in r["hard"].values())] for r in shown],
        "Each figure is the cost on that kind of scores, as a multiple of the cost on normal "
        "random scores. It is the larger of the ratios for instructions and for traffic, and its "
        f"budget is {HARD_DATA_LIMIT}.",
    )


def _sampling_table(rows: list[Row]) -> str:
    def line(row: Row) -> list[str]:
        own = [_figure(row["dynamic"], *x) for x in [("launches", 0), ("blocks", 0), ("cost", 2)]]
        if peer := row.get("peers", {}).get("FlashInfer"):
            return [row["name"], *own, str(peer["launches"]), *_peer(row, "FlashInfer")[::2]]
        return [row["name"], *own, "", "", ""]

    return _table(
        "Sampling and quantizing",
        ["Name", "Launches", "Blocks", "Cost", "FlashInfer: launches", "per KiB", "traffic"],
        [line(row) for row in rows if row["op"] in ("sample", "quantized_dispatch")],
        "These figures are for dynamic sizes, and their budgets bind both builds. Each row of a "
        "sample has its own temperature from 0.6 to 1.2, k up to 1024, top_p from 0.8 to 0.99 and "
        "min_p from 0.01 to 0.1. FlashInfer masks all but the top k, takes a softmax, and draws by "
        "rejection, all in f32.",
    )


def _many_tables(rows: list[Row]) -> str:
    digits = {"launches": 0, "traffic": 2, "cost": 2, "balance": 2}
    return _table(
        "Many tables and their steps",
        ["Name", *map(str.title, digits)],
        [
            [r["name"], *(_figure(r["dynamic"], *d) for d in digits.items())]
            for r in rows
            if r["op"] in ("tables", "table_step")
        ],
        "These figures are for dynamic sizes, and their budgets bind both builds. The widths of "
        "several tables run from 16 to 128. A step's baseline is the ids, a row of the gradient "
        "for each, and each distinct row and its state in both directions. It counts as many "
        "distinct rows as uniform ids would name, so Zipf ids can stay below it.",
    )


def tables(rows: list[Row]) -> str:
    digits = {"launches": 0, "blocks": 0, "traffic": 3, "issue": 1}
    counters = _table(
        "Counters and budgets",
        ["Name", "Shape", "Baseline, MiB", "Launches", "Blocks", "Traffic", "Instructions per KiB"],
        [
            [
                r["name"],
                r["shape"],
                f"{r['floor_bytes'] / 2**20:.1f}",
                *(_figure(r, *d) for d in digits.items()),
            ]
            for r in rows
            if "per_entry" not in r
        ],
        "Blocks is the size of the largest grid among a shape's launches.",
    )
    digits = {"launches": 0, "blocks": 0, "cost": 2, "mma_share": 3}
    decoding = _table(
        "Attention over selected keys",
        ["Name", "Launches", "Blocks", "Cost", "Share of mma"],
        [
            [r["name"], *(_figure(r["dynamic"], *d) for d in digits.items())]
            for r in rows
            if r["op"] == "selected_attention"
        ],
        "These figures are for dynamic sizes, and their budgets bind both builds. The baseline "
        "is each request's keys and values once, with q and the result. "
        "[The next section](#over-each-ops-range) defines the cost.",
    )
    columns = {"launches": 0, "traffic": 3, "per_entry": 3, "mma_share": 3, "wgmma_share": 0}
    attention = _table(
        "Attention",
        [
            "Name",
            "Shape",
            "Launches",
            "Traffic",
            "Instructions per entry",
            "Share of mma",
            "Of that, wgmma",
        ],
        [
            [r["name"], r["shape"], *(_figure(r, *d) for d in columns.items())]
            for r in rows
            if r["op"] == "attention"
        ],
        "A shape gives the batch, the query heads on the key heads, the length and the head size, "
        "and the room in the pattern. The share of mma is the part of all warp instructions that "
        "runs on tensor cores. Traffic can be below 1 here, because attention's baseline is not a "
        "lower bound. The shapes named hopper are compiled for sm_90a, and attention-wide for "
        "sm_80.",
    ) + _table(
        "Attention's gradient",
        ["Name", "Gradient", "Transposition"],
        [
            [r["name"], _figure(r, "gradient", 2), _figure(r, "transposition", 2)]
            for r in rows
            if "gradient" in r
        ],
        "Both figures are warp instructions, as a multiple of the forward op's. The transposition "
        "is all that makes the transposed pattern, and the gradient's figure leaves it out.",
    )
    resources = _table(
        "Registers, occupancy and balance",
        ["Name", "Registers", "Spills", "Occupancy", "Bank conflicts", "Balance"],
        [
            [
                r["name"],
                str(r["registers"]),
                str(r["spills"]),
                f"{r['occupancy']:.0%}",
                f"{r['conflicts']:.2f}",
                _figure(r, "balance", 2),
            ]
            for r in rows
        ],
        "Registers and spilled bytes come from ptxas. Registers and occupancy are those of the "
        "kernel that does the most work, and occupancy is the share of a multiprocessor's warps "
        "that its registers and shared memory allow. Bank conflicts are the extra passes for each "
        "access to shared memory. Balance is the busiest block's instructions over the mean of "
        "its launch, in the worst launch.",
    )
    peers = _table(
        "Top-k beside its peers",
        [
            "Name",
            "Pluck: per KiB",
            "traffic",
            "FlashInfer: per KiB",
            "ratio",
            "traffic",
            "CUB: per KiB",
            "ratio",
            "traffic",
        ],
        [
            [
                r["name"],
                f"{r['issue']:.0f}",
                f"{r['traffic']:.2f}",
                *_peer(r, "FlashInfer"),
                *_peer(r, "CUB"),
            ]
            for r in rows
            if "CUB" in r.get("peers", {})
        ],
        "Each library has its warp instructions per KiB, and its traffic. The ratio is a peer's "
        "instructions over Pluck's. FlashInfer's counts include the polls of its spinning blocks.",
    )
    copies = _table(
        "MoE beside a plain copy",
        ["Name", "Pluck traffic", "Copy traffic"],
        [
            [r["name"], f"{r['traffic']:.3f}", f"{r['peers']['copy']['traffic']:.3f}"]
            for r in rows
            if "copy" in r.get("peers", {})
        ],
        "The copy is a device-to-device copy that reads and writes as many bytes as the baseline.",
    )
    hard = _hard_table(rows, "top_k", "Top-k") + _hard_table(rows, "sample", "Sampling")
    gate = _table(
        "The gate",
        ["Name", "Instructions for each token"],
        [[r["name"], _figure(r, "per_token", 0)] for r in rows if "per_token" in r],
    )
    estimates = _table(
        "Estimates",
        ["Name", "Pluck", "Bound by", "FlashInfer", "CUB", "Copy"],
        [
            [
                r["name"],
                f"{r['estimated_us']:.1f}",
                r["bound"],
                *(_peer_estimate(r, name) for name in ("FlashInfer", "CUB", "copy")),
            ]
            for r in rows
        ],
        "Each figure is [an estimate](estimate.md) in µs for an H100 SXM, and not a measured time. "
        "It is for the simulated sizes, and a peer's is scaled up to them from the rows that it "
        "ran. The bound is the largest term of the longest launch.",
    )
    dynamic = _dynamic_table(rows)
    by_op = _sampling_table(rows) + _many_tables(rows) + gate + attention + decoding
    return counters + by_op + dynamic + estimates + resources + peers + copies + hard


def cpu_table(machine: str, lines: list[list[str]]) -> str:
    return _table(machine, ["Shape", "Pluck, µs", "PyTorch, µs", "Ratio"], lines)


def model_table(machine: str, lines: list[list[str]]) -> str:
    return _table(machine, ["distilgpt2", "Static", "Dynamic"], lines)


def _dots(axes: Axes, values: list[float], label: str, style: str) -> None:
    """One value on each line. A NaN leaves its line empty."""
    axes.plot(values, range(len(values)), style, label=label, markersize=7, markeredgewidth=1.5)


def _panels(rows: list[Row], title: str) -> tuple[Figure, dict[str, Axes]]:
    """A panel for each of two figures, with a line for each row."""
    figure = Figure(figsize=(9, 1.7 + 0.26 * len(rows)), layout="constrained")
    figure.suptitle(f"{title}: counts from the simulator, not times. Lower is better.")
    panels = dict(zip(AXIS_LABELS, figure.subplots(1, 2, sharey=True), strict=True))
    for name, axes in panels.items():
        axes.set(xlabel=AXIS_LABELS[name], ylim=(len(rows) - 0.5, -0.5))
        axes.set_yticks(range(len(rows)), [row["name"] for row in rows])
        axes.grid(color="0.9")
        axes.set_axisbelow(True)
    return figure, panels


def _use_log_scale(axes: Axes) -> None:
    axes.set_xscale("log")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()


def _peers_chart(rows: list[Row]) -> Figure:
    figure, panels = _panels(rows, "Top-k beside its peers")
    for name, axes in panels.items():
        _dots(axes, [row[name] for row in rows], "Pluck", "o")
        for peer, style in (("FlashInfer", "x"), ("CUB", "+")):
            _dots(axes, [row["peers"][peer][name] for row in rows], peer, style)
        _use_log_scale(axes)
    return figure


def _budgets_chart(rows: list[Row]) -> Figure:
    figure, panels = _panels(rows, "Pluck and its budgets")
    for name, axes in panels.items():
        axes.barh(range(len(rows)), [row[name] for row in rows], 0.6, label="Pluck")
        _dots(axes, [row["budget"].get(name, math.nan) for row in rows], "Budget", "k|")
    return figure


def write_charts(rows: list[Row], folder: Path) -> None:
    """The same rows give the same bytes, so the files change only when a count does."""
    charts = {
        "top-k.svg": (_peers_chart, [row for row in rows if "CUB" in row.get("peers", {})]),
        "budgets.svg": (_budgets_chart, [row for row in rows if "per_entry" not in row]),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, (draw, shown) in charts.items():
        if not shown:
            continue
        with rc_context(SVG_STYLE):
            figure = draw(shown)
            handles, labels = figure.axes[0].get_legend_handles_labels()
            figure.legend(handles, labels, loc="outside lower center", ncols=3, frameon=False)
            figure.savefig(folder / name, metadata=SVG_METADATA)


def update_page(rows: list[Row], docs: Path) -> None:
    """Rewrites the GPU's tables and charts of the performance page."""
    replace_section(docs / "performance.md", "summary", summary(rows))
    replace_section(docs / "performance.md", "bench", tables(rows))
    write_charts(rows, docs / "charts")

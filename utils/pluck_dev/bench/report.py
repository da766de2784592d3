"""The bench's tables and its chart."""

from __future__ import annotations

from pathlib import Path

from matplotlib.figure import Figure

from pluck_harness.signatures import AT_LEAST

from .measure import Row, judge


def _table(title: str, header: list[str], lines: list[list[str]]) -> str:
    if not lines:
        return ""
    widths = [max(len(line[i]) for line in [header, *lines]) for i in range(len(header))]
    lines = [header, ["-" * width for width in widths], *lines]
    text = "".join(f"| {' | '.join(map(str.ljust, line, widths))} |\n" for line in lines)
    return f"### {title}\n\n{text}\n"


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


def tables(rows: list[Row]) -> str:
    digits = {"launches": 0, "blocks": 0, "traffic": 3, "issue": 1}
    counters = _table(
        "Counters and budgets",
        ["Name", "Shape", "Floor, MiB", "Launches", "Blocks", "Traffic", "Issue"],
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
    )
    columns = {"launches": 0, "traffic": 3, "per_entry": 2, "mma_share": 3}
    attention = _table(
        "Attention",
        ["Name", "Shape", "Launches", "Traffic", "Per entry", "Share of mma"],
        [
            [r["name"], r["shape"], *(_figure(r, *d) for d in columns.items())]
            for r in rows
            if r["op"] == "attention"
        ],
    ) + _table(
        "Attention's gradient, as a multiple of its forward op's instructions",
        ["Name", "Gradient", "Transposition"],
        [
            [r["name"], _figure(r, "gradient", 2), _figure(r, "transposition", 2)]
            for r in rows
            if "gradient" in r
        ],
    )
    resources = _table(
        "What the counters miss",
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
    )
    peers = _table(
        "Top-k beside its peers",
        [
            "Name",
            "Pluck issue",
            "traffic",
            "FlashInfer issue",
            "ratio",
            "traffic",
            "CUB issue",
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
    )
    copies = _table(
        "MoE beside a plain copy",
        ["Name", "Pluck traffic", "Copy traffic"],
        [
            [r["name"], f"{r['traffic']:.3f}", f"{r['peers']['copy']['traffic']:.3f}"]
            for r in rows
            if "copy" in r.get("peers", {})
        ],
    )
    hard_rows = [row for row in rows if row.get("hard")]
    hard = _table(
        "Top-k on hard data, as a multiple of its cost on normal data",
        ["Name", *(hard_rows[0]["hard"] if hard_rows else [])],
        [[r["name"], *(f"{cost:.2f}" for cost in r["hard"].values())] for r in hard_rows],
    )
    gate = _table(
        "The gate",
        ["Name", "Instructions for each token"],
        [[r["name"], _figure(r, "per_token", 0)] for r in rows if "per_token" in r],
    )
    return counters + gate + attention + resources + peers + copies + hard


def cpu_table(machine: str, lines: list[list[str]]) -> str:
    return _table(machine, ["Shape", "Pluck, µs", "PyTorch, µs", "Ratio"], lines)


def model_table(machine: str, lines: list[list[str]]) -> str:
    return _table(machine, ["distilgpt2", "Static", "Dynamic"], lines)


def replace_tables(page: Path, text: str, name: str = "bench") -> None:
    begin, end = f"<!-- {name} -->\n", f"<!-- /{name} -->\n"
    before, rest = page.read_text().split(begin)
    page.write_text(before + begin + text + end + rest.split(end)[1])


def chart(rows: list[Row], path: Path) -> None:
    figure = Figure(figsize=(11, 1.5 + 0.45 * len(rows)), layout="constrained")
    figure.suptitle("Counts from the simulator, not times. Lower is better.")
    labels = {
        "issue": "Warp instructions for each KiB of the floor",
        "traffic": "Bytes moved over the floor",
    }
    for axes, (name, label) in zip(figure.subplots(1, 2, sharey=True), labels.items(), strict=True):
        for i, who in enumerate(["Pluck", "FlashInfer", "CUB"]):
            sources = [row if i == 0 else row.get("peers", {}).get(who, {}) for row in rows]
            places = [at + (i - 1) * 0.27 for at in range(len(rows))]
            axes.barh(places, [source.get(name, 0) for source in sources], 0.27, label=who)
        budgets = [row["budget"].get(name, float("nan")) for row in rows]
        axes.plot(budgets, range(len(rows)), "k|", markersize=18, label="Budget")
        axes.set(
            xlabel=label,
            xscale="log" if name == "issue" else "linear",
            ylim=(len(rows) - 0.5, -0.5),
        )
        axes.set_yticks(range(len(rows)), [row["name"] for row in rows])
    axes.legend()
    figure.savefig(path)

"""Runs one shape, and turns its counters into figures."""

from __future__ import annotations

import functools
import re
import subprocess
from dataclasses import replace
from pathlib import Path
from typing import Any

from pluck_harness.compiler import compile_function, simulator
from pluck_harness.data import LOGITS, SCORES, make_logits, make_scores
from pluck_harness.program import Outcome, cuda_root
from pluck_harness.types import Array
from workloads.attention import count_pairs
from workloads.shape import AT_LEAST, Shape

from . import estimates, peers
from .answers import IS_RIGHT

Row = dict[str, Any]

# From this many rows on, top-k's kernel and its block no longer depend on their number.
ENOUGH_ROWS = 529
HARD_DATA_LIMIT = 5
# The warp instructions that an H100 can issue while it moves one KiB.
ISSUE_LIMIT = 310
# Above so many instructions per KiB, dynamic sizes may cost only so many times as much.
BUSY_ISSUE, DYNAMIC_LIMIT = 150, 1.1
# The budgets of these ops bind the dynamic build too.
BOTH_BUILDS = ("selected_attention", "sample", "quantized_dispatch", "tables", "table_step")


@functools.cache
def assemble(ptx: Path, target: str) -> dict[str, tuple[int, int]]:
    """ptxas's registers and spilled bytes for each kernel."""
    command = [str(cuda_root() / "bin/ptxas"), "-v", f"-arch={target}", str(ptx), "-o", "/dev/null"]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    if re.search("wgmma|setmaxnreg|warpgroup\\.", text):
        raise RuntimeError(f"ptxas did not keep a kernel's wgmma as it is written:\n{text}")
    found = re.findall(
        r"entry function '(\w+)'.*?(\d+) bytes spill stores.*?Used (\d+) reg", text, re.S
    )
    return {name: (int(registers), int(spilled)) for name, spilled, registers in found}


def _occupancy(launch: dict[str, Any], registers: int, target: str) -> float:
    """The share of a multiprocessor's 64 warps that the kernel's limits allow."""
    warps = launch["threads"] // 32
    shared = (164 if target == "sm_80" else 228) * 1024
    by_registers = 16384 // (-(-registers // 8) * 256) * 4 // warps
    return float(
        min(32, 64 // warps, by_registers, shared // (launch["shared_bytes"] + 1024)) * warps / 64
    )


def figures(outcome: Outcome, shape: Shape) -> Row:
    instructions = outcome.total("warp_instructions")
    return {
        "launches": len(outcome.log),
        "blocks": max(launch.get("blocks", 0) for launch in outcome.log),
        "warp_instructions": instructions,
        "traffic": outcome.total("global_bytes") / shape.signature.floor_bytes,
        "issue": instructions * 1024 / shape.signature.floor_bytes,
    }


def _run(shape: Shape, inputs: list[Array], flags: tuple[str, ...] = ()) -> Outcome:
    signature = shape.signature
    function = compile_function(signature.program, shape.target, flags=flags)
    outcome = function(*inputs, *signature.scalars)
    if outcome.fault or not IS_RIGHT[shape.op](shape, inputs, outcome.results):
        raise RuntimeError(f"{shape.name} gave a wrong answer. {outcome.fault}")
    return outcome


def _over_normal(costs: dict[str, Row]) -> Row:
    normal = costs.pop("normal")
    return {
        kind: max(cost[n] / normal[n] for n in ("issue", "traffic")) for kind, cost in costs.items()
    }


def _hard_data(shape: Shape) -> Row:
    """For each kind of data, the larger of its instructions and its traffic, over normal data's."""
    rows, size, k = shape.sizes
    # The cost of a row does not depend on the others, so long rows get only enough for the kernel.
    smaller = replace(shape, sizes=(min(rows, max(ENOUGH_ROWS, 2**20 // size)), size, k))
    costs = {
        kind: figures(_run(smaller, [make_scores(kind, smaller.sizes[:2], shape.element)]), smaller)
        for kind in SCORES
    }
    return _over_normal(costs)


def _hard_logits(shape: Shape) -> Row:
    """The same for sampling. Its kernel is the same from 133 rows on, and any 6 stand for them."""
    smaller = replace(shape, sizes=(6, shape.sizes[1]))
    others = smaller.make_inputs()[1:]
    flags = ("--tune=top_k.max_cluster=1",) * (shape.sizes[0] > 132)
    return _over_normal(
        {
            kind: figures(
                _run(smaller, [make_logits(kind, smaller.sizes, shape.element), *others], flags),
                smaller,
            )
            for kind in LOGITS
        }
    )


def _attention_figures(outcome: Outcome, pairs: int) -> Row:
    def count(launches: list[dict[str, Any]]) -> int:
        return sum(launch["warp_instructions"] for launch in launches)

    total = outcome.total("warp_instructions")
    row = {"per_entry": total / pairs}
    if "attention_grad_statistics" in outcome.kernels:
        forward = count(outcome.log[: outcome.kernels.index("attention_grad_statistics")])
        sort = count(
            [x for x in outcome.log if re.match("sort_|attention_grad_(off|key)", x["name"])]
        )
        row |= {"gradient": (total - forward - sort) / forward, "transposition": sort / forward}
    return row


def _balance(log: list[dict[str, Any]]) -> float:
    """The worst of the launches."""
    return float(
        max(
            launch["most_instructions_in_block"] * launch["blocks"] / launch["warp_instructions"]
            for launch in log
        )
    )


def measure(shape: Shape, with_peers: bool = False, with_hard_data: bool = False) -> Row:
    simulator().set_option("SANITIZE", 0)
    shape = shape.for_simulator()
    inputs = shape.make_inputs()
    outcome = _run(shape, inputs)
    main = max(outcome.log, key=lambda launch: launch["warp_instructions"])
    assembled = assemble(
        compile_function(shape.signature.program, shape.target).folder / "prog.ptx", shape.target
    )
    row = {
        "name": shape.name,
        "op": shape.op,
        "shape": shape.signature.description,
        "target": shape.target,
        "floor_bytes": shape.signature.floor_bytes,
        "budget": shape.budget,
        **figures(outcome, shape),
        "conflicts": outcome.total("bank_conflicts") / max(outcome.total("shared_accesses"), 1),
        "mma_share": outcome.total("mma_instructions") / outcome.total("warp_instructions"),
        "wgmma_share": outcome.total("wgmma_instructions")
        / max(outcome.total("mma_instructions"), 1),
        "balance": _balance(outcome.log),
        "registers": assembled[main["name"]][0],
        "spills": sum(assembled[launch["name"]][1] for launch in outcome.log),
        "occupancy": _occupancy(main, assembled[main["name"]][0], shape.target),
        "estimated_us": estimates.total(outcome.log),
        "bound": estimates.find_bound(outcome.log),
        "log": outcome.log,
    }
    row["cost"] = max(row["traffic"], row["issue"] / ISSUE_LIMIT)
    if shape.op == "gate":
        row["per_token"] = row["warp_instructions"] / shape.sizes[0]
    if shape.op.startswith("attention"):
        row |= _attention_figures(outcome, count_pairs(shape, inputs))
    if with_peers:
        row["peers"] = {
            name: figures(run, ran) | {"estimated_us": estimates.of_peer(name, run.log, ran, shape)}
            for name, (run, ran) in peers.run(shape, inputs).items()
        }
    if with_hard_data and shape.op == "top_k":
        row["hard"] = _hard_data(shape)
    if with_hard_data and shape.op == "sample":
        row["hard"] = _hard_logits(shape)
    return row


def measure_both_builds(shape: Shape, quick: bool) -> Row:
    """The static build's figures, with the dynamic one's under "dynamic"."""
    row = measure(shape, with_peers=not quick, with_hard_data=not quick)
    return row | {"dynamic": measure(replace(shape, is_dynamic=True))}


def judge(row: Row) -> dict[str, bool]:
    """Whether each budget is met."""
    verdicts = {n: row[n] >= b if n in AT_LEAST else row[n] <= b for n, b in row["budget"].items()}
    verdicts["spills"] = row["spills"] == 0
    if dynamic := row.get("dynamic"):
        names = ["spills", *(row["budget"] if row["op"] in BOTH_BUILDS else ())]
        verdicts |= {f"{name} with dynamic sizes": judge(dynamic)[name] for name in names}
        if row["issue"] > BUSY_ISSUE:
            verdicts["dynamic sizes"] = dynamic["issue"] <= DYNAMIC_LIMIT * row["issue"]
    if row.get("hard"):
        verdicts["hard data"] = max(row["hard"].values()) <= HARD_DATA_LIMIT
    if "FlashInfer" in row.get("peers", {}):
        verdicts["fewer instructions than FlashInfer"] = (
            row["issue"] < row["peers"]["FlashInfer"]["issue"]
        )
    return verdicts

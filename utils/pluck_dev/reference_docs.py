"""The pages of docs/ that come from TableGen."""

from __future__ import annotations

import json
import re
import subprocess
from pathlib import Path
from typing import Any

from pluck_harness.pipeline import PASS_FOLDERS, list_steps

from .environment import BUILD, LLVM, ROOT

NOTICE = "<!-- Written by `./dev docs` from the .td files. -->\n"

# The families in the page's order, and the files under include/pluck/Dialect/Pluck/IR of each.
FAMILIES = {
    "Embedding": "EmbeddingOps.td",
    "Bags": "BagOps.td",
    "Attention": "AttentionOps.td",
    "Mixture of experts": "MoEOps.td",
    "Top-k": "TopKOps.td",
    "Sampling": "SampleOps.td",
}

OPS = """# Ops

This page is the reference for the ops of the `pluck` dialect. [Programs](programs.md) says which other
ops may surround them.

{contents}

## Rules for every op

An op is written as its operands, then its *clauses*, and then its types. Here `k` and `lengths` are clauses:

```mlir
%values, %indices = pluck.top_k %scores k(50) lengths(%n : tensor<?xi32>)
    : tensor<?x?xf32> -> tensor<?x50xf32>, tensor<?x50xi32>
```

- **Syntax.** Required clauses come first, and optional ones follow in any order. A clause that holds a
  tensor gives that tensor's type itself.
- **Values.** Ops have no side effects, and take ranked tensors of rank 8 at most. Any size may be dynamic,
  and may be 0.
- **Shapes.** Each op has numbered constraints, such as (C1). Static sizes that break one are an error from
  the verifier. Dynamic sizes that break one are an error from the generated host code, before anything is
  launched. Both messages quote the constraint's number.
- **Repeatability.** The same inputs give the same bits on every run, except under the clauses `order(any)`
  and `tail(any)`. Rounding may differ between releases, targets, devices, shapes and alignments of
  pointers. Results that involve no arithmetic never differ.
- **Faults.** Nothing that a tensor holds can make a kernel crash or hang. Data that breaks an op's rule is a
  *fault*: the op gives the result that its description states, and the
  [generated C](c-interface.md#faults) reports the fault. A fault may go unreported if it affects only
  results, or parts of them, that are unused.
- **Stability.** The custom syntax, the bytecode, and each op's C++ builder that infers its result types stay
  valid in later releases. The generic form and Pluck's internal ops may change.
"""  # noqa: E501

PASSES = """# Passes

This page is the reference for Pluck's pipelines and passes. [The architecture](architecture.md) explains how they
fit together, and [the glossary](glossary.md) defines words such as *element op* and *dispatch*.

`pluck-opt` has all of them. So has the stock `mlir-opt`, once it loads `build/lib/PluckPlugin.so` with both
`--load-dialect-plugin` and `--load-pass-plugin`.

## Pipelines

| Pipeline | What it does |
|---|---|
| `--pluck-compile-pipeline` | Lowers a whole program for any target, as `pluck-compile` does. `pluck-translate` prints the PTX, the object file and the C from its output. [Commands](commands.md#the-compile-pipeline) lists its options. |
| `--convert-pluck-to-gpu` | Lowers only Pluck's ops, for [another compiler](embedding.md), to a `gpu.module` and its `gpu.launch_func`s. It runs `--pluck-unpack-patterns`, `--pluck-form-dispatches`, `--pluck-bufferize=embedded`, `--pluck-emit-kernels` and `--pluck-allocate-scratch`. |
| `--pluck-to-nvvm-pipeline` | Does the same, and then lowers the kernels to the nvvm dialect. |

The last two take the options `chip`, `report-faults` and `tune` of `--pluck-emit-kernels`, as in
`--pluck-to-nvvm-pipeline="chip=sm_90"`. With `allocate=false` they skip `--pluck-allocate-scratch`.

The passes below are in the order in which `--pluck-compile-pipeline` runs them. It runs some of upstream's passes between
them, which `--dump-pass-pipeline` shows.
"""  # noqa: E501


def _read_sections(name: str) -> dict[str, str]:
    """The sections of a page that mlir-tblgen wrote, by the op or the pass that each describes."""
    text = (BUILD / name).read_text()
    text = re.sub(r"<!--.*?-->\n|^(Traits|Interfaces|Effects):.*\n", "", text, flags=re.M)
    text = re.sub(r" \((::)?(mlir::)?pluck::\w+\)", "", text)
    sections = re.split(r"(?m)^(?=### )", text)[1:]
    return {section.split("`")[1].lstrip("-"): section + "\n" for section in sections}


def _read_records() -> dict[str, Any]:
    includes = [f"-I{ROOT / 'include'}", f"-I{LLVM / 'include'}"]
    source = ROOT / "include/pluck/Dialect/Pluck/IR/PluckOps.td"
    command = [str(LLVM / "bin/llvm-tblgen"), "--dump-json", *includes, str(source)]
    records: dict[str, Any] = json.loads(subprocess.check_output(command))
    return records


def _sort_into_families(records: dict[str, Any]) -> dict[str, list[Any]]:
    """Each family's ops, in the order in which its file defines them."""
    by_file: dict[str, dict[int, Any]] = {}
    for name in records["!instanceof"]["Pluck_Op"]:
        file, line = records[name]["!locs"][0].rsplit(":", 1)
        by_file.setdefault(Path(file).name, {})[int(line)] = records[name]
    families = {
        family: [op for _, op in sorted(by_file.pop(file).items())]
        for family, file in FAMILIES.items()
    }
    if by_file:
        raise SystemExit(f"Add {', '.join(by_file)} to FAMILIES in {__file__}")
    return families


def _describe_op(section: str, op: Any, records: dict[str, Any]) -> str:
    """Leaves out the generic form's attributes, and adds what each operand and result means."""
    section = re.sub(r"Syntax:\n\n```.*?```|#### Attributes:.*?</table>", "", section, flags=re.S)
    section = re.sub(r"\| Description \|\n.*", "| Meaning | Elements |\n|---|---|---|", section)
    description, heading, tables = section.partition("#### Operands")
    for value, name in op["arguments"]["args"] + op["results"]["args"]:
        if "OpVariable" in records[value["def"]]["!superclasses"]:
            meaning = records[value["def"]]["summary"]
            tables = tables.replace(f"\n| `{name}` | ", f"\n| `{name}` | {meaning} | ")
    section = description + heading + tables
    return re.sub(r"(?:dense tensor \(.*?\)|ranked tensor) of (.*) values", r"\1", section)


def _render_ops() -> str:
    records = _read_records()
    sections = _read_sections("include/pluck/Dialect/Pluck/IR/PluckOps.md")
    contents, body = ["| Family | Ops |", "|---|---|"], ""
    for family, ops in _sort_into_families(records).items():
        links = ", ".join(f"[`{op['opName']}`](#pluck{op['opName']})" for op in ops)
        contents.append(f"| [{family}](#{family.lower().replace(' ', '-')}) | {links} |")
        body += f"\n## {family}\n\n"
        body += "".join(_describe_op(sections[f"pluck.{op['opName']}"], op, records) for op in ops)
    return OPS.format(contents="\n".join(contents)) + body


def _render_passes() -> str:
    sections: dict[str, str] = {}
    for folder in PASS_FOLDERS:
        sections |= _read_sections(f"{folder}/Passes.md")

    def list_own_passes(target: str) -> list[str]:
        steps = list_steps(BUILD / "bin/pluck-opt", f"target={target}")
        return list(dict.fromkeys(step.name for step in steps if step.name in sections))

    gpu, cpu = list_own_passes("sm_90"), list_own_passes("cpu")
    # The CPU's own passes go just before the next pass that both targets run.
    order = list(gpu)
    waiting: list[str] = []
    for name in cpu:
        if name in gpu:
            at = order.index(name)
            order[at:at], waiting = waiting, []
        else:
            waiting.append(name)
    order += waiting

    text = PASSES + "\n## The passes of the compile pipeline\n\n| Pass | Targets |\n|---|---|\n"
    for name in order:
        targets = "CPU" if name not in gpu else "GPU" if name not in cpu else "Both"
        text += f"| [`--{name}`](#-{name}) | {targets} |\n"
    text += "\n" + "".join(sections.pop(name) for name in order)
    return text + "\n## Other passes\n\n" + "".join(sections.values())


def render() -> dict[Path, str]:
    pages = {"ops.md": _render_ops(), "passes.md": _render_passes()}
    return {
        ROOT / "docs" / name: NOTICE + re.sub(r"\n{3,}", "\n\n", text).rstrip() + "\n"
        for name, text in pages.items()
    }

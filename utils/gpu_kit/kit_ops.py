"""Each op's inputs, and its answer from PyTorch."""

from __future__ import annotations

from typing import Any

import torch

from kit_device import Case, Tensor

DTYPES = {
    "i8": torch.int8,
    "i32": torch.int32,
    "i64": torch.int64,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "f64": torch.float64,
}
TOLERANCES = {torch.float16: 1e-3, torch.bfloat16: 8e-3, torch.float32: 1e-5, torch.float64: 1e-12}


def _pattern(case: Case, device: Any) -> list[Tensor]:
    _, rows, _, entries = case["sizes"]
    patterns = case["inputs"][3][1][1]
    # A graph's degrees follow a power law.
    spread = torch.rand(patterns, entries, device=device, dtype=torch.float64)
    owners = (spread ** (1 / 0.3 if case["variant"] else 1) * rows).long()
    flat = (owners * rows + torch.randint(rows, owners.shape, device=device)).sort().values
    bounds = torch.arange(rows + 1, device=device).repeat(patterns, 1) * rows
    return [torch.searchsorted(flat, bounds).int()[None], (flat % rows).int()[None]]


def make_inputs(case: Case, device: Any) -> list[Tensor]:
    def values(element: str, shape: list[int]) -> Tensor:
        if element == "i8":
            return torch.randint(-128, 128, shape, dtype=torch.int8, device=device)
        return torch.randn(shape, dtype=DTYPES[element], device=device)

    a, _, c, *rest = case["sizes"]
    first = values(*case["inputs"][0])
    if case["op"] == "lookup":
        ids = torch.randint(a, [c], dtype=torch.int32, device=device)
        ids[0] = a - 1
        return [first, ids]
    if case["op"] == "re_routing":
        counts = torch.randint(c * rest[0], [a], device=device).bincount(minlength=c * rest[0])
        return [first, counts.view(c, -1), *(values(*kind) for kind in case["inputs"][2:])]
    if case["op"] == "attention":
        return [first, *(values(*kind) for kind in case["inputs"][1:3]), *_pattern(case, device)]
    return [first]


def re_route(tokens: Tensor, counts: Tensor, *scales: Tensor) -> list[Tensor]:
    labels = torch.arange(counts.shape[1], device=tokens.device).repeat(counts.shape[0])
    order = labels.repeat_interleave(counts.flatten(), output_size=len(tokens)).argsort(stable=True)
    return [tokens.index_select(0, order), order.int(), counts.sum(0), *(s[order] for s in scales)]


def entry_rows(offsets: Tensor, entries: int) -> Tensor:
    rows = torch.arange(len(offsets) - 1, device=offsets.device)
    return rows.repeat_interleave(offsets.diff().long(), output_size=entries)


def segment_softmax(scores: Tensor, rows: Tensor, count: int) -> Tensor:
    peaks = scores.new_zeros(count).scatter_reduce(0, rows, scores, "amax", include_self=False)
    weights = (scores - peaks[rows]).exp()
    return weights / weights.new_zeros(count).index_add(0, rows, weights)[rows]


def _attend(q: Tensor, k: Tensor, v: Tensor, offsets: Tensor, columns: Tensor) -> Tensor:
    """Entry by entry, in f64."""
    out = torch.empty_like(q)
    for head in range(q.shape[1]):
        keys = columns[0, head % columns.shape[1]].long()
        rows = entry_rows(offsets[0, head % offsets.shape[1]], len(keys))
        scores = (q[0, head, rows].double() * k[0, head, keys].double()).sum(1) * q.shape[3] ** -0.5
        terms = segment_softmax(scores, rows, q.shape[2])[:, None] * v[0, head, keys].double()
        out[0, head] = terms.new_zeros(q.shape[2:]).index_add(0, rows, terms)
    return out


def expected(case: Case, inputs: list[Tensor]) -> list[Tensor]:
    if case["op"] == "lookup":
        return [torch.nn.functional.embedding(inputs[1], inputs[0])]
    if case["op"] == "re_routing":
        return re_route(*inputs)
    if case["op"] == "attention":
        return [_attend(*inputs)]
    _, size, k = case["sizes"]
    chunks = inputs[0].split(max(1, 2**27 // size))
    order = torch.cat(
        [c.argsort(dim=1, descending=True, stable=True)[:, :k].clone() for c in chunks]
    )
    return [inputs[0].gather(1, order), order.int()]


def normalize(case: Case, results: list[Tensor]) -> list[Tensor]:
    """Puts results whose order is open into a fixed one."""
    if case["variant"] != "order(any)":
        return results
    order = results[1].argsort(1)
    return [result.gather(1, order) for result in results]


def require_equal(
    case: Case, found: list[Tensor], wanted: list[Tensor], exact: bool = False
) -> None:
    for a, b in zip(normalize(case, found), normalize(case, wanted), strict=True):
        if case["op"] == "attention" and not exact:
            for head, other in zip(a[0], b[0], strict=True):
                torch.testing.assert_close(
                    head, other, rtol=TOLERANCES[a.dtype], atol=TOLERANCES[a.dtype]
                )
        elif not torch.equal(a.view(torch.uint8), b.view(torch.uint8)):
            raise AssertionError("the bits of a result differ")

"""Each op's inputs, and its answer from PyTorch."""

from __future__ import annotations

from typing import Any

import torch

import kit_attention
import kit_rows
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
# The ops whose results involve no arithmetic.
EXACT = ("top_k", "lookup", "dispatch", "re_routing")
TOLERANCES = {torch.float16: 1e-3, torch.bfloat16: 8e-3, torch.float32: 1e-5, torch.float64: 1e-12}


def make_inputs(case: Case, device: Any) -> list[Tensor]:
    def values(element: str, shape: list[int]) -> Tensor:
        if element == "i8":
            return torch.randint(-128, 128, shape, dtype=torch.int8, device=device)
        return torch.randn(shape, dtype=DTYPES[element], device=device)

    a, _, c, *rest = case["sizes"]
    first = values(*case["inputs"][0])
    if case["op"] in kit_rows.FUNCTIONS:
        indices = iter(kit_rows.make_indices(case, device))
        others = case["inputs"][1:]
        return [first, *(next(indices) if kind[0] == "i32" else values(*kind) for kind in others)]
    if case["op"] == "lookup":
        ids = torch.randint(a, [c], dtype=torch.int32, device=device)
        ids[0] = a - 1
        return [first, ids]
    if case["op"] == "re_routing":
        runs = torch.randint(c * rest[0], [a], device=device)
        runs -= runs % rest[0] * (case["variant"] == "one expert")
        counts = runs.bincount(minlength=c * rest[0])
        return [first, counts.view(c, -1), *(values(*kind) for kind in case["inputs"][2:])]
    if case["op"].startswith("attention"):
        k, v, *d_out = (values(*kind) for kind in case["inputs"][1:3] + case["inputs"][5:])
        return [first, k, v, *kit_attention.make_pattern(case, device), *d_out]
    return [first]


def re_route(tokens: Tensor, counts: Tensor, *scales: Tensor) -> list[Tensor]:
    labels = torch.arange(counts.shape[1], device=tokens.device).repeat(counts.shape[0])
    order = labels.repeat_interleave(counts.flatten(), output_size=len(tokens)).argsort(stable=True)
    return [tokens.index_select(0, order), order.int(), counts.sum(0), *(s[order] for s in scales)]


def expected(case: Case, inputs: list[Tensor]) -> list[Tensor]:
    if case["op"] in kit_rows.FUNCTIONS:
        return kit_rows.compute_exactly(case, inputs)
    if case["op"] == "lookup":
        return [torch.nn.functional.embedding(inputs[1], inputs[0])]
    if case["op"] == "re_routing":
        return re_route(*inputs)
    if case["op"].startswith("attention"):
        return kit_attention.attend(case, *inputs)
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
    if case["op"] == "gate" and not exact:
        # Scores that differ in their last bits may swap, in a token in a thousand.
        agree = (found[1] == wanted[1]).all(1)
        if 1000 * (~agree).sum() > len(agree):
            raise AssertionError("the experts differ")
        found, wanted = [found[0][agree]], [wanted[0][agree]]
    for a, b in zip(normalize(case, found), normalize(case, wanted), strict=True):
        if case["op"] not in EXACT and not exact:
            for part, other in zip(a.flatten().split(2**24), b.flatten().split(2**24), strict=True):
                slack = TOLERANCES[a.dtype] * max(1, other.abs().max().item())
                torch.testing.assert_close(part, other, rtol=TOLERANCES[a.dtype], atol=slack)
        elif not torch.equal(a.view(torch.uint8), b.view(torch.uint8)):
            raise AssertionError("the bits of a result differ")

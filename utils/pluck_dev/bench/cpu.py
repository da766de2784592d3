"""Times the `cpu` target beside PyTorch's kernels, through the Python package."""

from __future__ import annotations

import platform
import re
import statistics
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.nn import functional

import pluck
from pluck.torch.nn import EmbeddingBagCollection
from workloads import tables

Work = Callable[[], Any]
# A name, the speed to reach as a multiple of PyTorch's, and Pluck's and PyTorch's calls.
Race = tuple[str, float, Work, Work]


def _top_k() -> Iterator[Race]:
    shapes = [
        (1, 50257, 50),
        (64, 128256, 50),
        (32, 131072, 2048),
        (256, 4096, 512),
        (16384, 256, 8),
    ]
    for (rows, n, k), dtype in [
        *((s, torch.float32) for s in shapes),
        ((64, 32768, 512), torch.bfloat16),
    ]:
        x = torch.randn(rows, n).to(dtype)
        name = f"top-k, {rows} x {n} {str(dtype).removeprefix('torch.')}, k {k}"
        yield name, 2, partial(pluck.top_k, x, k), partial(torch.topk, x, k)


def _sort_and_sum(logits: torch.Tensor, uniform: torch.Tensor, k: int, p: float) -> torch.Tensor:
    """The usual sampler in PyTorch, with its draw by inverse CDF, which is its fastest."""
    best, order = (logits.float() / 0.8).sort(descending=True)
    if k:
        best = best.masked_fill(best < best[:, k - 1 : k], -torch.inf)
    weights = best.softmax(1)
    sums = weights.masked_fill(weights.cumsum(1) - weights >= p, 0).cumsum(1)
    return order.gather(1, torch.searchsorted(sums, uniform[:, None] * sums[:, -1:]))[:, 0]


def _sampling() -> Iterator[Race]:
    for rows, n, k, dtype in [
        (1, 50257, 50, torch.float32),
        (1, 128256, 0, torch.float32),
        (16, 128256, 50, torch.float32),
        (16, 128256, 0, torch.bfloat16),
    ]:
        x, uniform = torch.randn(rows, n).to(dtype), torch.rand(rows)
        filters = f"k {k}, p 0.9" if k else "p 0.9"
        name = f"sampling, {rows} x {n} {str(dtype).removeprefix('torch.')}, {filters}"
        ours = partial(pluck.sample, x, 0.8, k, 0.9, uniform=uniform)
        yield name, 5, ours, partial(_sort_and_sum, x, uniform, k, 0.9)


def _bag_race(table: torch.Tensor, ids: torch.Tensor, length: int) -> Race:
    offsets = torch.arange(0, len(ids) + 1, length)
    return (
        f"bags of {length}, {len(ids)} ids, {len(table)} x {table.shape[1]}",
        1,
        partial(pluck.embedding_bag, table, ids, offsets, "sum"),
        partial(
            functional.embedding_bag, ids, table, offsets, mode="sum", include_last_offset=True
        ),
    )


def _embeddings() -> Iterator[Race]:
    for rows, width, count in [(50257, 768, 4096), (1000000, 64, 65536)]:
        table, ids = torch.randn(rows, width), torch.randint(rows, (count,))
        grad = torch.randn(count, width)
        about = f"{count} ids, {rows} x {width}"
        yield (
            f"lookup, {about}",
            1,
            partial(pluck.embedding_lookup, table, ids),
            partial(functional.embedding, ids, table),
        )
        yield _bag_race(table, ids, 32)
        theirs = partial(torch.ops.aten.embedding_dense_backward, grad, ids, rows, -1, False)
        yield f"gradient, {about}", 1, partial(pluck.embedding_lookup_grad, grad, ids, rows), theirs


def _bags() -> Iterator[Race]:
    for rows, width, length in [
        (10**6, 16, 32),
        (500000, 100, 32),
        (20000, 4096, 32),
        (10**6, 64, 2),
    ]:
        count = min(65536, 2**24 // width)
        table, ids = torch.randn(rows, width), torch.randint(rows, (count,))
        yield _bag_race(table, ids, length)


def _training_race(optimizer: str, longest: int) -> Race:
    """Each side trains its own copy of the tables, and gives the bags from before its step."""
    shape = replace(tables.BENCH[0], sizes=(26, 200000, 2048, longest))
    inputs = [torch.from_numpy(x) for x in shape.make_inputs()]
    weights, _, ids, offsets = zip(*tables.group(shape, inputs), strict=True)
    ids, starts = tuple(x.long() for x in ids), [x[:-1].long() for x in offsets]
    collection = EmbeddingBagCollection([x.shape for x in weights], "sum", optimizer, 0.01)
    collection.weights.load_state_dict({str(i): x for i, x in enumerate(weights)})
    load = partial(torch.nn.EmbeddingBag.from_pretrained, freeze=False, mode="sum", sparse=True)
    bags = torch.nn.ModuleList(map(load, weights))
    make = torch.optim.SGD if optimizer == "sgd" else torch.optim.Adagrad
    stepper, grad = make(bags.parameters(), 0.01), torch.randn_like(collection(ids, starts))

    def ours() -> Any:
        (pooled := collection(ids, starts)).backward(grad)
        return pooled

    def theirs() -> Any:
        stepper.zero_grad()
        pooled = torch.cat([bag(*own) for bag, *own in zip(bags, ids, starts, strict=True)], 1)
        pooled.backward(grad)
        with warnings.catch_warnings(action="ignore"):
            stepper.step()
        return pooled

    name = f"training by {optimizer}, 26 tables, 2048 bags of 1 to {longest}"
    return name, 2, ours, theirs


def _training() -> Iterator[Race]:
    for optimizer, longest in [("sgd", 100), ("sgd", 10), ("adagrad", 10)]:
        yield _training_race(optimizer, longest)


def _re_routing() -> Iterator[Race]:
    for tokens, width in [(128, 7168), (8192, 1024)]:
        x = torch.randn(tokens, width).bfloat16()
        counts = torch.randint(256, (tokens,)).bincount(minlength=256).view(8, 32)

        def theirs(x: Any = x, counts: Any = counts) -> Any:
            order = (
                torch.arange(32).repeat(8).repeat_interleave(counts.flatten()).argsort(stable=True)
            )
            return x.index_select(0, order), order.int(), counts.sum(0)

        yield (
            f"re-routing, {tokens} x {width} bfloat16",
            1,
            partial(pluck.moe_re_routing, x, counts),
            theirs,
        )


def _attention() -> Iterator[Race]:
    for heads, length, width in [(8, 2048, 64), (8, 1024, 128)]:
        q, k, v = torch.randn(3, 1, heads, length, width)
        mask = torch.rand(length, length) < 0.05
        offsets, columns = (
            functional.pad(mask.sum(1).cumsum(0), (1, 0)),
            mask.nonzero()[:, 1].contiguous(),
        )
        ours = partial(pluck.sparse_attention, q, k, v, offsets, columns)
        theirs = partial(functional.scaled_dot_product_attention, q, k, v, mask)
        yield f"attention at 5%, {heads} heads of {length} x {width}", 3, ours, theirs


def _decoding() -> Iterator[Race]:
    """PyTorch takes the heads of a key head as the rows of one, so it repeats no key."""
    for requests, heads, key_heads, widths in [
        (16, 32, 8, (128, 128)),
        (1, 32, 8, (128, 128)),
        (32, 16, 1, (576, 512)),
        (32, 128, 1, (576, 512)),
    ]:
        q = torch.randn(requests, heads, 1, widths[0]).bfloat16()
        k = torch.randn(1, key_heads, 4096 * requests, widths[0]).bfloat16()
        is_latent = widths[1] < widths[0]
        v = k[..., : widths[1]] if is_latent else torch.randn_like(k)
        indices = torch.randperm(k.shape[2])[: 2048 * requests].view(requests, 1, 1, -1)

        def theirs(
            q: Any = q,
            caches: Any = (k, v)[: 2 - is_latent],
            lists: Any = indices,
            width: int = widths[1],
        ) -> Any:
            k, *others = (
                x[0].index_select(1, lists.flatten()).unflatten(1, (len(q), -1)).transpose(0, 1)
                for x in caches
            )
            rows = q.view(*k.shape[:2], -1, q.shape[3])
            out = functional.scaled_dot_product_attention(rows, k, others[0] if others else k)
            return out[..., :width].reshape(*q.shape[:3], width)

        name = f"decoding, {requests} x {heads} heads on {key_heads}, 2048 x {widths[0]} bfloat16"
        yield name, 1, partial(pluck.selected_attention, q, k, v, indices), theirs


def median_seconds(works: list[Work], calls: int = 1) -> list[float]:
    """Medians. The works take turns, so that a busy machine slows all alike."""
    times: list[list[float]] = [[] for _ in works]
    for _ in range(21):
        for work, own in zip(works, times, strict=True):
            start = time.perf_counter()
            for _ in range(calls):
                work()
            own.append((time.perf_counter() - start) / calls)
    return [statistics.median(own) for own in times]


def measure(word: str) -> list[list[str]]:
    """The lines of the table, for the races whose name holds `word`."""
    torch.manual_seed(0)
    lines = []
    for races in (
        _top_k,
        _sampling,
        _embeddings,
        _bags,
        _training,
        _re_routing,
        _attention,
        _decoding,
    ):
        for name, target, ours, theirs in races():
            if word not in name:
                continue
            found, wanted = (x[0] if isinstance(x, tuple) else x for x in (ours(), theirs()))
            slack = 4e-3 if name.startswith("decoding") else 1e-4
            # A draw in sorted order gives another token, from the same distribution.
            if not name.startswith("sampling"):
                torch.testing.assert_close(found, wanted, rtol=slack, atol=slack)
            own, peer = median_seconds([ours, theirs])
            verdict = f"{peer / own:.2f} (≥ {target}{', missed' * (peer / own < target)})"
            lines.append([name, f"{own * 1e6:.0f}", f"{peer * 1e6:.0f}", verdict])
    x = torch.randn(1, 4)
    for name, tiny in [("NumPy", x.numpy()), ("PyTorch", x)]:
        if word in "overhead":
            own, peer = median_seconds(
                [partial(pluck.top_k, tiny, 2), partial(torch.topk, x, 2)], 200
            )
            lines.append(
                [f"overhead: top-k of 4 from {name}", f"{own * 1e6:.1f}", f"{peer * 1e6:.1f}", ""]
            )
    return lines


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    name = model[1] if model else platform.machine()
    isa, threads = torch.backends.cpu.get_cpu_capability(), torch.get_num_threads()
    return f"{name} with {isa}, {threads} threads, PyTorch {torch.__version__.partition('+')[0]}"

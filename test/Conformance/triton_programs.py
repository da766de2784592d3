"""Kernels in Triton's language. Triton's compiler, and not Pluck, chooses their instructions."""

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def product_by_pointers(a, b, c, depth, m: tl.constexpr, n: tl.constexpr, k: tl.constexpr):
    rows, columns, steps = tl.arange(0, m), tl.arange(0, n), tl.arange(0, k)
    sums = tl.zeros((m, n), tl.float32)
    for first in range(0, depth, k):
        left = tl.load(a + rows[:, None] * depth + first + steps)
        sums = tl.dot(left, tl.load(b + (first + steps)[:, None] * n + columns), sums)
    tl.store(c + rows[:, None] * n + columns, sums)


@triton.jit
def product_by_maps(a, b, c, depth, m: tl.constexpr, n: tl.constexpr, k: tl.constexpr):
    """b has a row for each column of the result."""
    row, column = tl.program_id(0) * m, tl.program_id(1) * n
    sums = tl.zeros((m, n), tl.float32)
    for first in range(0, depth, k):
        sums = tl.dot(a.load([row, first]), b.load([column, first]).T, sums)
    c.store([row, column], sums.to(c.dtype))


@triton.jit
def attention(q, k, v, out, keys, rows: tl.constexpr, step: tl.constexpr, width: tl.constexpr):
    """The last head of the last batch. q is scaled for powers of 2."""
    row, batch, head = tl.program_id(0) * rows, k.shape[0] - 1, k.shape[1] - 1
    queries = q.load([row, 0])
    peak, total = tl.full((rows,), -1e30, tl.float32), tl.zeros((rows,), tl.float32)
    sums = tl.zeros((rows, width), tl.float32)
    for first in range(0, keys, step):
        scores = tl.dot(queries, k.load([batch, head, first, 0]).reshape(step, width).T)
        higher = tl.maximum(peak, tl.max(scores, 1))
        weights, fade = tl.exp2(scores - higher[:, None]), tl.exp2(peak - higher)
        values = v.load([batch, head, first, 0]).reshape(step, width)
        sums = tl.dot(weights.to(q.dtype), values, sums * fade[:, None])
        peak, total = higher, total * fade + tl.sum(weights, 1)
    places = (row + tl.arange(0, rows))[:, None] * width + tl.arange(0, width)
    tl.store(out + places, sums / total[:, None])


def compile_ahead(kernel, types, constants, **options):
    """For sm_90a, without a card. Every pointer and integer is a multiple of 16."""
    signature = dict(zip(kernel.arg_names, [*types, *["constexpr"] * len(constants)], strict=True))
    hints = {(i,): [["tt.divisibility", 16]] for i, x in enumerate(types) if "<" not in x}
    named = dict(zip(kernel.arg_names[len(types) :], constants, strict=True))
    source = ASTSource(kernel, signature, named, hints)
    return triton.compile(source, GPUTarget("cuda", 90, 32), options)

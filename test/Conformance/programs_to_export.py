"""Small PyTorch programs that index, scatter, sort, scan, reduce or normalize.

Each is a function and the names of its inputs in `INPUTS`. Those whose name is in `BATCHED` share
their first dimension, which a dynamic export leaves open.
"""

import torch
import torch.nn.functional as F

BATCH = 6


def _ids(limit, *shape):
    return lambda n: torch.randint(limit, [n if size is None else size for size in shape])


def _normal(*shape, dtype=torch.float32):
    return lambda n: torch.randn([n if size is None else size for size in shape]).to(dtype)


def _with_ties(n):
    return torch.randint(-3, 4, (n, 40)).float()


def _with_nans(n):
    x = _with_ties(n)
    x[:, 5], x[:, 17], x[:, 9], x[:, 2], x[:, 30] = (
        torch.nan,
        torch.nan,
        torch.inf,
        -torch.inf,
        -0.0,
    )
    return x


INPUTS = {
    "x": _normal(None, 40),
    "y": _normal(None, 40),
    "half": _normal(None, 40, dtype=torch.float16),
    "brain": _normal(None, 40, dtype=torch.bfloat16),
    "double": _normal(None, 40, dtype=torch.float64),
    "ties": _with_ties,
    "nans": _with_nans,
    "v": _normal(None),
    "s": _normal(None, 5),
    "t": _normal(None, 5, 8),
    "u": _normal(None, 5, 8),
    "image": _normal(None, 4, 8, 8),
    "q": _normal(None, 2, 7, 8),
    "k": _normal(None, 2, 7, 8),
    "val": _normal(None, 2, 7, 8),
    "rows": _normal(None, 8),
    "n": _ids(9, None, 40),
    "n32": lambda n: torch.randint(-9, 9, (n, 40), dtype=torch.int32),
    "bytes": lambda n: torch.randint(0, 256, (n, 40), dtype=torch.uint8),
    "ids": _ids(30, None),
    "signed": lambda n: torch.randint(-30, 30, (n,)),
    "ids32": lambda n: torch.randint(30, (n,), dtype=torch.int32),
    "few": _ids(3, None),
    "columns": _ids(8, None),
    "bags": _ids(30, None, 5),
    "distinct": lambda n: torch.rand(n, 40).argsort()[:, :5].contiguous(),
    "mask": lambda n: torch.rand(n, 40) < 0.5,
}
BATCHED = set(INPUTS)
INPUTS |= {
    "table": _normal(30, 8),
    "narrow": _normal(30, 1),
    "flat": _normal(30),
    "cube": _normal(30, 3, 4),
    "counts": _ids(9, 30, 8),
    "w": _normal(40),
    "b": _normal(40),
    "m": _normal(12, 40),
    "filters": _normal(6, 4, 3, 3),
    "filters1": _normal(6, 5, 3),
    "list": _ids(30, 17),
    "starts": lambda _: torch.tensor([0, 3, 3, 10]),
    "pick": _ids(40, 7),
    "long": _normal(2, 9000),
    "attend": lambda _: torch.rand(7, 7).add(torch.eye(7)) > 0.5,
    "bias": _normal(7, 7),
    "sorted": lambda _: torch.randn(12).sort().values,
}

PROGRAMS = {}


def program(name, inputs, function):
    assert name not in PROGRAMS
    PROGRAMS[name] = function, inputs.split()


def _assign(x, index, value):
    x = x.clone()
    x[index] = value
    return x


def _nucleus(x):
    ordered, order = x.sort(descending=True)
    dropped = ordered.softmax(-1).cumsum(-1) - ordered.softmax(-1) > 0.8
    return x.masked_fill(dropped.scatter(1, order, dropped), -torch.inf)


# Normalizations.
program("softmax", "x", lambda x: x.softmax(-1))
program("softmax_first", "x", lambda x: x.softmax(0))
program("softmax_middle", "t", lambda x: x.softmax(1))
program("softmax_half", "half", lambda x: x.softmax(-1))
program("softmax_brain", "brain", lambda x: x.softmax(-1))
program("softmax_double", "double", lambda x: x.softmax(-1))
program("softmax_masked", "x mask", lambda x, m: x.masked_fill(m, -torch.inf).softmax(-1))
program("log_softmax", "x", lambda x: x.log_softmax(-1))
program("logsumexp", "x", lambda x: x.logsumexp(-1, keepdim=True))
program("layer_norm", "x w b", lambda x, w, b: F.layer_norm(x, (40,), w, b))
program("layer_norm_2d", "t", lambda x: F.layer_norm(x, (5, 8)))
program("rms_norm", "x w", lambda x, w: F.rms_norm(x, (40,), w))
program("group_norm", "image", lambda x: F.group_norm(x, 2))
program("instance_norm", "image", F.instance_norm)
program("batch_norm", "x w b", lambda x, w, b: F.batch_norm(x, b, w.abs() + 1, w, b))
program("normalize", "x", F.normalize)
program("cosine", "x y", F.cosine_similarity)
program("norm_1", "x", lambda x: x.norm(1, 1))
program("norm_inf", "x", lambda x: torch.linalg.vector_norm(x, torch.inf, 1))
program("cross_entropy", "x ids", F.cross_entropy)
program("nll_loss", "x ids", lambda x, i: F.nll_loss(x, i, reduction="none"))
program("mse", "x y", F.mse_loss)

# Reductions.
program("sum_keep", "t", lambda x: x.sum(1, keepdim=True))
program("sum_two", "t", lambda x: x.sum((0, 2), keepdim=True))
program("sum_all", "x", torch.sum)
program("sum_mask", "mask", lambda m: m.sum(1))
program("mean", "t", lambda x: x.mean(-1, keepdim=True))
program("mean_half", "half", lambda x: x.mean(-1))
program("var", "x", lambda x: x.var(1))
program("std", "x", lambda x: x.std(0, keepdim=True))
program("prod", "s", lambda x: x.prod(1))
program("amax", "x", lambda x: x.amax(1, keepdim=True))
program("max_dim", "ties", lambda x: tuple(x.max(1)))
program("min_dim", "ties", lambda x: tuple(x.min(0, keepdim=True)))
program("max_long", "long", lambda x: tuple(x.max(1)))
program("max_ints", "n", lambda x: tuple(x.max(1)))
program("argmax", "ties", lambda x: x.argmax(-1))
program("argmax_all", "x", torch.argmax)
program("argmin", "x", lambda x: x.argmin(1, keepdim=True))
program("any_all", "mask", lambda m: (m.any(1), m.all(0)))
program("count_nonzero", "n", lambda x: x.count_nonzero(1))

# Scans.
program("cumsum", "x", lambda x: x.cumsum(-1))
program("cumsum_first", "x", lambda x: x.cumsum(0))
program("cumsum_middle", "t", lambda x: x.cumsum(1))
program("cumsum_vector", "v", lambda x: x.cumsum(0))
program("cumsum_long", "long", lambda x: x.abs().cumsum(1))
program("cumsum_ints", "n", lambda x: x.cumsum(1))
program("cumsum_mask", "mask", lambda m: m.cumsum(1) - 1)
program("cumsum_half", "half", lambda x: x.cumsum(1))
program("cumsum_double", "double", lambda x: x.cumsum(1))
program("cumprod", "s", lambda x: x.cumprod(1))
program("logcumsumexp", "s", lambda x: x.logcumsumexp(1))

# Sorts.
program("sort", "ties", lambda x: x.sort().values)
program("sort_down", "x", lambda x: tuple(x.sort(descending=True)))
program("sort_first", "x", lambda x: tuple(x.sort(0)))
program("sort_middle", "t", lambda x: tuple(x.sort(1)))
program("sort_vector", "v", lambda x: tuple(x.sort()))
program("sort_nans", "nans", lambda x: x.sort().values)
program("sort_ints", "n", lambda x: x.sort().values)
program("sort_half", "half", lambda x: x.sort().values)
program("sort_long", "long", lambda x: x.sort().values)
program("argsort", "x", torch.argsort)
program("ranks", "x", lambda x: x.argsort().argsort())
program("sort_tail", "x", lambda x: x.sort().values[:, -3:])
program("top_k", "x", lambda x: tuple(x.topk(5)))
program("top_k_all", "x", lambda x: tuple(x.topk(40)))
program("top_k_one", "x", lambda x: tuple(x.topk(1, largest=False)))
program("top_k_first", "x", lambda x: tuple(x.topk(2, 0)))
program("top_k_indices", "x", lambda x: x.topk(3).indices)
program("top_k_twice", "x", lambda x: x.topk(9).values.topk(2, largest=False).values)
program("top_k_softmax", "x", lambda x: (x / 0.7).topk(5).values.softmax(-1))
program("top_k_filter", "x", lambda x: x.masked_fill(x < x.topk(4).values[:, -1:], -torch.inf))
program("kthvalue", "x", lambda x: x.kthvalue(3).values)
program("nucleus", "x", _nucleus)
program("bucketize", "x sorted", torch.bucketize)

# Reading by index.
program("embedding", "bags table", F.embedding)
program("embedding_i32", "ids32 table", F.embedding)
program("embedding_narrow", "bags narrow", F.embedding)
program("embedding_sum", "bags table", lambda i, t: F.embedding(i, t).sum(1))
program("embedding_mean", "bags table", lambda i, t: F.embedding(i, t).mean(1))
program("embedding_max", "bags table", lambda i, t: F.embedding(i, t).amax(1))
program("embedding_sum_keep", "bags table", lambda i, t: t[i].sum(1, keepdim=True))
program("embedding_weighted", "bags table s", lambda i, t, w: (t[i] * w[..., None]).sum(1))
program("bag_sum", "list table starts", lambda i, t, o: F.embedding_bag(i, t, o, mode="sum"))
program("bag_matrix", "bags table", lambda i, t: F.embedding_bag(i, t, mode="sum"))
program("bag_narrow", "bags narrow", lambda i, t: F.embedding_bag(i, t, mode="sum"))
program("index", "table ids", lambda t, i: t[i])
program("index_signed", "table signed", lambda t, i: t[i])
program("index_matrix", "table bags", lambda t, i: t[i])
program("index_flat", "flat bags", lambda t, i: t[i])
program("index_cube", "cube ids", lambda t, i: t[i])
program("index_counts", "counts ids", lambda t, i: t[i])
program("index_columns", "x pick", lambda x, i: x[:, i])
program("index_pairs", "table ids columns", lambda t, i, j: t[i, j])
program("index_arange", "x ids", lambda x, i: x[torch.arange(x.shape[0]), i])
program("index_argmax", "x m", lambda x, m: m[(x @ m.T).argmax(1)])
program("index_select", "table ids", lambda t, i: t.index_select(0, i))
program("index_select_cube", "cube ids", lambda t, i: t.index_select(0, i))
program("index_select_columns", "x pick", lambda x, i: x.index_select(1, i))
program("gather", "x bags", lambda x, i: x.gather(1, i))
program("gather_rows", "table ids", lambda t, i: t.gather(0, i[:, None].expand(-1, 8)))
program("gather_first", "table bags", lambda t, i: t.gather(0, i))
program("gather_batched", "t few", lambda x, i: x.gather(1, i[:, None, None].expand(-1, 1, 8)))
program("take_along", "x y", lambda x, y: x.take_along_dim(y.argsort(), 1))
program("one_hot", "ids", lambda i: F.one_hot(i, 30))

# Writing by index.
program("index_add", "table few rows", lambda t, i, r: t.index_add(0, i, r))
program("index_add_alpha", "table ids rows", lambda t, i, r: t.index_add(0, i, r, alpha=-0.5))
program("index_add_flat", "flat few v", lambda t, i, r: t.index_add(0, i, r))
program("index_add_zeros", "few rows", lambda i, r: torch.zeros(3, 8).index_add(0, i, r))
program("index_add_columns", "x pick y", lambda x, i, y: x.index_add(1, i, y[:, :7]))
program("index_add_counts", "counts few n", lambda t, i, n: t.index_add(0, i, n[:, :8]))
program("index_put", "table few rows", lambda t, i, r: t.index_put((i,), r))
program("index_put_add", "table few rows", lambda t, i, r: t.index_put((i,), r, True))
program("index_put_pairs", "table few columns v", lambda t, i, j, v: t.index_put((i, j), v, True))
program("index_copy", "table few rows", lambda t, i, r: t.index_copy(0, i, r))
program("index_fill", "x pick", lambda x, i: x.index_fill(1, i, 2.0))
program("assign_scalar", "table ids", lambda t, i: _assign(t, i, 0.0))
program("assign_columns", "x pick", lambda x, i: _assign(x, (slice(None), i), -1.0))
program("assign_slice", "x y", lambda x, y: _assign(x, (slice(None), slice(3, 9)), y[:, :6]))
program("assign_mask", "x mask", lambda x, m: _assign(x, m, 0.0))
program("scatter", "x distinct s", lambda x, i, s: x.scatter(1, i, s))
program("scatter_repeats", "x bags s", lambda x, i, s: x.scatter(1, i, s))
program("scatter_value", "x bags", lambda x, i: x.scatter(1, i, 1.5))
program("scatter_mask", "mask bags", lambda m, i: m.scatter(1, i, True))
program("scatter_first", "table bags s", lambda t, i, s: t.scatter_add(0, i, s))
program("scatter_add", "x n y", lambda x, i, y: x.scatter_add(1, i, y))
program("scatter_add_ints", "n", lambda i: torch.zeros_like(i).scatter_add(1, i, i))
program("scatter_add_half", "half n", lambda x, i: x.scatter_add(1, i, x))
program(
    "scatter_add_rows",
    "table few rows",
    lambda t, i, r: t.scatter_add(0, i[:, None].expand(-1, 8), r),
)
for how in ("sum", "prod", "mean", "amax", "amin"):
    for own in (True, False):
        program(
            f"scatter_{how}{'' if own else '_alone'}",
            "x n y",
            lambda x, i, y, how=how, own=own: x.scatter_reduce(1, i, y, how, include_self=own),
        )
program("scatter_max_ints", "n", lambda i: i.scatter_reduce(1, i, i.flip(1), "amax"))
program("top_k_scatter", "x", lambda x: torch.zeros_like(x).scatter(1, *x.topk(3)[::-1]))
program("select_scatter", "x v", lambda x, v: x.select_scatter(v, 1, 3))
program("slice_scatter", "x s", lambda x, s: x.slice_scatter(s, 1, 2, 12, 2))
program("diag_embed", "s", torch.diag_embed)

# Attention and products.
attention = F.scaled_dot_product_attention
program("attention", "q k val", attention)
program("attention_causal", "q k val", lambda *qkv: attention(*qkv, is_causal=True))
program("attention_mask", "q k val attend", attention)
program("attention_bias", "q k val bias", attention)
program("attention_scale", "q k val", lambda *qkv: attention(*qkv, scale=0.25))
program("attention_3d", "t u", lambda t, u: attention(t, u, u))
program("attention_half", "q k", lambda q, k: attention(q.half(), k.half(), k.half()))
program(
    "attention_grouped",
    "q k val",
    lambda q, k, v: attention(q, k[:, :1], v[:, :1], enable_gqa=True),
)
program("linear", "x m", lambda x, m: F.linear(x, m, m[:, 0]))
program("linear_3d", "t table", F.linear)
program("linear_half", "half m", lambda x, m: F.linear(x, m.half()))
program("linear_brain", "brain m", lambda x, m: F.linear(x, m.bfloat16()))
program("linear_double", "double m", lambda x, m: F.linear(x, m.double()))
program("matmul_ints", "n", lambda n: n.T @ n)
program("residual", "x m", lambda x, m: torch.addmm(-x, -x, m.T @ m))
program("bmm", "t u", lambda t, u: t @ u.transpose(1, 2))
program("matvec", "x w", torch.mv)
program("vecmat", "w m", lambda w, m: w @ m.T)
program("dot", "w b", torch.dot)
program("outer", "v w", torch.outer)
program("einsum", "q k", lambda q, k: torch.einsum("bhqd,bhkd->bhqk", q, k))
program("conv1d", "t filters1", lambda x, w: F.conv1d(x, w, padding=1))
program("conv2d", "image filters", lambda x, w: F.conv2d(x, w, stride=2, padding=1))
program("conv_groups", "image filters", lambda x, w: F.conv2d(x, w[:, :2], groups=2))
program("conv_depthwise", "image filters", lambda x, w: F.conv2d(x, w[:4, :1], groups=4))
program("conv_transposed", "image filters", lambda x, w: F.conv_transpose2d(x, w[:4], stride=2))
program("max_pool", "image", lambda x: F.max_pool2d(x, 3, 2, 1))
program("max_pool_indices", "image", lambda x: F.max_pool2d(x, 2, return_indices=True))
program("avg_pool", "image", lambda x: F.avg_pool2d(x, 2))
program("avg_pool_padded", "image", lambda x: F.avg_pool2d(x, 3, 1, 1, count_include_pad=False))
program("adaptive_pool", "image", lambda x: F.adaptive_avg_pool2d(x, 1))
program("adaptive_pool_uneven", "image", lambda x: F.adaptive_avg_pool2d(x, 3))
program("adaptive_max_pool", "t", lambda x: F.adaptive_max_pool1d(x, 4))
program("upsample", "image", lambda x: F.interpolate(x, scale_factor=2))
program("bilinear", "image", lambda x: F.interpolate(x, (5, 11), mode="bilinear"))

# Shapes.
program("reshape", "t", lambda x: x.reshape(-1, 4, 2) + 1)
program("reshape_across", "t", lambda x: x.reshape(8, -1) * 2)
program("heads", "x", lambda x: x.view(-1, 5, 2, 4).transpose(1, 2).flatten(2).relu())
program("cat", "x s", lambda x, s: torch.cat([s, x, s], 1))
program("cat_first", "x y", lambda x, y: torch.cat([x, y]))
program("stack", "x y", lambda x, y: torch.stack([x, y], -1))
program("split", "x", lambda x: tuple(part.exp() for part in x.split(16, 1)))
program("slices", "x", lambda x: x[1:, 3:-2:3] + x[:-1, :12])
program("last", "t", lambda x: x[:, -1] + x[-1, 0])
program("flip_roll", "x", lambda x: x.flip(0).roll(3, 1))
program("repeat", "s", lambda x: x.repeat(2, 3))
program("repeat_interleave", "s", lambda x: x.repeat_interleave(3, 1))
program("expand", "v", lambda x: x[:, None, None].expand(-1, 3, 2) * 2)
program("pad", "x", lambda x: F.pad(x, (1, 2, 0, 1), value=3.0))
program("pad_negative", "x", lambda x: F.pad(x, (1, -3)))
program("pad_reflect", "image", lambda x: F.pad(x, (1, 2, 1, 0), "reflect"))
program("pad_replicate", "image", lambda x: F.pad(x, (1, 2, 1, 0), "replicate"))
program("pad_circular", "t", lambda x: F.pad(x, (2, 2), "circular"))
program("fold", "t", lambda x: F.fold(x[:, :4], (3, 5), 2))
program("unfold", "x", lambda x: x.unfold(1, 4, 3) * 2)
program("pixel_shuffle", "image", lambda x: F.pixel_shuffle(x, 2))
program("triangles", "x", lambda x: x.triu(1) - x.tril())
program("diagonal", "t", lambda x: x.diagonal(0, 1, 2) * 2)
program("causal_mask", "v", lambda v: v[:, None] * torch.ones(v.shape[0], v.shape[0]).tril())
program("arange", "v", lambda v: v + torch.arange(v.shape[0]) / v.shape[0])
program("linspace", "s", lambda x: x + torch.linspace(0, 1, 5) + torch.eye(5)[2])

# Elementwise.
program("powers", "x y", lambda x, y: (x**2, x**3, x**-1, x.abs() ** 0.3, 2**x, x.abs() ** y))
program("power_of_ints", "x n", lambda x, n: x**n)
program("gelu", "x", lambda x: (F.gelu(x), F.gelu(x, approximate="tanh")))
program("activations", "x", lambda x: (F.silu(x), F.elu(x), F.softplus(x), F.mish(x), F.glu(x)))
program("ramps", "x", lambda x: (F.leaky_relu(x), F.hardswish(x), F.relu6(x), x.clamp(-1, 0.5)))
program("waves", "x", lambda x: (x.sin(), x.cos(), x.tanh(), x.atan(), x.sinh(), x.erf()))
program("logs", "x", lambda x: (x.abs().log1p(), x.expm1(), x.abs().log2(), x.abs().rsqrt()))
program("rounding", "x", lambda x: (x.round(), x.floor(), x.trunc(), x.sign(), x % 0.7))
program("integers", "n32", lambda n: (n // 4, n % 4, n & 5, n.abs(), n / 2, ~n))
program("casts", "x", lambda x: ((x * 9).long(), x.bool(), x.half(), x.double(), x.to(torch.int8)))
program("bytes", "bytes", lambda x: (x.float() / 255, x > 127, x.long().sum(1)))
program("logic", "x mask", lambda x, m: torch.where(m & (x > 0) | ~m, x, 1.0))
program("nan_to_num", "nans", lambda x: (x.nan_to_num(), x.isnan(), x.isinf()))
program("constants", "s", lambda x: x[:, :3] * torch.tensor([1, 2, 3]) + torch.tensor(2.5))
program("constant_mask", "s", lambda x: x.masked_fill(torch.tensor([True, False] * 2 + [True]), 0))
program("constant_halves", "s", lambda x: x.half() * torch.tensor([1, 2, 3, 4, 0.1]).half())
program("constant_brains", "s", lambda x: x.bfloat16() * torch.tensor([1, 2, 3, 4, 9]).bfloat16())
program("identity", "x", lambda x: (x, x.clone()))

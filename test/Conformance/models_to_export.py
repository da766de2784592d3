"""Whole models with small random weights.

Each function gives a module, a function from a size to its inputs, and for each input the
dimension that has this size, if any. A dynamic export leaves the size open.
"""

from itertools import pairwise

import torch
import torch.nn.functional as F
import transformers
from torch import nn

MODELS = {}
VOCABULARY = 96


def model(function):
    MODELS[function.__name__] = function
    return function


class Model(nn.Module):
    """`forward(self, *inputs)` over the layers that it is given by name."""

    def __init__(self, forward, **layers):
        super().__init__()
        self._forward = forward
        for name, layer in layers.items():
            setattr(self, name, layer)

    def forward(self, *inputs):
        return self._forward(self, *inputs)


def mlp(*widths):
    layers = [(nn.Linear(a, b), nn.ReLU()) for a, b in pairwise(widths)]
    return nn.Sequential(*[layer for pair in layers for layer in pair][:-1])


def ids(*shape, limit=VOCABULARY):
    return torch.randint(limit, shape)


@model
def two_towers():
    def forward(m, users, history):
        query = m.tower(torch.cat([m.users(users), m.items(history).mean(1)], 1))
        return tuple((F.normalize(query) @ F.normalize(m.items.weight).T).topk(10))

    tables = {name: nn.Embedding(VOCABULARY, 16) for name in ("users", "items")}
    return Model(forward, tower=mlp(32, 24, 16), **tables), lambda n: (ids(n), ids(n, 7)), (0, 0)


@model
def dlrm():
    def forward(m, dense, sparse):
        bottom = m.bottom(dense)
        vectors = torch.stack([bottom] + [t(sparse[:, i]) for i, t in enumerate(m.tables)], 1)
        rows, columns = m.pairs
        products = (vectors @ vectors.transpose(1, 2))[:, rows, columns]
        return m.top(torch.cat([bottom, products], 1)).sigmoid()

    tables = nn.ModuleList(nn.EmbeddingBag(VOCABULARY, 8, mode="sum") for _ in range(3))
    network = Model(forward, bottom=mlp(13, 16, 8), tables=tables, top=mlp(14, 16, 1))
    network.register_buffer("pairs", torch.tril_indices(4, 4, -1))
    return network, lambda n: (torch.randn(n, 13), ids(n, 3, 4)), (0, 0)


@model
def top_k_sampler():
    def forward(_, logits, temperature, uniform):
        best, tokens = (logits / temperature).topk(50)
        choice = (best.softmax(-1).cumsum(-1) < uniform).sum(-1, keepdim=True).clamp(max=49)
        return tokens.gather(1, choice)

    def inputs(n):
        return torch.randn(n, 3000), torch.rand(n, 1) + 0.5, torch.rand(n, 1)

    return Model(forward), inputs, (0, 0, 0)


@model
def nucleus_filter():
    def forward(_, logits):
        return transformers.TopPLogitsWarper(0.9, min_tokens_to_keep=2)(None, logits)

    return Model(forward), lambda n: (3 * torch.randn(n, 500),), (0,)


@model
def repetition_penalty():
    def forward(_, tokens, logits):
        seen = logits.gather(1, tokens)
        logits = logits.scatter(1, tokens, torch.where(seen < 0, seen * 1.3, seen / 1.3))
        return logits.argmax(-1), logits.log_softmax(-1)

    return Model(forward), lambda n: (ids(3, n), torch.randn(3, VOCABULARY)), (1, None)


@model
def beam_search_step():
    def forward(_, scores, logits, history):
        best, flat = (scores[..., None] + logits.log_softmax(-1)).flatten(1).topk(4)
        kept = history.gather(1, (flat // VOCABULARY)[..., None].expand(-1, -1, 5))
        return best, torch.cat([kept, (flat % VOCABULARY)[..., None]], -1)

    def inputs(n):
        return torch.randn(n, 4), torch.randn(n, 4, VOCABULARY), ids(n, 4, 5)

    return Model(forward), inputs, (0, 0, 0)


@model
def deep_fm():
    def forward(m, fields):
        vectors = m.vectors(fields)
        pairs = (vectors.sum(1) ** 2 - (vectors**2).sum(1)).sum(1, keepdim=True) / 2
        return (m.weights(fields).sum(1) + pairs + m.deep(m.norm(vectors.flatten(1)))).sigmoid()

    tables = {"vectors": nn.Embedding(VOCABULARY, 4), "weights": nn.Embedding(VOCABULARY, 1)}
    network = Model(forward, norm=nn.BatchNorm1d(20), deep=mlp(20, 8, 1), **tables)
    return network, lambda n: (ids(n, 5),), (0,)


@model
def graph_attention():
    def forward(m, nodes, sources, targets):
        h = m.project(nodes)
        scores = F.leaky_relu(m.score(torch.cat([h[sources], h[targets]], 1)))[:, 0]
        peaks = torch.zeros(20).scatter_reduce(0, targets, scores, "amax", include_self=False)
        weights = (scores - peaks[targets]).exp()
        weights = weights / torch.zeros(20).index_add(0, targets, weights)[targets]
        return F.elu(torch.zeros_like(h).index_add(0, targets, weights[:, None] * h[sources]))

    def inputs(n):
        return torch.randn(20, 12), ids(n, limit=20), ids(n, limit=20)

    return Model(forward, project=nn.Linear(12, 8), score=nn.Linear(16, 1)), inputs, (None, 0, 0)


@model
def sequential_recommender():
    def forward(m, history):
        causal = torch.full((6, 6), -torch.inf).triu(1)
        last = m.encoder(m.items(history) + m.positions.weight, causal)[:, -1]
        return tuple((last @ m.items.weight.T).scatter(1, history, -torch.inf).topk(5))

    encoder = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)
    tables = {"items": nn.Embedding(VOCABULARY, 16), "positions": nn.Embedding(6, 16)}
    return Model(forward, encoder=encoder, **tables), lambda n: (ids(n, 6),), (0,)


@model
def recurrent_tagger():
    def forward(m, tokens):
        return m.tags(m.lstm(m.words(tokens))[0]).log_softmax(-1)

    layers = {"lstm": nn.LSTM(8, 8, batch_first=True), "tags": nn.Linear(8, 5)}
    return Model(forward, words=nn.Embedding(VOCABULARY, 8), **layers), lambda n: (ids(n, 4),), (0,)


@model
def vector_quantizer():
    def forward(m, x):
        codes = m.codes.weight
        nearest = ((x**2).sum(1, keepdim=True) - 2 * x @ codes.T + (codes**2).sum(1)).argmin(1)
        return m.codes(nearest), F.one_hot(nearest, 24).float().mean(0)

    return Model(forward, codes=nn.Embedding(24, 8)), lambda n: (torch.randn(n, 8),), (0,)


def from_transformers(kind, name, call, **sizes):
    config = transformers.AutoConfig.for_model(name, **sizes)
    options = {"attn_implementation": "eager"}
    if name.endswith(("mixtral", "moe")):
        options["experts_implementation"] = "batched_mm"
    network = Model(lambda m, *x: call(m.inner, *x), inner=kind.from_config(config, **options))
    for module in network.modules():
        module._non_persistent_buffers_set.clear()
    return network


SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 64,
    "initializer_range": 0.2,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}


def language_model(name, **sizes):
    network = from_transformers(
        transformers.AutoModelForCausalLM,
        name,
        lambda m, tokens: m(tokens, use_cache=False).logits,
        **SIZES | sizes,
    )
    return network, lambda n: (ids(2, n),), (1,)


def encoder(name, **sizes):
    network = from_transformers(
        transformers.AutoModel,
        name,
        lambda m, tokens, mask: m(tokens, attention_mask=mask).last_hidden_state,
        **SIZES | sizes,
    )
    return (
        network,
        lambda n: (ids(2, n), (torch.arange(n) < torch.tensor([[n], [3]])).long()),
        (1, 1),
    )


MODELS |= {
    "gpt2": lambda: language_model("gpt2"),
    "llama": lambda: language_model("llama", num_key_value_heads=2),
    "mixtral": lambda: language_model("mixtral", num_key_value_heads=2, num_local_experts=4),
    # torch-mlir's GELU with tanh has an inexact constant.
    "gemma2": lambda: language_model(
        "gemma2", num_key_value_heads=2, head_dim=8, sliding_window=4, hidden_activation="gelu"
    ),
    "gpt_neox": lambda: language_model("gpt_neox"),
    "bloom": lambda: language_model("bloom"),
    "bert": lambda: encoder("bert"),
    "roberta": lambda: encoder("roberta"),
}


@model
def t5():
    network = from_transformers(
        transformers.AutoModelForSeq2SeqLM,
        "t5",
        lambda m, source, target: m(source, decoder_input_ids=target, use_cache=False).logits,
        vocab_size=VOCABULARY,
        d_model=16,
        d_kv=8,
        d_ff=24,
        num_layers=1,
        num_heads=2,
    )
    return network, lambda n: (ids(2, n), ids(2, 3)), (1, None)


def classifier(name, **sizes):
    kind = transformers.AutoModelForImageClassification
    network = from_transformers(kind, name, lambda m, x: m(x).logits, num_labels=7, **sizes)
    return network, lambda n: (torch.randn(n, 3, 16, 16),), (0,)


MODELS |= {
    "vit": lambda: classifier("vit", **SIZES, image_size=16, patch_size=8),
    "resnet": lambda: classifier("resnet", embedding_size=4, hidden_sizes=[8, 16], depths=[1, 1]),
}

"""Runs in a fresh environment that has the wheel: real models, with Pluck's ops swapped in."""

import os
import sys
from pathlib import Path

import numpy as np

import pluck

assert Path(pluck.__file__).is_relative_to(sys.prefix)
# Pluck's own OpenMP starts first, and PyTorch's takes over once it is loaded.
assert (pluck.top_k(np.tile(np.arange(9999.0), (8, 1)), 1)[1] == 9998).all()

import torch  # noqa: E402
import transformers  # noqa: E402
from torch.nn import functional  # noqa: E402

from pluck import compat  # noqa: E402


def generate(top_k, embed):
    name = "distilbert/distilgpt2"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForCausalLM.from_pretrained(name).eval()
    table = model.transformer.wte
    table.forward = lambda ids: embed(ids, table.weight)
    ids = tokenizer("The heron stood in the shallows", return_tensors="pt").input_ids
    torch.manual_seed(0)
    with torch.no_grad():
        for _ in range(24):
            best, tokens = top_k(model(ids).logits[:, -1], 50)
            ids = torch.cat([ids, tokens.gather(1, best.softmax(1).multinomial(1))], 1)
    return tokenizer.decode(ids[0])


def train(embed, attend):
    torch.manual_seed(0)
    table = torch.nn.Parameter(torch.randn(30, 32))
    mix, head = torch.nn.Linear(32, 96), torch.nn.Linear(32, 30)
    optimizer = torch.optim.SGD([table, *mix.parameters(), *head.parameters()], 0.3)
    losses = []
    for _ in range(40):
        ids = (torch.randint(30, (8, 1)) + 7 * torch.arange(17)) % 30
        q, k, v = mix(embed(ids[:, :-1], table)).view(8, 16, 3, 2, 16).permute(2, 0, 3, 1, 4)
        logits = head(attend(q, k, v).transpose(1, 2).flatten(2))
        loss = functional.cross_entropy(logits.flatten(0, 1), ids[:, 1:].flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


text = generate(pluck.top_k, compat.embedding)
assert text == generate(torch.topk, functional.embedding), text

window = torch.ones(16, 16).tril().triu(-3).bool()
pattern = functional.pad(window.sum(1).cumsum(0), (1, 0)), window.nonzero()[:, 1]
ours = train(compat.embedding, lambda *qkv: pluck.sparse_attention(*qkv, *pattern))
theirs = train(
    functional.embedding, lambda *qkv: functional.scaled_dot_product_attention(*qkv, window)
)
np.testing.assert_allclose(ours, theirs, rtol=1e-4)
assert ours[-1] < ours[0] / 2, ours

threads = len(os.listdir("/proc/self/task"))
pluck.top_k(torch.randn(64, 9999), 5)
assert len(os.listdir("/proc/self/task")) == threads
if os.fork() == 0:
    os._exit(int(pluck.top_k(np.tile(np.arange(9999.0), (8, 1)), 1)[1].min() != 9998))
assert os.wait()[1] == 0
print(text)

"""Trains a small DLRM on generated clicks, beside the same model in plain PyTorch."""

import argparse
import copy
from pathlib import Path

import torch
from matplotlib.figure import Figure
from torch import nn
from tqdm import tqdm

from pluck.torch.nn import EmbeddingBagCollection

WIDTH, DENSE, BATCH = 16, 4, 128
# Each feature's number of values, and the most that one sample has.
FEATURES = [(1000, 1), (20, 1), (5000, 8), (300, 4), (8, 2), (2000, 20)]
OPTIMIZERS = {"sgd": (torch.optim.SGD, 0.5), "adagrad": (torch.optim.Adagrad, 0.05)}


class PlainTables(nn.ModuleList):
    """What `EmbeddingBagCollection` replaces."""

    def __init__(self, weights):
        load = nn.EmbeddingBag.from_pretrained
        super().__init__(load(w.detach().clone(), False, mode="sum", sparse=True) for w in weights)

    def forward(self, ids, offsets):
        return torch.cat([bag(*own) for bag, *own in zip(self, ids, offsets, strict=True)], 1)


class DLRM(nn.Module):
    def __init__(self, tables):
        super().__init__()
        self.tables = tables
        self.bottom = nn.Sequential(nn.Linear(DENSE, 32), nn.Tanh(), nn.Linear(32, WIDTH))
        pairs = (len(FEATURES) + 1) ** 2
        self.top = nn.Sequential(nn.Linear(WIDTH + pairs, 32), nn.Tanh(), nn.Linear(32, 1))

    def forward(self, dense, ids, offsets):
        x = self.bottom(dense)
        vectors = torch.cat([x, self.tables(ids, offsets)], 1).unflatten(1, (-1, WIDTH))
        return self.top(torch.cat([x, (vectors @ vectors.mT).flatten(1)], 1))[:, 0]


def generate_clicks():
    """Low ids are the popular ones. Each id makes a click more or less likely."""
    appeal = [torch.randn(values) for values, _ in FEATURES]
    while True:
        dense, ids, offsets = torch.randn(BATCH, DENSE), [], []
        logits = dense[:, 0].clone()
        for (values, most), own in zip(FEATURES, appeal, strict=True):
            lengths = torch.randint(1, most + 1, (BATCH,))
            ids.append((values ** torch.rand(int(lengths.sum()))).long() - 1)
            offsets.append(lengths.cumsum(0) - lengths)
            logits.index_add_(0, torch.repeat_interleave(lengths), own[ids[-1]] / most**0.5)
        yield (dense, ids, offsets), logits.sigmoid().bernoulli()


def train(optimizer, steps, dtype=torch.float32):
    """Gives Pluck's model and PyTorch's, and the losses of each."""
    torch.manual_seed(0)
    make_optimizer, lr = OPTIMIZERS[optimizer]
    shapes = [(values, WIDTH) for values, _ in FEATURES]
    ours = DLRM(EmbeddingBagCollection(shapes, "sum", optimizer, lr)).to(dtype)
    for weight in ours.tables.weights:
        nn.init.normal_(weight, std=0.1)
    plain = copy.deepcopy(ours)
    plain.tables = PlainTables(ours.tables.weights)
    # Pluck's tables take their steps in the backward pass, so their optimizer is only for the rest.
    dense_parameters = [*ours.bottom.parameters(), *ours.top.parameters()]
    optimizers = [make_optimizer(dense_parameters, lr), make_optimizer(plain.parameters(), lr)]
    losses, batches = ([], []), generate_clicks()
    for _ in (progress := tqdm(range(steps), optimizer)):
        (dense, ids, offsets), clicks = next(batches)
        for model, stepper, own in zip((ours, plain), optimizers, losses, strict=True):
            logits = model(dense.to(dtype), ids, offsets)
            loss = nn.functional.binary_cross_entropy_with_logits(logits, clicks.to(dtype))
            stepper.zero_grad()
            loss.backward()
            stepper.step()
            own.append(loss.item())
        progress.set_postfix(loss=losses[0][-1], refresh=False)
    return ours, plain, losses


def plot(losses, path):
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for own, label, style in zip(losses, ("Pluck", "PyTorch"), ("-", ":"), strict=True):
        axes.plot(own, style, label=label)
    axes.set(xlabel="Step", ylabel="Binary cross-entropy", title="A small DLRM on generated clicks")
    axes.legend()
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--optimizer", choices=OPTIMIZERS, default="adagrad")
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--plot", type=Path, default=Path("out/loss.svg"))
    options = parser.parse_args()
    ours, plain, losses = train(options.optimizer, options.steps)
    plot(losses, options.plot)
    pairs = zip(ours.tables.weights, plain.tables.parameters(), strict=True)
    gap = max((a - b).abs().max().item() for a, b in pairs)
    print(
        f"The tables differ from PyTorch's by at most {gap:.1e}. The losses are in {options.plot}"
    )

"""Sampling against transformers, and under PyTorch's transforms."""

import runpy

import pytest
import torch
import transformers
from calls import call

import pluck.compat
from pluck import compat
from pluck_dev.environment import ROOT

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.usefixtures("shared_cache")]


def test_the_kept_set_is_that_of_the_logits_processors(target):
    torch.manual_seed(0)
    settings = [
        (1.0, 0.0, 50, 0.9),
        (0.6, 0.02, 1000, 0.95),
        (1.7, 0.0, 20011, 0.5),
        (1.0, 0.3, 20011, 1.0),
        (2.5, 0.001, 7000, 0.8),
        (0.9, 0.0, 1, 1.0),
    ]
    logits = 2 * torch.randn(len(settings), 20011, dtype=torch.float64)
    temperature, min_p, top_k, top_p = map(torch.tensor, zip(*settings, strict=True))
    clauses = {"temperature": temperature, "min_p": min_p, "top_k": top_k, "top_p": top_p}
    operands, results = [logits, torch.rand(len(logits))], [("i64", 1), ("f64", 1)]
    tokens, cutoffs = call(target, "sample", operands, "", results, **clauses)
    for row, token, cutoff, (t, m, k, p) in zip(logits, tokens, cutoffs, settings, strict=True):
        chain = transformers.LogitsProcessorList(
            [
                transformers.TemperatureLogitsWarper(t),
                transformers.MinPLogitsWarper(m),
                transformers.TopKLogitsWarper(k),
                transformers.TopPLogitsWarper(p),
            ]
        )
        kept = chain(None, row[None])[0].isfinite()
        assert torch.equal(row >= cutoff, kept)
        assert kept[token]


def test_the_example_is_greedy_at_temperature_0():
    example = runpy.run_path(str(ROOT / "docs/examples/generate.py"))
    model = transformers.AutoModelForCausalLM.from_pretrained(example["MODEL"]).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(example["MODEL"])
    ids = tokenizer([example["PROMPT"]] * 3, return_tensors="pt").input_ids
    found = example["generate"](model, ids, 12, torch.Generator().manual_seed(0))
    assert torch.equal(found[:1], model.generate(ids[:1], max_new_tokens=12, do_sample=False))
    assert len(found.unique(dim=0)) == 3


def test_generators_and_transforms_agree():
    torch.manual_seed(0)
    logits, k = torch.randn(4, 5, 300), torch.tensor([0, 3, 9, 0, 200])

    def draw(x, uniform=None, generator=None):
        return pluck.sample(x, 0.8, k, 0.9, None, uniform, generator)

    uniform = torch.rand(5, generator=torch.Generator().manual_seed(1))
    wanted = draw(logits[0], uniform)
    assert torch.equal(draw(logits[0], generator=torch.Generator().manual_seed(1)), wanted)
    compiled = torch.compile(draw, fullgraph=True, backend="aot_eager")
    for function, x in [
        (draw, logits[0]),
        (compiled, logits[0]),
        (draw, logits[0].clone().requires_grad_()),
    ]:
        torch.manual_seed(1)
        assert torch.equal(function(x), wanted)
    each = torch.stack([draw(x, uniform) for x in logits])
    assert torch.equal(torch.vmap(lambda x: draw(x, uniform))(logits), each)
    greedy = compat.top_k_top_p_sampling_from_logits(logits[0], 1, 0.5, seed=7)
    torch.testing.assert_close(greedy, logits[0].argmax(1).int())


def test_new_numbers_do_not_fill_the_tracers_cache():
    logits, uniform = torch.randn(3, 99), torch.rand(3)

    def draw(temperature):
        return pluck.sample(logits, temperature, uniform=uniform)

    compiled = torch.compile(draw, fullgraph=True, backend="aot_eager")
    for i in range(1, 13):
        assert torch.equal(compiled(i / 4), draw(i / 4))


def test_the_drop_in_refuses_what_it_would_ignore():
    logits, draw = torch.zeros(2, 9), pluck.compat.top_k_top_p_sampling_from_logits
    with pytest.raises(pluck.ArgumentError, match="either seed or generator"):
        draw(logits, 0, 1.0, seed=1, generator=torch.Generator())
    with pytest.raises(pluck.ArgumentError, match="top_k to have the shape"):
        draw(logits, torch.tensor([1, 4, 4]), 1.0, indices=torch.tensor([1, 0, 1]))

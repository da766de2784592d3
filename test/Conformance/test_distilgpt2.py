"""The four ops on a real model's data, through pluck-run and the emitted PTX, against PyTorch."""

import subprocess

import numpy as np
import pytest

from pluck_harness import ops
from pluck_harness.compiler import tool
from pluck_harness.types import Type

MODEL = "distilbert/distilgpt2"
SENTENCE = (
    "The heron stood in the shallows all morning, and when the tide turned at last "
    "it lifted its wings and flew off over the"
)

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def run(tmp_path):
    def call(program, inputs, results):
        (tmp_path / "p.mlir").write_text(program)
        command = [tool("pluck-run"), tmp_path / "p.mlir", "--device=sim"]
        for i, source in enumerate(inputs):
            if not isinstance(source, str):
                np.save(tmp_path / f"{i}.npy", source.numpy())
            command += ["--input", source if isinstance(source, str) else tmp_path / f"{i}.npy"]
        outputs = [tmp_path / f"result{i}.npy" for i in range(results)]
        subprocess.run([*command, *(f"--output={path}" for path in outputs)], check=True)
        return [np.load(path) for path in outputs]

    return call


@pytest.fixture(scope="module")
def torch():
    import torch

    with torch.no_grad():
        yield torch


@pytest.fixture(scope="module")
def model(torch):
    import transformers

    network = transformers.AutoModelForCausalLM.from_pretrained(MODEL).eval()
    ids = transformers.AutoTokenizer.from_pretrained(MODEL)(SENTENCE, return_tensors="pt").input_ids
    return network, ids, network(ids, output_hidden_states=True)


def kind(tensor):
    return Type.of(tensor.numpy(), dynamic=True)


def test_token_rows(run, model):
    from huggingface_hub import hf_hub_download

    network, ids, _ = model
    table = f"{hf_hub_download(MODEL, 'model.safetensors')}:transformer.wte.weight"
    [rows] = run(ops.embedding_lookup(Type("f32", (50257, 768)), kind(ids)), [table, ids], 1)
    np.testing.assert_array_equal(rows, network.transformer.wte(ids).numpy())


def test_next_tokens(run, model, torch):
    logits = model[2].logits
    values, indices = run(ops.top_k(kind(logits), 50, index="i64"), [logits], 2)
    np.testing.assert_array_equal(values, torch.topk(logits, 50).values.numpy())
    # torch.topk leaves the order of ties open, and a stable sort does not.
    np.testing.assert_array_equal(
        indices, logits.sort(descending=True, stable=True)[1][..., :50].numpy()
    )


def test_sliding_window(run, model, torch):
    layer, length = model[0].transformer.h[0], model[1].shape[1]
    fused = layer.attn.c_attn(layer.ln_1(model[2].hidden_states[0]))
    q, k, v = fused.view(1, length, 3, 12, 64).permute(2, 0, 3, 1, 4).contiguous()
    window = torch.ones(length, length, dtype=torch.bool).tril().triu(-7)
    csr = window.to_sparse_csr()
    pattern = [csr.crow_indices()[None, None], csr.col_indices()[None, None]]
    shared = Type("i64", (1, 1, None))
    [out] = run(
        ops.sparse_attention(*[kind(q)] * 3, shared, shared, lse=False), [q, k, v, *pattern], 1
    )
    expected = torch.nn.functional.scaled_dot_product_attention(
        q.double(), k.double(), v.double(), window
    )
    np.testing.assert_allclose(out, expected.numpy(), 1e-5, 1e-5)


def test_hidden_states_re_routed(run, model, torch):
    hidden = model[2].hidden_states[-1][0]
    # Each half of the sentence is a rank, which sends its tokens sorted by expert.
    ranks = torch.arange(len(hidden)) * 2 // len(hidden)
    runs, order = (ranks * 4 + model[1][0] % 4).sort(stable=True)
    tokens, counts = hidden[order], runs.bincount(minlength=8).view(2, 4)
    routed, index, per_expert = run(
        ops.moe_re_routing(kind(tokens), kind(counts)), [tokens, counts], 3
    )
    expected = (runs % 4).argsort(stable=True)
    np.testing.assert_array_equal(index, expected.numpy())
    np.testing.assert_array_equal(routed, tokens.index_select(0, expected).numpy())
    np.testing.assert_array_equal(per_expert, counts.sum(0).numpy())

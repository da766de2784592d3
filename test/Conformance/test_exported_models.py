"""Whole models compile as torch-mlir exports them, and give PyTorch's results.

Each runs with static or with dynamic sizes by default, and with both under PLUCK_ALL_CASES=1.
"""

import pytest
import torch
from exports import compare, export
from models_to_export import MODELS, language_model

from pluck_harness.compiler import generate
from samples import RUNS_ALL

pytestmark = pytest.mark.filterwarnings("ignore")

STATIC = {"dlrm", "gpt2", "mixtral", "bloom", "roberta", "vit", "deep_fm", "recurrent_tagger"}
CASES = [
    (name, dynamic)
    for name in MODELS
    for dynamic in (False, True)
    if RUNS_ALL or dynamic != (name in STATIC)
]


@pytest.mark.parametrize(("name", "dynamic"), CASES)
def test_model(name, dynamic):
    torch.manual_seed(0)
    model, make_inputs, dimensions = MODELS[name]()
    text = export(model.eval(), make_inputs(7), dimensions if dynamic else None)
    compare(text, model, make_inputs(11 if dynamic else 7))


@pytest.mark.parametrize("dynamic", [False, True])
def test_layers_share_their_kernels(dynamic, tmp_path):
    def count_kernels(layers):
        model, make_inputs, dimensions = language_model("llama", num_hidden_layers=layers)
        text = export(model.eval(), make_inputs(7), dimensions if dynamic else None)
        return generate(text, "sm_90", tmp_path).with_suffix(".ptx").read_text().count(".entry")

    assert count_kernels(6) == count_kernels(3)

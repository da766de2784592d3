"""Small PyTorch programs compile as torch-mlir exports them, and are raised where they should be.

A seeded sample of them runs by default, and all with PLUCK_ALL_CASES=1.
"""

import random
import re
import subprocess

import pytest
import torch
from exports import Call, compare, export, open_sizes
from programs_to_export import BATCH, BATCHED, INPUTS, PROGRAMS
from torch_mlir import fx

import pluck
import pluck.torch
from pluck_harness.compiler import tool, transform
from samples import RUNS_ALL

pytestmark = pytest.mark.filterwarnings("ignore")

# torch-mlir exports these only with static sizes.
ONLY_STATIC = {"index_pairs", "index_arange", "take_along", "reshape_across"}
RAISED = {
    "pluck.embedding_bag": "bag_sum bag_matrix bag_narrow embedding_sum embedding_mean "
    "embedding_sum_keep",
    "pluck.embedding_lookup": "embedding embedding_narrow index index_signed index_cube "
    "index_flat index_select gather_rows",
    "pluck.embedding_update": "index_add index_add_flat index_put index_put_add",
    "pluck.top_k": "sort_down top_k top_k_all top_k_first",
    "linalg.softmax": "softmax softmax_middle softmax_brain",
}
RAISED = {name: op for op, names in RAISED.items() for name in names.split()}
CASES = [
    (name, dynamic)
    for name, (_, inputs) in PROGRAMS.items()
    for dynamic in (False, True)
    if not dynamic or (name not in ONLY_STATIC and BATCHED & set(inputs))
]
if not RUNS_ALL:
    CASES = [
        case for case in CASES if case[0] in RAISED or random.Random(str(case)).random() < 0.15
    ]


def prepare(name, dynamic, **options):
    function, names = PROGRAMS[name]
    torch.manual_seed(0)
    dimensions = [0 if n in BATCHED else None for n in names] if dynamic else None
    text = export(Call(function), [INPUTS[n](BATCH) for n in names], dimensions, **options)
    return text, function, [INPUTS[n](BATCH + 3 * dynamic) for n in names]


@pytest.mark.parametrize(("name", "dynamic"), CASES)
def test_program(name, dynamic):
    text, function, inputs = prepare(name, dynamic)
    compare(text, function, inputs)
    if name in RAISED:
        raised = transform(text, "--allow-unregistered-dialect", "--raise-to-pluck")
        assert RAISED[name] in raised
        # The export of an update broadcasts dynamic operands by extracts of its own.
        if not (dynamic and RAISED[name] == "pluck.embedding_update"):
            assert "tensor.extract " not in raised
        assert "tm_tensor" not in raised


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("name", ["attention", "attention_causal", "attention_half"])
def test_attention_as_one_op(name, dynamic):
    whole = ["aten.scaled_dot_product_attention"]
    text, function, inputs = prepare(name, dynamic, decomposition_table={}, backend_legal_ops=whole)
    assert "tm_tensor.attention" in text
    compare(text, function, inputs)


@pytest.mark.parametrize("batch", [1, 4, None])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_sampler_takes_one_launch(batch, dtype):
    def sample(logits, t):
        best = (logits / t).topk(50)
        return best.values.softmax(-1), best.indices

    # Distinct scores, since PyTorch leaves the order of ties open.
    rows = torch.rand(batch or 5, 2000).argsort()
    logits = torch.where(rows < 100, rows / 8, -1).to(dtype)
    inputs = logits, 2.0 ** torch.randint(3, (len(rows), 1)).to(dtype)
    text = export(Call(sample), inputs, None if batch else (0, 0))
    assert len(compare(text, sample, inputs).log) == 1


def routed(x, table, ids, offsets):
    weights, experts = pluck.moe_gate(x @ table[:8].T, 2, "sigmoid", renormalize=True, scale=2.0)
    rows, slots, counts = pluck.moe_dispatch(x, experts, 8)
    mixed = pluck.moe_combine(rows.tanh(), slots, weights)
    table = pluck.embedding_update(table, ids[:3], mixed[:3], scale=-0.5)
    table, _ = pluck.embedding_adagrad(table, table[:, 0].exp(), ids[:3], mixed[:3], 0.25)
    bags = pluck.embedding_bag(table, ids, offsets, padding_idx=3)
    q = pluck.embedding_lookup(table, ids[:4], offset=2)[None, None]
    attended = pluck.sparse_attention(q, q, q, offsets, ids % 4, scale=0.1)
    lists = ids[:8].reshape(1, 1, 4, 2) % 4
    attended = pluck.selected_attention(attended, q, q, lists, softcap=2.0, sinks=table[0, :1])
    best = pluck.top_k(mixed, 3, largest=False, sorted=False, index_dtype="int32")
    tokens = pluck.sample(x, 0.7, 9, uniform=x[:, 0].sigmoid())
    small, _, _, scales = pluck.moe_dispatch(x, experts, 4, expert_map=ids[:8] % 4, quantize=16)
    restored = (small.float() * scales).to(torch.float8_e5m2).float()
    return counts, tokens, restored, bags + 1, attended, *best, pluck.top_k(x, x.shape[0], 0)[0]


@pytest.mark.parametrize("dynamic", [False, True])
def test_plucks_own_ops(dynamic):
    torch.manual_seed(0)
    others = torch.randn(30, 16), torch.randint(30, (9,)), torch.tensor([0, 2, 3, 7, 9])
    shapes = open_sizes([0, None, None, None]) if dynamic else None
    text = pluck.torch.export(Call(routed), torch.randn(6, 16), *others, dynamic_shapes=shapes)
    inputs = torch.randn(6 + dynamic, 16), *others
    compare(text, routed, inputs)
    torch.testing.assert_close(pluck.compile(text).main(*inputs), routed(*inputs))


def test_sizes_are_computed_around_plucks_own_ops():
    layer = torch.nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval()

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.table, self.layer = torch.nn.Parameter(torch.randn(9, 8)), layer

        def forward(self, ids):
            rows = self.layer(pluck.embedding_lookup(self.table, ids)).flatten(0, 1)
            return pluck.top_k(rows / len(rows[0]), ids.shape[0] - 1, 0)[0] / ids.shape[0]

    model = Model().requires_grad_(False)
    text = pluck.torch.export(
        model,
        torch.randint(9, (4, 3)),
        dynamic_shapes=open_sizes([0])[0],
        output_type="linalg-on-tensors",
    )
    compare(text, model, [torch.randint(9, (6, 3))])


def test_what_torch_mlir_cannot_lower_is_named():
    with pytest.raises(pluck.CompileError, match=r"torch-mlir cannot lower torch\.aten\.linalg_qr"):
        pluck.torch.export(Call(lambda x: torch.linalg.qr(x)[0]), torch.randn(3, 3))


def test_uint8_from_python():
    def brighten(x):
        return x.float() / 255, x + 20

    x = torch.tensor([1, 200], dtype=torch.uint8)
    scaled, brighter = pluck.compile(export(Call(brighten), [x])).main(x)
    torch.testing.assert_close((scaled, brighter.view(torch.uint8)), brighten(x))


def test_plucks_own_ops_in_a_raw_export():
    def recommend(table, ids):
        return pluck.top_k(pluck.embedding_lookup(table, ids), 3)

    inputs = torch.randn(30, 16), torch.randint(30, (9,))
    module = fx.export_and_import(Call(recommend), *inputs)
    compare(module.operation.get_asm(print_generic_op_form=True), recommend, inputs)


def refuse(tmp_path, function, write):
    module = fx.export_and_import(
        Call(function), torch.randn(4, 9), output_type="linalg-on-tensors"
    )
    with (tmp_path / "model.mlir").open("wb") as file:
        write(module.operation, file)
    command = [tool("pluck-compile"), "model.mlir", "-o", "."]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    assert "--" not in done.stderr
    return done.stderr


@pytest.mark.parametrize(
    "write",
    [lambda op, file: op.write_bytecode(file), lambda op, file: file.write(str(op).encode())],
)
def test_other_forms_are_told_how_to_print(write, tmp_path):
    assert "get_asm(print_generic_op_form=True" in refuse(tmp_path, lambda x: x.cumsum(1), write)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (torch.nonzero, "'tensor.extract' op .* may depend on one's contents"),
        (torch.rand_like, "'ml_program.global_load' op .* pass such numbers in as an argument"),
        (torch.fft.rfft, "' op .*real numbers.*complex"),
    ],
)
def test_a_refusal_names_the_op_the_line_and_the_reason(function, reason, tmp_path):
    def write(op, file):
        file.write(op.get_asm(print_generic_op_form=True, enable_debug_info=True).encode())

    assert re.search(rf"\.py:\d+:\d+: error: .*{reason}", refuse(tmp_path, function, write))

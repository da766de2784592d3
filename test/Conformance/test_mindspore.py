"""The lookup with an offset against MindSpore's `EmbeddingLookup`, from its own package."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

from pluck_dev.environment import VENV
from pluck_harness import ops
from pluck_harness.compiler import compile_function
from pluck_harness.types import Type

# MindSpore has a process of its own, since it and PyTorch each bring an OpenMP runtime.
SCRIPT = """
import pathlib, pickle, sys
import mindspore
path = pathlib.Path(sys.argv[1])
look_up = mindspore.ops.EmbeddingLookup()
cases = pickle.loads(path.read_bytes())
rows = [look_up(mindspore.Tensor(t), mindspore.Tensor(i), o).asnumpy() for t, i, o in cases]
path.write_bytes(pickle.dumps(rows))
"""


@pytest.fixture(scope="module")
def answers(tmp_path_factory):
    rng = np.random.default_rng(0)
    cases = [
        (
            rng.standard_normal((16, width)).astype(element),
            rng.integers(-4, 70, shape, index),
            offset,
        )
        for element, index, shape in [
            (np.float32, np.int32, (40,)),
            (np.float16, np.int64, (8, 8)),
            (np.float64, np.int32, (2, 5, 7)),
        ]
        for width in (1, 32)
        for offset in (0, 8, 48, 100)
    ]
    path = tmp_path_factory.mktemp("mindspore") / "cases.pickle"
    path.write_bytes(pickle.dumps(cases))
    environment = os.environ | {"PYTHONPATH": str(VENV / "mindspore")}
    subprocess.run(
        [sys.executable, "-c", SCRIPT, path], env=environment, cwd=path.parent, check=True
    )
    return list(zip(cases, pickle.loads(path.read_bytes()), strict=True))


def test_embedding_lookup(target, answers):
    for (table, ids, offset), wanted in answers:
        text = ops.embedding_lookup(Type.of(table, True), Type.of(ids, True), offset=True)
        outcome = compile_function(text, target)(table, ids, offset)
        assert not outcome.fault
        np.testing.assert_array_equal(outcome.results[0], wanted, strict=True)

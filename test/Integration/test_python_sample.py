"""`pluck.sample` on NumPy's arrays and on the simulator's."""

import numpy as np
import pytest

import pluck
from gpu_arrays import from_gpu, to_gpu
from pluck import _dispatch, compat
from pluck_harness.compiler import simulator
from pluck_harness.sampling_reference import Request

LOGITS = np.random.default_rng(0).standard_normal((6, 50), np.float32)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PLUCK_CACHE_DIR", str(tmp_path))


def draw(uniform, **clauses):
    return [
        Request(x, u, **clauses).draw() for x, u in zip(LOGITS, np.full(6, uniform), strict=True)
    ]


def test_numbers_take_one_launch_and_no_new_compile():
    logits, programs = to_gpu(LOGITS), set()
    for temperature, k, p in [(0.7, 5, 0.9), (2, 2**70, 0.5), (np.float32(1), np.int8(-1), 1)]:
        simulator().take_log()
        tokens = pluck.sample(logits, temperature, k, p, min_p=0.01, uniform=0.4)
        assert len(simulator().take_log()) == 1
        wanted = draw(0.4, temperature=temperature, top_k=k, top_p=p, min_p=0.01)
        assert from_gpu(tokens).tolist() == wanted
        programs.add(len(_dispatch._calls))
    assert len(programs) == 1


def test_tensors_of_any_type():
    uniform = np.append(np.linspace(0, 0.9, 5), 1 - 2**-50)
    filters = {"temperature": np.full(6, 2), "top_k": np.full(6, 9, np.int8)}
    tokens, cutoffs = pluck.sample(
        LOGITS, **filters, top_p=np.array(0.75, np.float16), uniform=uniform, return_cutoffs=True
    )
    clauses = {"temperature": 2, "top_k": 9, "top_p": 0.75}
    assert tokens.dtype == np.int64
    assert tokens.tolist() == draw(uniform, **clauses)
    assert cutoffs.tolist() == [Request(x, 0, **clauses).find_cutoff() for x in LOGITS]


def test_generators():
    tokens = pluck.sample(LOGITS, generator=np.random.default_rng(5))
    assert tokens.tolist() == draw(np.random.default_rng(5).random(6))
    np.random.seed(3)
    assert pluck.sample(LOGITS).tolist() == draw(np.random.RandomState(3).random(6))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"top_k": 2.5}, pluck.ArgumentError, "top_k to be an integer"),
        ({"top_k": np.ones(6)}, pluck.CompileError, "top_k to hold signed integers"),
        ({"top_p": np.ones((6, 1))}, pluck.CompileError, "top_p to have rank 0 or 1"),
        ({"top_p": np.ones(5)}, pluck.ArgumentError, "top_p.* but found 5"),
        ({"uniform": 0.5, "generator": np.random.default_rng()}, pluck.ArgumentError, "both"),
        ({"temperature": -1}, pluck.FaultError, "temperature must be at least 0"),
        ({"logits": LOGITS[0]}, pluck.CompileError, "logits to have rank 2"),
    ],
)
def test_errors(arguments, error, message):
    with pytest.raises(error, match=message):
        pluck.sample(**{"logits": LOGITS} | arguments)


def test_flashinfers_function():
    sample = compat.top_k_top_p_sampling_from_logits
    rows, ks = np.int64([4, 0] * 100), np.int32([1, 9, 9, 9, 3, 9])
    tokens = sample(LOGITS, ks, 1.0, rows, seed=1, offset=0)
    assert tokens.dtype == np.int64
    assert set(tokens[1::2]) == {LOGITS[0].argmax()}
    assert set(tokens[::2]) == set(np.argsort(-LOGITS[4])[:3])
    assert (tokens == sample(LOGITS, ks, 1.0, rows, seed=1, offset=0)).all()
    assert (tokens != sample(LOGITS, ks, 1.0, rows, seed=1, offset=4)).any()
    np.testing.assert_array_equal(
        sample(LOGITS, 0, 0.0), LOGITS.argmax(1).astype("i4"), strict=True
    )
    for refused, name in [({"filter_apply_order": "joint"}, "joint"), ({"out": rows}, "out")]:
        with pytest.raises(pluck.ArgumentError, match=f"does not support.*{name}"):
            sample(LOGITS, 5, 0.9, **refused)

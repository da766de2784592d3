import importlib

import pytest

from pluck_harness.compiler import simulator

pytest.register_assert_rewrite("checks", "embedding_checks", "moe_checks", "sample_checks")


@pytest.fixture(params=["cpu", "sm_90"])
def target(request):
    return request.param


@pytest.fixture(autouse=True)
def strict_simulator():
    """Pluck's kernels must pass the sanitizer, with no block ever waiting on another."""
    for name, value in {"SANITIZE": 1, "SERIAL": 1, "SEED": 0, "CHIP": "sm_90"}.items():
        simulator().set_option(name, value)


@pytest.fixture(params=["attention", "attention_grad"])
def check(request):
    """The check of attention, and then that of its gradient."""
    return getattr(importlib.import_module("checks"), request.param)

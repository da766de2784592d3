import pytest

pytest.register_assert_rewrite("checks")


def pytest_configure(config):
    # PyTorch's autograd looks for GPUs, and may find the simulator loaded in the driver's place.
    config.addinivalue_line("filterwarnings", "ignore:CUDA initialization")


@pytest.fixture(params=["cpu", "sm_90"])
def target(request):
    return request.param

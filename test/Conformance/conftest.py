import pytest

pytest.register_assert_rewrite("checks")


@pytest.fixture(params=["cpu", "sm_90"])
def target(request):
    return request.param

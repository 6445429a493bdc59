import pytest

from tests.backends.cuda import targets


@pytest.fixture(scope="module", params=targets.TARGETS, ids=lambda target: target.id)
def cuda(request):
    """The cuda backend, on a GPU and on the host."""
    return request.param.open()


@pytest.fixture
def on_host():
    """A cuda backend of the test's own, whose double of CuPy it may alter."""
    return targets.open_on_host()

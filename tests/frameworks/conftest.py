import pytest

from tests.frameworks.dialects import dialect


@pytest.fixture(params=["workbench", "torch", "jax"])
def lib(request):
    return dialect(request.param)


@pytest.fixture(params=["workbench", "torch"])
def eager(request):
    """The libraries whose tensors carry a graph, and whose modules hold their weights."""
    return dialect(request.param)

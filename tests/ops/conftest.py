import pytest

from tests.ops.catalogue import SELECTED_FAMILIES, selected


def pytest_configure(config):
    config.addinivalue_line("markers", "not_on_portable: wgpu-portable would only repeat wgpu")


def pytest_collection_modifyitems(items):
    items[:] = [
        item
        for item in items
        if not (item.get_closest_marker("not_on_portable") and "wgpu-portable" in item.name)
    ]


@pytest.fixture(params=SELECTED_FAMILIES)
def entries(request):
    """The entries of one family. A test that asks for them runs once per family."""
    return selected(request.param)

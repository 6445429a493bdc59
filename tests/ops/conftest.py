import pytest

from tests.ops.catalogue import SELECTED_FAMILIES, selected


@pytest.fixture(params=SELECTED_FAMILIES)
def entries(request):
    """The entries of one family. A test that asks for them runs once per family."""
    return selected(request.param)

"""The pytest fixture `wb_device`, which runs a test once on each device.

pytest loads this in every project of an environment that has the workbench installed. So it lies
outside the `workbench` package, and imports that only for a test that asks for the fixture.
"""

from collections.abc import Iterator

import pytest


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "wb_device" in metafunc.fixturenames and not _chooses_its_devices(metafunc):
        from workbench.backends.registry import DEVICE_NAMES

        metafunc.parametrize("wb_device", DEVICE_NAMES, indirect=True)


def _chooses_its_devices(metafunc: pytest.Metafunc) -> bool:
    marks = metafunc.definition.iter_markers("parametrize")
    given = [mark.args[0] if mark.args else mark.kwargs["argnames"] for mark in marks]
    names = [each.replace(",", " ").split() if isinstance(each, str) else each for each in given]
    return any("wb_device" in each for each in names)


@pytest.fixture
def wb_device(request: pytest.FixtureRequest) -> Iterator[str]:
    """Each workbench device by name, and as the default device. A missing one skips the test."""
    import workbench as wb

    previous = wb.get_default_device()
    try:
        wb.set_default_device(request.param)
    except wb.DeviceUnavailableError as error:
        pytest.skip(str(error))
    yield request.param
    wb.set_default_device(previous)

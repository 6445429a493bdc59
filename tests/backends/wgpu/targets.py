import functools

import pytest

from tests.targets import Target
from workbench.backends.protocol import DeviceUnavailableError
from workbench.backends.wgpu.backend import WgpuBackend


@functools.cache
def open_or_skip(**options):
    try:
        return WgpuBackend(**options)
    except DeviceUnavailableError as error:
        pytest.skip(str(error))


TARGETS = [
    Target("wgpu", open_or_skip),
    Target("wgpu-portable", functools.partial(open_or_skip, portable=True), ("float32",)),
    Target(
        "wgpu-opengl",
        functools.partial(open_or_skip, api="OpenGL"),
        ("float32",),
        statistics_only=True,
    ),
]

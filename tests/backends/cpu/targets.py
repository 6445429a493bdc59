import pytest

from tests.targets import Target
from workbench.backends.cpu.backend import CpuBackend


def with_numba_at_every_size():
    pytest.importorskip("numba")
    return CpuBackend(large=1)


TARGETS = [
    Target("cpu", CpuBackend),
    Target("cpu-numba", with_numba_at_every_size, statistics_only=True),
]

from tests.targets import Target
from workbench.backends.cpu.backend import CpuBackend

TARGETS = [Target("cpu", CpuBackend)]

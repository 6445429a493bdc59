import shutil

import pytest

from tests.backends.cuda.emulation import cupy_double
from tests.targets import Target
from workbench.backends.cuda.backend import CudaBackend
from workbench.backends.protocol import DeviceUnavailableError


def open_on_gpu():
    try:
        return CudaBackend()
    except DeviceUnavailableError as error:
        if "test kernel failed" in error.reason:
            raise  # There is a GPU, and the fault may well be ours.
        pytest.skip(f"no NVIDIA GPU to test on: {error.reason}")


def require_compiler():
    if shutil.which("g++") is None:
        pytest.skip("g++ is needed to run the CUDA kernels on the host")


def open_on_host():
    """The real backend and the real kernel source, over a double of CuPy."""
    require_compiler()
    with cupy_double.installed(*cupy_double.modules()):
        backend = CudaBackend()
    backend.is_software = True
    return backend


TARGETS = [Target("cuda", open_on_gpu), Target("cuda-on-host", open_on_host)]

"""Each missing piece of the CUDA stack is named, with its cure."""

import importlib.util
import subprocess
import sys

import numpy as np
import pytest

from tests.backends.cuda.emulation import cupy_double
from tests.backends.cuda.emulation.arrays import OutOfMemoryError
from workbench.backends.cuda import discovery
from workbench.backends.cuda.backend import CudaBackend
from workbench.backends.protocol import DeviceUnavailableError

INSTALL = 'pip install ".[cuda13]"'


@pytest.fixture
def cupy():
    modules = cupy_double.modules()
    with cupy_double.installed(*modules):
        yield modules[0]


def raising(error, **attributes):
    vars(error).update(attributes)

    def fail(*args, **kwargs):
        raise error

    return fail


def assert_unavailable(reason, cure):
    with pytest.raises(DeviceUnavailableError) as caught:
        CudaBackend()
    assert caught.value.device == "cuda"
    assert reason in caught.value.reason
    assert cure in caught.value.cure
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(("spec", "cure"), [(object(), "install its driver"), (None, INSTALL)])
def test_without_a_driver_cupy_is_not_even_imported(monkeypatch, spec, cure):
    monkeypatch.delitem(sys.modules, "cupy", raising=False)
    monkeypatch.setattr(discovery.ctypes, "CDLL", raising(OSError("cannot open shared object")))
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: spec)
    assert_unavailable("no NVIDIA driver", cure)
    assert "cupy" not in sys.modules


def test_a_driver_without_cupy(monkeypatch):
    monkeypatch.setattr(discovery, "_has_driver", lambda: True)
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert_unavailable("CuPy is not installed", INSTALL)


def test_a_broken_cupy(monkeypatch, tmp_path, recwarn):
    (tmp_path / "cupy.py").write_text(
        "import warnings\n"
        "warnings.warn('two packages are installed')\n"
        "raise ImportError('\\n=====\\nlong advice') from OSError('libcudart is missing')\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "cupy", raising=False)
    monkeypatch.setattr(discovery, "_has_driver", lambda: True)
    assert_unavailable("fails to import (libcudart is missing)", INSTALL)
    assert not recwarn


@pytest.mark.parametrize(
    ("status", "driver", "reason", "cure"),
    [
        (35, 0, "no NVIDIA driver", "install its driver"),
        (35, 12040, "supports CUDA 12, too old", "Update the driver"),
        (100, 13000, "finds no NVIDIA GPU", "CUDA_VISIBLE_DEVICES"),
        (803, 13000, "does not start (mismatch)", "nvidia-smi"),
    ],
)
def test_the_runtime_cannot_count_devices(cupy, status, driver, reason, cure):
    cupy.cuda.runtime.getDeviceCount = raising(RuntimeError("mismatch"), status=status)
    cupy.cuda.runtime.driverGetVersion = lambda: driver
    assert_unavailable(reason, cure)


def test_the_statuses_are_those_of_the_real_runtime():
    runtime = pytest.importorskip("cupy", reason="CuPy is not installed").cuda.runtime
    assert "InsufficientDriver" in str(runtime.CUDARuntimeError(35))
    assert "NoDevice" in str(runtime.CUDARuntimeError(100))
    assert runtime.CUDARuntimeError(100).status == 100


def test_no_nvrtc(cupy):
    cupy.cuda.nvrtc.getVersion = raising(RuntimeError("libnvrtc.so.13 not found\nlong advice"))
    assert_unavailable("cannot load NVRTC", INSTALL)


def test_a_gpu_that_the_compiler_does_not_know(cupy):
    cupy.multiply = raising(Exception("invalid value for --gpu-architecture"))
    assert_unavailable("test kernel failed on the GPU (invalid value", "older than Turing")


def test_a_full_gpu(cupy):
    cupy.array = raising(OutOfMemoryError())
    assert_unavailable("no free memory", "nvidia-smi")


def test_a_gpu_that_computes_wrongly(cupy, monkeypatch):
    monkeypatch.setattr(CudaBackend, "_sum", lambda *args, **kwargs: cupy.zeros(1, np.float32))
    assert_unavailable("came out as 0", INSTALL)


@pytest.mark.parametrize("prelude", ["pass", "import cupy"])
def test_probing_this_machine_prints_nothing(prelude):
    if prelude != "pass":
        pytest.importorskip("cupy", reason="CuPy is not installed")
    script = f"{prelude}; from workbench.backends import registry; registry.probe('cuda')"
    finished = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (finished.returncode, finished.stdout, finished.stderr) == (0, "", "")

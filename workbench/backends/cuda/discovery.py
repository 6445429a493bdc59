"""Finding CuPy, the driver, a GPU and NVRTC, or saying which is missing and how to get it."""

import ctypes
import importlib.util
import sys
import warnings
from functools import partial
from types import ModuleType
from typing import Any

from workbench.backends.protocol import DeviceUnavailableError

_INSTALL = (
    'run pip install ".[cuda13]" in the clone, or pip install "cupy-cuda13x[ctk]" anywhere '
    "(with 12 for 13 if nvidia-smi shows CUDA 12, or the GPU is older than Turing)"
)
_GET_DRIVER = "On a machine with an NVIDIA GPU, install its driver"

# From the CUDA runtime's enum cudaError.
_INSUFFICIENT_DRIVER = 35
_NO_DEVICE = 100

_unavailable = partial(DeviceUnavailableError, "cuda")


def load_cupy() -> ModuleType:
    """CuPy, once it is known to have a GPU and a compiler. It imports without either."""
    # The import takes over a second, which most machines can be spared.
    if sys.modules.get("cupy") is None and not _has_driver():
        raise _no_driver()
    cupy: ModuleType = _import_cupy()
    _require_gpu(cupy)
    try:
        cupy.cuda.nvrtc.getVersion()
    except Exception as error:  # Its class depends on how this CuPy looks for libraries.
        reason = f"CuPy cannot load NVRTC, the CUDA compiler ({_summary(error)})"
        raise _unavailable(reason, f"To get it, {_INSTALL}") from error
    return cupy


def cannot_run(error: Exception) -> DeviceUnavailableError:
    """The error for a GPU that was found, but failed to run a first kernel."""
    if isinstance(error, MemoryError):
        return _unavailable("the GPU has no free memory", "End the programs that nvidia-smi lists")
    reason = f"a test kernel failed on the GPU ({_summary(error)})"
    return _unavailable(reason, f"To get CUDA libraries that suit it, {_INSTALL}")


def _has_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def _no_driver() -> DeviceUnavailableError:
    has_cupy = sys.modules.get("cupy") is not None or importlib.util.find_spec("cupy") is not None
    if has_cupy:
        return _unavailable("no NVIDIA driver was found", _GET_DRIVER)
    reason = "no NVIDIA driver was found, and CuPy is not installed"
    return _unavailable(reason, f"{_GET_DRIVER}, then {_INSTALL}")


def _import_cupy() -> Any:
    try:
        # CuPy warns about its installation. If that matters, the steps after this one say so.
        with warnings.catch_warnings(action="ignore"):
            import cupy
    except Exception as error:  # A broken installation fails in many ways.
        if isinstance(error, ModuleNotFoundError) and error.name == "cupy":
            raise _unavailable("CuPy is not installed", f"To get it, {_INSTALL}") from error
        reason = f"CuPy fails to import ({_summary(error.__cause__ or error)})"
        raise _unavailable(reason, f"Uninstall every cupy package, then {_INSTALL}") from error
    return cupy


def _require_gpu(cupy: ModuleType) -> None:
    runtime = cupy.cuda.runtime
    try:
        if runtime.getDeviceCount() > 0:
            return
    except Exception as error:
        status = getattr(error, "status", None)
        if status == _INSUFFICIENT_DRIVER:
            version = runtime.driverGetVersion()  # 1000 · major + 10 · minor
            if version == 0:
                raise _no_driver() from error
            reason = f"the NVIDIA driver supports CUDA {version // 1000}, too old for this CuPy"
            cure = f"Update the driver, or uninstall CuPy and {_INSTALL}"
            raise _unavailable(reason, cure) from error
        if status != _NO_DEVICE:
            reason = f"CUDA does not start ({_summary(error)})"
            cure = "Check that nvidia-smi works; after a driver update, restart the machine"
            raise _unavailable(reason, cure) from error
    cure = "Check that nvidia-smi lists one, and that CUDA_VISIBLE_DEVICES does not hide it"
    raise _unavailable("the driver finds no NVIDIA GPU", cure)


def _summary(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__

"""The CUDA source in kernels/: compiling it for a dtype, and launching its kernels."""

from functools import cache
from importlib.resources import files
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.backends.array_module import DOUBLE, HALF, SINGLE
from workbench.backends.cuda.tiling import CHUNK, MAX_THREADS, Tiling
from workbench.backends.protocol import Array, HostDType

SUMMARY_WIDTH = 5  # The size of the kernels' Summary, in numbers.

_FILES = ("numbers.cu", "walk.cu", "sum.cu", "summary.cu", "moments.cu")  # Each needs those before.
_C_TYPES = {HALF: "Half", SINGLE: "float", DOUBLE: "double"}
_TILING_STRUCT = np.dtype([(field, np.int64) for field in Tiling._fields])


@cache
def source() -> str:
    # Joined here and not by #include: CuPy's disk cache would miss a change in an included file.
    folder = files("workbench.backends.cuda") / "kernels"
    return "".join(f'#line 1 "{name}"\n{(folder / name).read_text("ascii")}' for name in _FILES)


def options(dtype: HostDType) -> tuple[str, ...]:
    return (
        "--std=c++17",
        f"-DVALUE={_C_TYPES[dtype]}",
        f"-DMAX_THREADS={MAX_THREADS}",
        f"-DCHUNK={CHUNK}",
        f"-DSUMMARY_WIDTH={SUMMARY_WIDTH}",
    )


def as_struct(tiling: Tiling) -> NDArray[np.void]:
    """CuPy passes a NumPy array of one element by value, which is how a struct gets across."""
    return np.array([tuple(tiling)], _TILING_STRUCT)


class Program:
    """The kernels for one dtype. NVRTC compiles them when the first one is launched."""

    def __init__(self, cupy: ModuleType, dtype: HostDType) -> None:
        self._module = cupy.RawModule(code=source(), options=options(dtype))
        self._kernels: dict[str, Any] = {}

    def launch(self, name: str, array: Array, tiling: Tiling, *others: Array | np.generic) -> None:
        """CuPy checks nothing here: arrays must be C-ordered, and numbers of the exact C type."""
        if name not in self._kernels:
            self._kernels[name] = self._module.get_function(name)
        arguments = (array, as_struct(tiling), *others)
        self._kernels[name]((tiling.blocks,), (tiling.threads,), arguments)

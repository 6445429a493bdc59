"""Stand-ins for the modules cupy and cupyx. They offer only what the backend uses."""

import contextlib
import math
import sys
from types import SimpleNamespace

import numpy as np

from tests.backends.cuda.emulation import linalg
from tests.backends.cuda.emulation.arrays import elementwise, host_of, ndarray, operand, reserve
from tests.backends.cuda.emulation.host_program import RawModule

HARDWARE = "host emulation of CUDA (no GPU)"

_LIKE_NUMPY = """
    negative abs sign floor ceil rint sqrt exp expm1 log log1p sin cos tan arcsin arccos arctan
    sinh cosh tanh add subtract multiply divide power arctan2 maximum minimum fmod
    bitwise_and bitwise_or bitwise_xor equal not_equal less less_equal greater greater_equal
"""


class Ufunc:
    """It takes no keywords, no lists and no NumPy arrays."""

    def __init__(self, function):
        self._function = function

    def __call__(self, *operands):
        if len(operands) == 2 and type(operands[0]) is type(operands[1]) is ndarray:
            reserve(np.broadcast(operands[0].host, operands[1].host).shape, operands[0].dtype)
        return elementwise(self._function, *operands)


class Add(Ufunc):
    def at(self, a, indices, b):
        if a.dtype.kind == "b":
            raise TypeError("cupy.add.at takes no bools")
        with np.errstate(all="ignore"):
            np.add.at(host_of(a), _wrapped(indices, a.shape[0]), operand(b))


def _wrapped(indices, length):
    """CuPy never checks an index."""
    return host_of(indices) % max(length, 1)


def _floor_divide(a, b):
    return np.floor(a / b) if np.result_type(a, b).kind == "f" else np.floor_divide(a, b)


def _remainder(a, b):
    return a - _floor_divide(a, b) * b


def _erf(x):
    return np.vectorize(math.erf, otypes=[np.float32 if x.dtype == np.float32 else np.float64])(x)


def array(obj, *, order="K", blocking=False):
    reserve(obj.shape, obj.dtype)
    return ndarray(np.array(obj, obj.dtype.newbyteorder("="), order=order))


def asarray(a):
    host_of(a)  # CuPy would upload anything else, and the backend must not do that unawares.
    return a


def ascontiguousarray(a):
    dense = a if a.flags.c_contiguous else a.copy()
    return dense if a.ndim else dense.reshape(1)


def empty(shape, dtype=float):
    reserve(shape, dtype)
    result = np.empty(shape, dtype)
    result.reshape(-1).view(np.uint8).fill(0xFF)  # NaN, wherever a kernel fails to write.
    return ndarray(result)


def zeros(shape, dtype=float):
    return full(shape, 0, dtype)


def full(shape, fill_value, dtype=None):
    reserve(shape, dtype)
    return ndarray(np.full(shape, operand(fill_value), dtype))


def arange(start):
    return ndarray(np.arange(start))


def where(condition, x, y):
    # Unlike NumPy's where, it only selects: a number must fit the dtype, and nothing is flushed.
    dtype = np.result_type(operand(x), operand(y))
    picks = (np.asarray(operand(pick), dtype) for pick in (x, y))
    return ndarray(np.where(host_of(condition), *picks))


def broadcast_to(array, shape):
    return array._view(np.broadcast_to(host_of(array), shape))


def flip(a, axis):
    return a._view(np.flip(host_of(a), axis))


def as_strided(x, shape, strides):
    return ndarray(np.lib.stride_tricks.as_strided(host_of(x), shape, strides), data=x.data)


def concatenate(tup, axis=0):
    return ndarray(np.concatenate([host_of(part) for part in tup], axis))


def argsort(a, axis=-1, kind=None):
    if kind not in (None, "stable"):
        raise ValueError("kind can only be None or 'stable'")
    keys = host_of(a)
    if keys.ndim == 1 and keys.dtype.kind == "f":
        # A radix sort, which puts a NaN first when its sign bit is set.
        return ndarray(np.lexsort((keys, ~(np.isnan(keys) & np.signbit(keys)))))
    return ndarray(np.argsort(keys, axis, kind="stable"))


def take_along_axis(a, indices, axis):
    return ndarray(np.take_along_axis(host_of(a), _wrapped(indices, a.shape[axis]), axis))


def modules():
    """A fresh cupy and cupyx, which a test may alter."""
    functions = (
        array, asarray, ascontiguousarray, empty, zeros, full, arange, where, broadcast_to, flip,
        concatenate, argsort, take_along_axis, ndarray, RawModule,
    )  # fmt: skip
    solvers = (linalg.solve, linalg.slogdet, linalg.cholesky, linalg.qr, linalg.eigh, linalg.svd)
    ufuncs = {name: Ufunc(getattr(np, name)) for name in _LIKE_NUMPY.split()}
    runtime = SimpleNamespace(
        getDeviceCount=lambda: 1,
        getDevice=lambda: 0,
        getDeviceProperties=lambda device: {"name": HARDWARE.encode()},
        driverGetVersion=lambda: 13000,
        deviceSynchronize=lambda: None,
    )
    cupy = SimpleNamespace(
        **{function.__name__: function for function in functions},
        **ufuncs | {"add": Add(np.add)},
        floor_divide=Ufunc(_floor_divide),
        remainder=Ufunc(_remainder),
        matmul=lambda x1, x2, /: elementwise(np.matmul, x1, x2),
        linalg=SimpleNamespace(**{solver.__name__: solver for solver in solvers}),
        lib=SimpleNamespace(stride_tricks=SimpleNamespace(as_strided=as_strided)),
        cuda=SimpleNamespace(runtime=runtime, nvrtc=SimpleNamespace(getVersion=lambda: (13, 0))),
    )
    special = SimpleNamespace(erf=Ufunc(_erf))
    return cupy, SimpleNamespace(errstate=linalg.errstate, scipy=SimpleNamespace(special=special))


@contextlib.contextmanager
def installed(cupy, cupyx):
    """Let `import cupy` and `import cupyx` find these for a while."""
    real = {name: sys.modules.pop(name) for name in ("cupy", "cupyx") if name in sys.modules}
    sys.modules.update(cupy=cupy, cupyx=cupyx)
    try:
        yield
    finally:
        del sys.modules["cupy"], sys.modules["cupyx"]
        sys.modules.update(real)

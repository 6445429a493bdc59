"""Pointwise primitives for which NumPy's own loop goes one element at a time, or is missing."""

import math

import numpy as np
from numpy.typing import NDArray

from workbench.backends.array_module import SINGLE
from workbench.backends.cpu.statistics import Floats
from workbench.backends.protocol import Array, Number

FEW = 2048  # Up to here, one slow call beats several quick ones.
BLOCK = 2**16  # As many values as stay in the cache from one pass to the next.

# erf(x) = tanh(x · P(x²)) to within 3 units in float32's last place. This is P, highest power
# first, from a minimax fit of the relative error on 0 < x < 4. Beyond that, tanh is 1.
_ERF = (
    1.41852622e-07, -5.66848314e-06, 8.76373774e-05, -6.19784804e-04,
    -1.91830619e-04, 1.02769056e-01, 1.12837927,
)  # fmt: skip


def erf(x: Floats) -> Floats:
    if x.dtype != SINGLE:
        try:
            from scipy.special import erf as exact
        except ImportError:  # The engine must run with NumPy alone.
            exact = np.vectorize(math.erf, otypes=[x.dtype])
        return np.asarray(exact(x))
    flat, result = x.ravel(), np.empty(x.size, SINGLE)
    for start in range(0, x.size, BLOCK):
        part, series = flat[start : start + BLOCK], result[start : start + BLOCK]
        square = part * part
        np.multiply(square, _ERF[0], out=series)
        for coefficient in _ERF[1:-1]:
            series += coefficient
            series *= square
        series += _ERF[-1]
        series *= part
        np.tanh(series, out=series)
    return result.reshape(x.shape)


def maximum(a: Array | Number, b: Array | Number) -> Array:
    """Beside a number, only clip is vectorised."""
    if type(b) in (int, float) and isinstance(a, np.ndarray) and a.size > FEW:
        return a.clip(b, math.inf if a.dtype.kind == "f" else None)
    return np.maximum(a, b)


def blend(condition: NDArray[np.bool_], a: Array | Number, b: Array | Number) -> Array:
    """`where`, by arithmetic on the bits. NumPy's branches, and on a random mask guesses wrong."""
    dtype = (a if isinstance(a, np.ndarray) else b).dtype  # type: ignore[union-attr]
    bits, other = (np.asarray(x, dtype).view(f"i{dtype.itemsize}") for x in (a, b))
    if other.ndim == 0 and other == 0:
        chosen = bits * condition
    elif bits.ndim == 0 and bits == 0:
        chosen = other * ~condition
    else:
        chosen = (bits ^ other) * condition
        chosen ^= other
    return chosen.view(dtype)

"""Softmax and its logarithm in NumPy, along dim 1 of (outer, length) or (outer, length, inner)."""

import numpy as np

from workbench.backends.cpu.layers.slices import sums
from workbench.backends.cpu.statistics import Floats
from workbench.backends.protocol import HostDType, Shape

SHORT_ROW = 48  # NumPy starts each row's maximum so slowly that shorter ones repay a transposition.


def _total(a: Floats, b: Floats | None = None) -> Floats:
    return (sums(a, b) if a.ndim == 2 else sums((a if b is None else a * b).mT))[:, None]


def forward(x: Floats, log: bool) -> Floats:
    is_short = x.ndim == 2 and x.shape[1] < SHORT_ROW
    y: Floats = x - np.maximum.reduce(x.copy("F") if is_short else x, axis=1, keepdims=True)
    if log:
        y -= np.log(_total(np.exp(y)))
    else:
        y /= _total(np.exp(y, out=y))
    return y


def backward(g: Floats, y: Floats, log: bool) -> Floats:
    gradient: Floats
    if log:
        gradient = np.exp(y)
        gradient *= _total(g)
        np.subtract(g, gradient, out=gradient)
    else:
        gradient = g - _total(g, y)
        gradient *= y
    return gradient


def zeros(shape: Shape, dtype: HostDType) -> Floats:
    """The start of a class loss's gradient, which `backward` reads next."""
    return np.zeros(shape, dtype)

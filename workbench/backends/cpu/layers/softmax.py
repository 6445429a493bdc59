"""Softmax and its logarithm in NumPy, along the middle dim of (outer, length, inner)."""

import numpy as np

from workbench.backends.cpu.layers.slices import sums
from workbench.backends.cpu.statistics import Floats

SHORT_ROW = 48  # NumPy starts each row's maximum so slowly that shorter ones repay a transposition.


def _largest(x: Floats) -> Floats:
    if x.shape[2] == 1 and x.shape[1] < SHORT_ROW:
        x = x.swapaxes(0, 1).copy().swapaxes(0, 1)
    largest: Floats = np.maximum.reduce(x, axis=1, keepdims=True)
    return largest


def _total(a: Floats, b: Floats | None = None) -> Floats:
    if a.shape[2] == 1:
        return sums(a[:, :, 0], None if b is None else b[:, :, 0])[:, None, None]
    return sums((a if b is None else a * b).mT)[:, None]


def forward(x: Floats, log: bool) -> Floats:
    y = x - _largest(x)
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

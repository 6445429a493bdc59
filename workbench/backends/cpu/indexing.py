"""Gather and scatter through flat positions, which NumPy follows faster than one for each dim."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Positions = NDArray[np.int64]


def flat_positions(index: Positions, dim: int, length: int) -> Positions:
    """Where `index` points in a C-ordered array that is `length` long along `dim`."""
    before, after = math.prod(index.shape[:dim]), math.prod(index.shape[dim + 1 :])
    positions = index.reshape(before, -1, after) * after
    positions += np.arange(0, before * length * after, length * after)[:, None, None]
    if after > 1:
        positions += np.arange(after)
    return positions.ravel()


def gather(x: NDArray[Any], dim: int, index: Positions) -> NDArray[Any]:
    return x.take(flat_positions(index, dim, x.shape[dim])).reshape(index.shape)


def scatter(x: NDArray[Any], dim: int, index: Positions, length: int) -> NDArray[Any]:
    """Floats only. Repeats are summed in float64."""
    shape = (*x.shape[:dim], length, *x.shape[dim + 1 :])
    positions = flat_positions(index, dim, length)
    if x.shape[dim] > 1:
        return np.bincount(positions, x.ravel(), math.prod(shape)).astype(x.dtype).reshape(shape)
    result = np.zeros(shape, x.dtype)
    result.reshape(-1)[positions] = x.ravel()
    return result

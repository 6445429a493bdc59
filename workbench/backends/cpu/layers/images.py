"""Convolution and max pooling in NumPy, on images that lie in memory with the batch last.

Copying or adding a patch then runs along whole rows of all samples, and not along a few pixels.
Results keep that order behind a permuted view, so the next such layer finds it ready.
"""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.backends.cpu.layers.slices import sums
from workbench.backends.cpu.statistics import Floats
from workbench.backends.fused import Window

BAND = 2**16  # As many elements of patches as stay in the cache until they are multiplied.
LARGEST_POOL = 64  # Each place in a patch costs a few calls.


def _batch_last(x: NDArray[Any]) -> NDArray[Any]:
    return x.transpose(*range(1, x.ndim), 0)


def _batch_first(x: NDArray[Any]) -> NDArray[Any]:
    return x.transpose(-1, *range(x.ndim - 1))


def _inside(window: Window) -> tuple[Any, ...]:
    return ..., *[slice(a.before, a.before + a.length) for a in window], slice(None)


def _padded(x: Floats, window: Window, fill: float) -> Floats:
    """(batch, channels, H, W) as (channels, padded H, padded W, batch)."""
    images = _batch_last(x)
    if all(axis.padded == axis.length for axis in window):
        return np.ascontiguousarray(images)
    padded = np.full((len(images), *[axis.padded for axis in window], len(x)), fill, x.dtype)
    padded[_inside(window)] = images
    return padded


def _patches(padded: Floats, window: Window) -> Floats:
    """A view, as (channels, kernel H, kernel W, output H, output W, batch)."""
    channel, *spatial, sample = padded.strides
    within = [step * axis.dilation for step, axis in zip(spatial, window, strict=True)]
    between = [step * axis.stride for step, axis in zip(spatial, window, strict=True)]
    shape = len(padded), *[a.size for a in window], *[a.stops for a in window], padded.shape[-1]
    return np.ndarray(shape, padded.dtype, padded, strides=(channel, *within, *between, sample))


def _places(window: Window) -> list[tuple[Any, ...]]:
    """For each place in a patch, its index into `_patches`."""
    return list(itertools.product([slice(None)], *[range(axis.size) for axis in window]))


def _bands(patches: Floats, rank: int) -> Iterator[tuple[Floats, slice]]:
    """The patches of a few rows of output at a time, and which columns of unfold(x) they are."""
    rows, per_row = patches.shape[1 + rank], math.prod(patches.shape[2 + rank :])
    height = math.ceil(rows / min(rows, math.ceil(patches.size / BAND)))
    for top in range(0, rows, height):
        band = patches[(*[slice(None)] * (1 + rank), slice(top, top + height))]
        yield band, slice(top * per_row, (top + height) * per_row)


def convolve(x: Floats, weight: Floats, bias: Floats | None, window: Window) -> Floats:
    filters = weight.reshape(len(weight), -1)
    y = np.empty((len(weight), *[axis.stops for axis in window], len(x)), x.dtype)
    rows = y.reshape(len(y), -1)
    for band, columns in _bands(_patches(_padded(x, window, 0), window), len(window)):
        np.matmul(filters, band.reshape(filters.shape[1], -1), out=rows[:, columns])
    if bias is not None:
        rows += bias[:, None]
    return _batch_first(y)


def convolve_backward(
    g: Floats, x: Floats | None, weight: Floats | None, window: Window
) -> tuple[Floats | None, Floats | None, Floats]:
    rows = np.ascontiguousarray(_batch_last(g)).reshape(g.shape[1], -1)
    of_x = of_weight = None
    if x is not None:
        shape = len(rows), x.shape[1], *[axis.size for axis in window]
        total = np.zeros((math.prod(shape[1:]), len(rows)))  # BLAS is quicker at the transpose.
        for band, columns in _bands(_patches(_padded(x, window, 0), window), len(window)):
            total += band.reshape(len(total), -1) @ rows[:, columns].T
        of_weight = total.T.astype(g.dtype, order="C").reshape(shape)
    if weight is not None:
        filters, places = weight.reshape(len(weight), -1).T, _places(window)
        padded = np.zeros((weight.shape[1], *[axis.padded for axis in window], len(g)), g.dtype)
        for band, columns in _bands(_patches(padded, window), len(window)):
            shares = (filters @ rows[:, columns]).reshape(band.shape)
            for place in places:  # One at a time, since the patches overlap.
                target = band[place]
                target += shares[place]
        of_x = _batch_first(padded[_inside(window)])
    return of_x, of_weight, sums(rows)


def _positions(window: Window, along_each: list[range]) -> NDArray[np.int64]:
    """The positions in the flattened image of a grid of points."""
    flat = np.zeros((), np.int64)
    for axis, points in zip(window, along_each, strict=True):
        flat = flat[..., None] * axis.length + np.arange(points.start, points.stop, points.step)
    return flat


def max_pool(x: Floats, window: Window) -> tuple[Floats, NDArray[np.int64]] | None:
    """None if a result is NaN or −∞, since one equals nothing and the other the padding."""
    if math.prod(axis.size for axis in window) > LARGEST_POOL:
        return None
    view = _patches(_padded(x, window, -np.inf), window)
    patches = np.moveaxis(view, 0, len(window)).reshape(
        -1, len(view), *view.shape[-len(window) - 1 :]
    )
    largest = np.maximum.reduce(patches)
    if not largest.min() > -np.inf:
        return None
    # The first winner's place is the number of losers before it.
    losing, winner = np.ones(largest.shape, bool), np.zeros(largest.shape, np.uint8)
    for values in patches[:-1]:
        losing &= values != largest
        winner += losing.view(np.uint8)
    indices = _positions(window, [range(0, a.reach, a.dilation) for a in window]).take(winner)
    starts = [range(-a.before, a.stops * a.stride - a.before, a.stride) for a in window]
    indices += _positions(window, starts).repeat(len(x)).reshape(largest.shape[1:])
    return _batch_first(largest), _batch_first(indices)


def max_pool_backward(g: Floats, indices: NDArray[np.int64], window: Window) -> Floats:
    (batch, channels), lengths = g.shape[:2], [axis.length for axis in window]
    gradient = np.zeros((channels, *lengths, batch), g.dtype)
    positions = _batch_last(indices).reshape(channels, -1) * batch
    positions += np.tile(np.arange(batch), positions.shape[1] // batch)
    positions += np.arange(0, gradient.size, gradient[0].size)[:, None]
    flat, values = gradient.reshape(-1), _batch_last(g).ravel()
    if any(axis.reach > axis.stride for axis in window):
        np.add.at(flat, positions.ravel(), values)
    else:
        flat[positions.ravel()] = values
    return _batch_first(gradient)

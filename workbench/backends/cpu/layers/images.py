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
from workbench.backends.fused import Sweeps

BAND = 2**16  # As many elements of patches as stay in the cache until they are multiplied.
LARGEST_POOL = 64  # Each place in a patch costs a few calls.


def _batch_last(x: NDArray[Any]) -> NDArray[Any]:
    return x.transpose(*range(1, x.ndim), 0)


def _batch_first(x: NDArray[Any]) -> NDArray[Any]:
    return x.transpose(-1, *range(x.ndim - 1))


def _inside(sweeps: Sweeps) -> tuple[Any, ...]:
    return ..., *[slice(s.before, s.before + s.length) for s in sweeps], slice(None)


def _padded(x: Floats, sweeps: Sweeps, fill: float) -> Floats:
    """(batch, channels, H, W) as (channels, padded H, padded W, batch)."""
    images = _batch_last(x)
    if all(sweep.padded == sweep.length for sweep in sweeps):
        return np.ascontiguousarray(images)
    padded = np.full((len(images), *[sweep.padded for sweep in sweeps], len(x)), fill, x.dtype)
    padded[_inside(sweeps)] = images
    return padded


def _patches(padded: Floats, sweeps: Sweeps) -> Floats:
    """A view, as (channels, kernel H, kernel W, output H, output W, batch)."""
    channel, *spatial, sample = padded.strides
    within = [step * sweep.dilation for step, sweep in zip(spatial, sweeps, strict=True)]
    between = [step * sweep.stride for step, sweep in zip(spatial, sweeps, strict=True)]
    shape = len(padded), *[s.size for s in sweeps], *[s.stops for s in sweeps], padded.shape[-1]
    return np.ndarray(shape, padded.dtype, padded, strides=(channel, *within, *between, sample))


def _places(sweeps: Sweeps) -> list[tuple[Any, ...]]:
    """For each place in a patch, its index into `_patches`."""
    return list(itertools.product([slice(None)], *[range(sweep.size) for sweep in sweeps]))


def _bands(patches: Floats, rank: int) -> Iterator[tuple[Floats, slice]]:
    """The patches of a few rows of output at a time, and which columns of unfold(x) they are."""
    rows, per_row = patches.shape[1 + rank], math.prod(patches.shape[2 + rank :])
    height = math.ceil(rows / min(rows, math.ceil(patches.size / BAND)))
    for top in range(0, rows, height):
        band = patches[(*[slice(None)] * (1 + rank), slice(top, top + height))]
        yield band, slice(top * per_row, (top + height) * per_row)


def convolve(x: Floats, weight: Floats, bias: Floats | None, sweeps: Sweeps) -> Floats:
    filters = weight.reshape(len(weight), -1)
    y = np.empty((len(weight), *[sweep.stops for sweep in sweeps], len(x)), x.dtype)
    rows = y.reshape(len(y), -1)
    for band, columns in _bands(_patches(_padded(x, sweeps, 0), sweeps), len(sweeps)):
        np.matmul(filters, band.reshape(filters.shape[1], -1), out=rows[:, columns])
    if bias is not None:
        rows += bias[:, None]
    return _batch_first(y)


def convolve_backward(
    g: Floats, x: Floats | None, weight: Floats | None, sweeps: Sweeps
) -> tuple[Floats | None, Floats | None, Floats]:
    rows = np.ascontiguousarray(_batch_last(g)).reshape(g.shape[1], -1)
    of_x = of_weight = None
    if x is not None:
        shape = len(rows), x.shape[1], *[sweep.size for sweep in sweeps]
        total = np.zeros((math.prod(shape[1:]), len(rows)))  # BLAS is quicker at the transpose.
        for band, columns in _bands(_patches(_padded(x, sweeps, 0), sweeps), len(sweeps)):
            total += band.reshape(len(total), -1) @ rows[:, columns].T
        of_weight = total.T.astype(g.dtype, order="C").reshape(shape)
    if weight is not None:
        filters, places = weight.reshape(len(weight), -1).T, _places(sweeps)
        padded = np.zeros((weight.shape[1], *[sweep.padded for sweep in sweeps], len(g)), g.dtype)
        for band, columns in _bands(_patches(padded, sweeps), len(sweeps)):
            shares = (filters @ rows[:, columns]).reshape(band.shape)
            for place in places:  # One at a time, since the patches overlap.
                target = band[place]
                target += shares[place]
        of_x = _batch_first(padded[_inside(sweeps)])
    return of_x, of_weight, sums(rows)


def _positions(sweeps: Sweeps, along_each: list[range]) -> NDArray[np.int64]:
    """The positions in the flattened image of a grid of points."""
    flat = np.zeros((), np.int64)
    for sweep, points in zip(sweeps, along_each, strict=True):
        flat = flat[..., None] * sweep.length + np.arange(points.start, points.stop, points.step)
    return flat


def max_pool(x: Floats, sweeps: Sweeps) -> tuple[Floats, NDArray[np.int64]] | None:
    """None if a result is NaN or −∞, since one equals nothing and the other the padding."""
    if math.prod(sweep.size for sweep in sweeps) > LARGEST_POOL:
        return None
    view = _patches(_padded(x, sweeps, -np.inf), sweeps)
    patches = np.moveaxis(view, 0, len(sweeps)).reshape(
        -1, len(view), *view.shape[-len(sweeps) - 1 :]
    )
    largest = np.maximum.reduce(patches)
    if not largest.min() > -np.inf:
        return None
    # The first winner's place is the number of losers before it.
    losing, winner = np.ones(largest.shape, bool), np.zeros(largest.shape, np.uint8)
    for values in patches[:-1]:
        losing &= values != largest
        winner += losing.view(np.uint8)
    indices = _positions(sweeps, [range(0, s.reach, s.dilation) for s in sweeps]).take(winner)
    starts = [range(-s.before, s.stops * s.stride - s.before, s.stride) for s in sweeps]
    indices += _positions(sweeps, starts).repeat(len(x)).reshape(largest.shape[1:])
    return _batch_first(largest), _batch_first(indices)


def max_pool_backward(g: Floats, indices: NDArray[np.int64], sweeps: Sweeps) -> Floats:
    (batch, channels), lengths = g.shape[:2], [sweep.length for sweep in sweeps]
    gradient = np.zeros((channels, *lengths, batch), g.dtype)
    positions = _batch_last(indices).reshape(channels, -1) * batch
    positions += np.tile(np.arange(batch), positions.shape[1] // batch)
    positions += np.arange(0, gradient.size, gradient[0].size)[:, None]
    flat, values = gradient.reshape(-1), _batch_last(g).ravel()
    if any(sweep.reach > sweep.stride for sweep in sweeps):
        np.add.at(flat, positions.ravel(), values)
    else:
        flat[positions.ravel()] = values
    return _batch_first(gradient)

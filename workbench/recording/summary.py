"""Statistics of a recorded tensor, taken block by block so that its size does not matter."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench.backends.protocol import Shape, Spans
from workbench.recording.values import Value

BLOCK_SIZE = 2**20


@dataclass
class Summary:
    """min, max, mean and std (correction 1) cover the finite elements, and are None without any."""

    min: float | None = None
    max: float | None = None
    mean: float | None = None
    std: float | None = None
    zeros: int = 0
    nans: int = 0
    infs: int = 0
    first_non_finite: tuple[int, ...] | None = None


class _Moments(NamedTuple):
    size: int
    min: float
    max: float
    mean: float
    deviation: float  # The root of the mean square about `mean`.


def summarise(value: Value) -> Summary:
    summary = Summary()
    parts = []
    for spans in _blocks(value.shape):
        block = value.read(spans).astype(np.float64)
        finite = np.isfinite(block)
        summary.zeros += int((block == 0).sum())
        summary.nans += int(np.isnan(block).sum())
        summary.infs += int(np.isinf(block).sum())
        if summary.first_non_finite is None and not finite.all():
            within = np.unravel_index(finite.argmin(), block.shape)
            summary.first_non_finite = tuple(s[i] for s, i in zip(spans, within, strict=True))
        if finite.any():
            parts.append(_moments(block[finite]))
    if parts:
        _pool(parts, summary)
    return summary


def _blocks(shape: Shape) -> Iterator[Spans]:
    """Cover a shape in row-major order, with at most BLOCK_SIZE elements at a time."""
    if 0 in shape:
        return iter(())
    pieces = []
    for dim, length in enumerate(shape):
        step = max(BLOCK_SIZE // math.prod(shape[dim + 1 :]), 1)
        pieces.append([range(at, min(at + step, length)) for at in range(0, length, step)])
    return itertools.product(*pieces)


def _moments(values: NDArray[Any]) -> _Moments:
    low, high = float(values.min()), float(values.max())
    peak = max(-low, high) or 1.0
    scaled = values / peak  # An exploding gradient is just where a square would overflow.
    return _Moments(values.size, low, high, scaled.mean() * peak, scaled.std() * peak)


def _pool(parts: list[_Moments], summary: Summary) -> None:
    """The total variance is that within the blocks plus that between their means."""
    sizes, lows, highs, means, deviations = np.array(parts).T
    summary.min, summary.max = float(lows.min()), float(highs.max())
    peak = max(-summary.min, summary.max) or 1.0
    mean = float(np.average(means / peak, weights=sizes))
    summary.mean = mean * peak
    if (count := sizes.sum()) > 1:
        squares = sizes @ ((deviations / peak) ** 2 + (means / peak - mean) ** 2)
        std = math.sqrt(squares / (count - 1)) * peak
        summary.std = std if math.isfinite(std) else None

"""Mean, variance and standard deviation in plain NumPy, right for the stored inputs.

Everything is done in float64, which is wide enough for any float16 or float32 input. float64 input
has no wider type, so each slice is first scaled by a power of two, which is exact.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench.backends.array_module import DOUBLE, accurate_sum
from workbench.backends.geometry import count_along
from workbench.backends.protocol import Dims

Floats = NDArray[np.floating[Any]]
MOST_SHIFT = 1000  # Short of float64's largest exponent, so that the scale itself is finite.


class SliceSummary(NamedTuple):
    """Each slice of x · scale, in float64, with the reduced dims kept.

    The mean is held in two parts, centre + residual. Rounded to one number it would be off by up to
    half a unit in its last place, and with a large offset that is as large as the deviations.
    """

    centre: Floats
    residual: Floats
    squares: Floats  # Σ(x − m)²
    scale: Floats | None = None


def summarise(x: Floats, dims: Dims) -> SliceSummary:
    count = count_along(x.shape, dims)
    scale = _scale(x, dims) if x.dtype == DOUBLE else None
    scaled = x.astype(DOUBLE) if scale is None else x * scale

    def total(terms: Floats) -> Any:
        if scale is None:  # float64 has digits to spare, in whatever order it adds.
            return np.add.reduce(terms, dims, keepdims=True)
        return accurate_sum(np, terms, dims)

    centre = total(scaled) / count
    deviation = scaled - centre
    residual = total(deviation) / count
    deviation -= residual
    deviation *= deviation
    return SliceSummary(centre, residual, total(deviation), scale)


def _scale(x: Floats, dims: Dims) -> Floats:
    """The power of two that brings a slice's largest magnitude near 1, where squares are safe."""
    _, exponent = np.frexp(np.maximum.reduce(np.abs(x), dims, keepdims=True))
    exponent = np.minimum(np.maximum(exponent, -MOST_SHIFT), MOST_SHIFT)  # clip is slow.
    scale: Floats = np.ldexp(1.0, -exponent)
    return scale


def mean_of(summary: SliceSummary, count: int) -> Floats:
    if summary.scale is None:  # The centre already has all the digits that the result can hold.
        return summary.centre
    # x − centre is exact only for values near the centre. Where they are far apart, the residual
    # is mostly the rounding of that subtraction; beside an Inf it is NaN.
    clustered = summary.squares / count < summary.centre**2
    return np.where(clustered, summary.centre + summary.residual, summary.centre) / summary.scale


def spread_of(summary: SliceSummary, divisor: float, root: bool) -> Floats:
    variance = summary.squares / divisor
    if summary.scale is None:
        return np.sqrt(variance) if root else variance
    return np.sqrt(variance) / summary.scale if root else variance / summary.scale / summary.scale


def slope_of(upstream: Floats, summary: SliceSummary, divisor: float, root: bool) -> Floats:
    """The gradient is a straight line in the deviation. This is its slope, for each slice."""
    if not root:
        return upstream.astype(DOUBLE) * (2 / divisor)
    # (N − c) · std is √((N − c) · Σ(x − m)²).
    return np.where(summary.squares, upstream / np.sqrt(summary.squares * divisor), 0.0)


def gradient(x: Floats, summary: SliceSummary, slope: Floats, root: bool) -> Floats:
    centre, residual, _, scale = summary
    result = ((x if scale is None else x * scale) - centre - residual) * slope
    return result if scale is None or root else result / scale  # In (x − m) / std it cancels.

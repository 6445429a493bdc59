"""The cpu backend."""

import math
import platform
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from workbench.backends.array_module import DOUBLE, ArrayModuleBackend, accurate_sum, quietly
from workbench.backends.cpu import statistics
from workbench.backends.geometry import count_along
from workbench.backends.protocol import Array, Dims, Moments, Shape, Storage


class CpuBackend(ArrayModuleBackend):
    name = "cpu"
    hardware = f"{platform.machine()} processor, NumPy {np.__version__}"

    def __init__(self) -> None:
        super().__init__(np)

    def from_host(self, values: NDArray[Any]) -> Array:
        return np.array(values, order="C")

    def to_host(self, x: Array) -> NDArray[Any]:
        view: NDArray[Any] = x.view()
        view.flags.writeable = False
        return view

    def storage(self, x: Array) -> Storage:
        while getattr(x, "base", None) is not None:
            x = x.base
        return Storage(id(x), x.nbytes)

    def synchronize(self) -> None:
        """NumPy's work is done by the time that it returns."""

    def _erf(self, x: Array) -> Array:
        try:
            from scipy.special import erf
        except ImportError:  # The engine must run with NumPy alone.
            return np.vectorize(math.erf, otypes=[x.dtype])(x)
        return erf(x)

    @quietly
    def mean(self, x: Array, dims: Dims) -> Array:
        count = count_along(x.shape, dims)
        if x.dtype == DOUBLE:
            return np.asarray(statistics.mean_of(statistics.summarise(x, dims), count))
        return np.asarray(accurate_sum(np, x, dims) / count, x.dtype)

    @quietly
    def mean_backward(self, upstream: Array, shape: Shape, dims: Dims) -> Array:
        share = np.divide(upstream, count_along(shape, dims), dtype=DOUBLE)
        return np.full(shape, share.astype(upstream.dtype))

    @quietly
    def moments(self, x: Array, dims: Dims, divisor: float, root: bool) -> Moments:
        summary = statistics.summarise(x, dims)
        spread = statistics.spread_of(summary, divisor, root)
        mean = statistics.mean_of(summary, count_along(x.shape, dims))
        return Moments(np.asarray(spread, x.dtype), np.asarray(mean, x.dtype), summary)

    @quietly
    def moments_backward(
        self, upstream: Array, x: Array, cache: object, dims: Dims, divisor: float, root: bool
    ) -> Array:
        summary = cast(statistics.Summary, cache)
        slope = statistics.slope_of(upstream, summary, divisor, root)
        return np.asarray(statistics.gradient(x, summary, slope, root), x.dtype)

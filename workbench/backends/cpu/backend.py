"""The cpu backend."""

import platform
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from workbench.backends.array_module import DOUBLE, ArrayModuleBackend, accurate_sum, quietly
from workbench.backends.cpu import blas, indexing, pointwise, statistics
from workbench.backends.cpu.layers.backend import CpuLayers, compiled_twins
from workbench.backends.cpu.memory import aligned_empty, owner_of
from workbench.backends.geometry import count_along
from workbench.backends.protocol import Array, Dims, Moments, Number, Shape, Storage

# Below this NumPy needs a millisecond or two, so a small notebook never waits for numba to load.
LARGE = 2**18


class CpuBackend(CpuLayers, ArrayModuleBackend):
    name = "cpu"
    bare_dtypes = frozenset(map(np.dtype, ("float32", "float64")))
    hardware = f"{platform.machine()} processor, NumPy {np.__version__}"

    def __init__(self, large: int = LARGE) -> None:
        super().__init__(np)
        self._large = large
        self.functions["maximum"] = pointwise.maximum
        # glibc hands freed memory back to the system, to fault it in again at the next step, until
        # it has seen a block of nearly 32 MiB freed. Never touched, this one costs nothing.
        np.empty(31 * 2**20, np.uint8)

    def from_host(self, values: NDArray[Any]) -> Array:
        if values.size < LARGE:
            return np.array(values, order="C")
        copy = aligned_empty(values.shape, values.dtype)
        copy[...] = values
        return copy

    def to_host(self, x: Array) -> NDArray[Any]:
        view: NDArray[Any] = x.view()
        view.flags.writeable = False
        return view

    def storage(self, x: Array) -> Storage:
        owner = owner_of(x)
        return Storage(id(owner), owner.nbytes)

    def synchronize(self) -> None:
        """NumPy's work is done by the time that it returns."""

    def _erf(self, x: Array) -> Array:
        return pointwise.erf(x)

    @quietly
    def where(self, condition: Array, a: Array | Number, b: Array | Number) -> Array:
        if condition.size <= pointwise.FEW:
            return super().where(condition, a, b)
        return pointwise.blend(condition, a, b)

    def matmul(self, a: Array, b: Array) -> Array:
        product = super().matmul(a, b)
        blas.note_product()
        return product

    def gather(self, x: Array, dim: int, index: Array) -> Array:
        is_quick = index.size and x.flags.c_contiguous
        return indexing.gather(x, dim, index) if is_quick else super().gather(x, dim, index)

    @quietly
    def scatter(self, x: Array, dim: int, index: Array, length: int) -> Array:
        if x.size and x.dtype.kind == "f":
            return indexing.scatter(x, dim, index, length)
        return super().scatter(x, dim, index, length)

    def _compiled(self, x: Array) -> Any:
        """`large_statistics`, if `x` is large and numba loads."""
        return compiled_twins().get(statistics) if x.size >= self._large else None

    @quietly
    def mean(self, x: Array, dims: Dims) -> Array:
        count = count_along(x.shape, dims)
        if x.dtype == DOUBLE:
            return self.moments(x, dims, 1, False).mean
        mean = large.mean(x, dims) if (large := self._compiled(x)) else None
        return np.asarray(accurate_sum(np, x, dims) / count if mean is None else mean, x.dtype)

    @quietly
    def mean_backward(self, upstream: Array, shape: Shape, dims: Dims) -> Array:
        share = np.divide(upstream, count_along(shape, dims), dtype=DOUBLE)
        return self.broadcast(np.asarray(share, upstream.dtype), shape)

    @quietly
    def moments(self, x: Array, dims: Dims, divisor: float, root: bool) -> Moments:
        if (large := self._compiled(x)) and (found := large.moments(x, dims, divisor, root)):
            return cast(Moments, found)
        summary = statistics.summarise(x, dims)
        spread = statistics.spread_of(summary, divisor, root)
        mean = statistics.mean_of(summary, count_along(x.shape, dims))
        return Moments(np.asarray(spread, x.dtype), np.asarray(mean, x.dtype), summary)

    @quietly
    def moments_backward(
        self, upstream: Array, x: Array, cache: object, dims: Dims, divisor: float, root: bool
    ) -> Array:
        if not isinstance(cache, statistics.SliceSummary):
            gradient = self._compiled(x).gradient(upstream, x, cache, dims, divisor, root)
            return np.asarray(gradient, x.dtype)
        slope = statistics.slope_of(upstream, cache, divisor, root)
        return np.asarray(statistics.gradient(x, cache, slope, root), x.dtype)

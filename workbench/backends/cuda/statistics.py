"""Sums and statistics: bringing arrays to the form that the kernels take, and back."""

from functools import cached_property

import numpy as np

from workbench.backends.array_module import DOUBLE, HALF, SINGLE, ArrayModuleBackend
from workbench.backends.cuda.program import SUMMARY_WIDTH, Program
from workbench.backends.cuda.tiling import tile_parts, tile_values
from workbench.backends.geometry import Folding, count_along, fold, inverse_order, keepdim_shape
from workbench.backends.protocol import Array, Dims, HostDType, Moments, Reduction, Shape


class CudaStatistics(ArrayModuleBackend):
    """The primitives that have kernels of our own, for float arrays that are not empty."""

    @cached_property
    def _programs(self) -> dict[HostDType, Program]:
        return {dtype: Program(self.xp, dtype) for dtype in (HALF, SINGLE, DOUBLE)}

    def reduce(self, function: Reduction, x: Array, dims: Dims) -> Array:
        # CuPy gives a slice to one block, whose threads keep running totals: slow, and they drift.
        if function == "sum" and x.dtype.kind == "f" and x.size and dims:
            return self._sum(x, dims)
        return super().reduce(function, x, dims)

    def mean(self, x: Array, dims: Dims) -> Array:
        if x.dtype == DOUBLE:  # Its sum may overflow, and only the kernel for moments scales.
            return self.moments(x, dims, 1, False).mean
        return self._sum(x, dims, divisor=count_along(x.shape, dims))

    def _sum(self, x: Array, dims: Dims, divisor: float = 1) -> Array:
        result = self.xp.empty(keepdim_shape(x.shape, dims), x.dtype)
        self._reduce("sum", x, dims, (), DOUBLE, result, np.float64(divisor))
        return result

    def mean_backward(self, upstream: Array, shape: Shape, dims: Dims) -> Array:
        folding = fold(shape, dims)
        ordered = tuple(shape[dim] for dim in folding.order) if folding.order else shape
        gradient = self.xp.empty(ordered, upstream.dtype)
        program = self._programs[upstream.dtype]
        program.launch("mean_backward", _dense(upstream), tile_values(folding), gradient)
        return _restore_order(gradient, folding)

    def moments(self, x: Array, dims: Dims, divisor: float, root: bool) -> Moments:
        shape, real = keepdim_shape(x.shape, dims), _real(x.dtype)
        spread, mean = self.xp.empty(shape, x.dtype), self.xp.empty(shape, x.dtype)
        arguments = spread, mean, real.type(divisor), np.bool_(root)
        summaries = self._reduce("moments", x, dims, (SUMMARY_WIDTH,), real, *arguments)
        return Moments(spread, mean, summaries)

    def moments_backward(
        self, upstream: Array, x: Array, cache: object, dims: Dims, divisor: float, root: bool
    ) -> Array:
        folding = fold(x.shape, dims)
        values = x.transpose(folding.order) if folding.order else x
        if values.flags.c_contiguous:
            gradient = self.xp.empty(values.shape, x.dtype)
        else:
            # The kernel overwrites this copy, so the gradient is still the only large allocation.
            values = gradient = values.copy()
        arguments = cache, values, gradient, _real(x.dtype).type(divisor), np.bool_(root)
        program = self._programs[x.dtype]
        program.launch("moments_backward", _dense(upstream), tile_values(folding), *arguments)
        return _restore_order(gradient, folding)

    def _reduce(
        self, name: str, x: Array, dims: Dims, shape: Shape, dtype: HostDType, *arguments: Array
    ) -> Array:
        """Reduce each part of each slice to a partial result of `shape` and `dtype`; merge those.

        Blocks cannot wait for each other, so each round of merging is a launch of its own.
        """
        program, folding = self._programs[x.dtype], fold(x.shape, dims)
        kernel, tiling = f"{name}_values", tile_values(folding)
        source = _dense(x.transpose(folding.order) if folding.order else x)
        while True:
            partials = self.xp.empty((tiling.parts, tiling.slices, *shape), dtype)
            program.launch(kernel, source, tiling, partials, *arguments)
            if tiling.parts == 1:
                return partials
            kernel, tiling, source = f"{name}_parts", tile_parts(tiling), partials


def _real(dtype: HostDType) -> HostDType:
    """The kernels' Real."""
    return DOUBLE if dtype == DOUBLE else SINGLE


def _dense(x: Array) -> Array:
    return x if x.flags.c_contiguous else x.copy()


def _restore_order(gradient: Array, folding: Folding) -> Array:
    return gradient.transpose(inverse_order(folding.order)) if folding.order else gradient

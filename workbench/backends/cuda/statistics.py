"""Sums and statistics: bringing arrays to the form that the kernels take, and back."""

from types import ModuleType

import numpy as np

from workbench.backends.array_module import DOUBLE, HALF, SINGLE
from workbench.backends.cuda.program import SUMMARY_WIDTH, Program
from workbench.backends.cuda.tiling import tile_parts, tile_values
from workbench.backends.geometry import Folding, fold, inverse_order, keepdim_shape
from workbench.backends.protocol import Array, Dims, HostDType, Moments, Shape


class Statistics:
    """The fused kernels, for float arrays that are not empty."""

    def __init__(self, cupy: ModuleType) -> None:
        self._cupy = cupy
        self._programs = {dtype: Program(cupy, dtype) for dtype in (HALF, SINGLE, DOUBLE)}

    def sum(self, x: Array, dims: Dims, divisor: float = 1) -> Array:
        result = self._cupy.empty(keepdim_shape(x.shape, dims), x.dtype)
        self._reduce("sum", x, dims, (), DOUBLE, result, np.float64(divisor))
        return result

    def mean_backward(self, upstream: Array, shape: Shape, dims: Dims) -> Array:
        folding = fold(shape, dims)
        ordered = tuple(shape[dim] for dim in folding.order) if folding.order else shape
        gradient = self._cupy.empty(ordered, upstream.dtype)
        program = self._programs[upstream.dtype]
        program.launch("mean_backward", _dense(upstream), tile_values(folding), gradient)
        return _restore_order(gradient, folding)

    def moments(self, x: Array, dims: Dims, divisor: float, root: bool) -> Moments:
        shape, real = keepdim_shape(x.shape, dims), _real(x.dtype)
        spread, mean = self._cupy.empty(shape, x.dtype), self._cupy.empty(shape, x.dtype)
        arguments = spread, mean, real.type(divisor), np.bool_(root)
        summaries = self._reduce("moments", x, dims, (SUMMARY_WIDTH,), real, *arguments)
        return Moments(spread, mean, summaries)

    def moments_backward(
        self, upstream: Array, x: Array, summaries: Array, dims: Dims, divisor: float, root: bool
    ) -> Array:
        folding = fold(x.shape, dims)
        values = x.transpose(folding.order) if folding.order else x
        if values.flags.c_contiguous:
            gradient = self._cupy.empty(values.shape, x.dtype)
        else:
            # The kernel overwrites this copy, so the gradient is still the only large allocation.
            values = gradient = values.copy()
        arguments = summaries, values, gradient, _real(x.dtype).type(divisor), np.bool_(root)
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
            partials = self._cupy.empty((tiling.parts, tiling.slices, *shape), dtype)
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

"""The protocol's fused layers on cpu: choosing the kernels, and laying the arrays out for them."""

import functools
import importlib
from typing import Any, cast

import numpy as np

from workbench.backends.array_module import HALF, SINGLE, quietly
from workbench.backends.cpu.layers import adam, normalisation, softmax
from workbench.backends.cpu.layers.slices import Around
from workbench.backends.geometry import count_along
from workbench.backends.protocol import AdamRates, Array, Backend, Dims, Norm, Normalised


@functools.cache
def _compiled_twin(module: Any) -> Any:
    package, _, name = module.__name__.rpartition(".")
    try:
        return importlib.import_module(f"{package}.large_{name}")
    except ImportError:
        return module


def _widened(x: Array) -> Array:
    return x.astype(SINGLE) if x.dtype == HALF else x


def _vector(x: Array | None) -> Array | None:
    return None if x is None else _widened(x).ravel()


def _matrix(x: Array, dims: Dims) -> Array:
    return np.ascontiguousarray(_widened(x)).reshape(-1, count_along(x.shape, dims))


class FusedLayers(Backend):
    _large: int  # The least size for which a compiled kernel is worth loading.

    def _kernels(self, module: Any, x: Array) -> Any:
        is_large = x.size >= self._large and x.dtype.itemsize <= 4
        return _compiled_twin(module) if is_large else module

    @quietly
    def normalise(
        self, norm: Norm, x: Array, weight: Array | None, bias: Array | None, dims: Dims, eps: float
    ) -> Normalised | None:
        kernels, settings = self._kernels(normalisation, x), (_vector(weight), _vector(bias), eps)
        if norm == "batch":
            around = Around(x, 1)
            found = kernels.channels(around.fold(_widened(x)), *settings)
        else:
            found = kernels.rows(_matrix(x, dims), *settings, norm == "layer")
        if found is None:
            return None
        y, scores = found
        y = around.unfold(y) if norm == "batch" else y.reshape(x.shape)
        mean = scores.centre if scores.residual is None else scores.centre + scores.residual
        return Normalised(y.astype(x.dtype, copy=False), mean, scores.variance, scores)

    @quietly
    def normalise_backward(
        self, norm: Norm, upstream: Array, x: Array, weight: Array | None, dims: Dims, cache: object
    ) -> tuple[Array, Array, Array]:
        kernels, scores = self._kernels(normalisation, x), cast(normalisation.Scores, cache)
        if norm == "batch":
            around = Around(x, 1)
            folded = around.fold(_widened(upstream)), around.fold(_widened(x))
            of_x, of_weight, of_bias = kernels.channels_backward(*folded, _vector(weight), scores)
            return around.unfold(of_x), of_weight, of_bias
        of_x, of_weight, of_bias = kernels.rows_backward(
            _matrix(upstream, dims), _matrix(x, dims), _vector(weight), scores, norm == "layer"
        )
        last = x.shape[dims[0] :]
        return of_x.reshape(x.shape), of_weight.reshape(last), of_bias.reshape(last)

    @quietly
    def softmax(self, x: Array, dim: int, log: bool) -> Array:
        around = Around(x, dim)
        y = self._kernels(softmax, x).forward(around.fold(_widened(x)), log)
        return around.unfold(y).astype(x.dtype, copy=False)

    @quietly
    def softmax_backward(self, upstream: Array, y: Array, dim: int, log: bool) -> Array:
        around = Around(y, dim)
        folded = around.fold(_widened(upstream)), around.fold(_widened(y))
        return around.unfold(self._kernels(softmax, y).backward(*folded, log))

    @quietly
    def adam(
        self, p: Array, g: Array, m: Array, v: Array, rates: AdamRates
    ) -> tuple[Array, Array, Array] | None:
        if p.dtype == HALF or not p.ndim:
            return None
        return self._kernels(adam, p).update(p, g, m, v, rates)  # type: ignore[no-any-return]

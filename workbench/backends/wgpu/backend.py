"""The wgpu backend."""

from collections.abc import Sequence
from typing import Any, Literal, cast

import numpy as np
from numpy.typing import NDArray

from workbench.backends.cpu.backend import CpuBackend
from workbench.backends.geometry import count_along
from workbench.backends.protocol import (
    Array,
    Backend,
    Binary,
    Comparison,
    Decomposition,
    Dims,
    HostDType,
    Moments,
    Number,
    Reduction,
    Shape,
    Spans,
    Storage,
    Unary,
)
from workbench.backends.wgpu import adapter, lines, matmul, pointwise, reductions, transfer
from workbench.backends.wgpu.array import (
    BOOL,
    INT32,
    INT64,
    SINGLE,
    DeviceArray,
    contiguous_strides,
    reshaped_strides,
)
from workbench.backends.wgpu.device import Device


class WgpuBackend(Backend):
    """`api` is a value of WGPU_BACKEND_TYPE. `portable` keeps to what every adapter offers."""

    name = "wgpu"
    decomposes_on_host = True

    def __init__(self, api: str | None = None, portable: bool = False) -> None:
        chosen = adapter.find_adapter(api)
        self.hardware = adapter.describe(chosen)
        self.is_software = adapter.is_software(chosen)
        self.device = Device(adapter.open_device(chosen, portable))
        features = set(self.device.raw.features)
        optional = [name for name, needed in adapter.FEATURES.items() if needed <= features]
        self.dtypes = frozenset([BOOL, INT32, INT64, SINGLE, *map(np.dtype, optional)])

    def _supported(self, dtype: HostDType) -> HostDType:
        if dtype not in self.dtypes:
            offered = ", ".join(sorted(own.name for own in self.dtypes))
            raise TypeError(
                f"wgpu on {self.hardware} has no {dtype}. Use one of {offered}, or device='cpu'"
            )
        return dtype

    def from_host(self, values: NDArray[Any]) -> Array:
        return transfer.upload(self.device, values, self._supported(values.dtype.newbyteorder("=")))

    def to_host(self, x: Array) -> NDArray[Any]:
        return transfer.download(self.device, x)

    def full(self, shape: Shape, value: Number, dtype: HostDType) -> Array:
        return pointwise.full(self.device, shape, value, self._supported(dtype))

    def cast(self, x: Array, dtype: HostDType) -> Array:
        if dtype == BOOL and x.dtype != BOOL:
            return self.compare("ne", x, 0)
        return transfer.convert(self.device, x, self._supported(dtype))

    def storage(self, x: Array) -> Storage:
        return Storage(id(x.allocation), x.allocation.nbytes)

    def synchronize(self) -> None:
        self.device.synchronize()

    def unary(self, function: Unary, x: Array) -> Array:
        return pointwise.unary(self.device, function, x)

    def binary(self, function: Binary, a: Array | Number, b: Array | Number) -> Array:
        return pointwise.binary(self.device, function, a, b)

    def compare(self, function: Comparison, a: Array | Number, b: Array | Number) -> Array:
        return pointwise.compare(self.device, function, a, b)

    def where(self, condition: Array, a: Array | Number, b: Array | Number) -> Array:
        return pointwise.where(self.device, condition, a, b)

    def reshape(self, x: Array, shape: Shape) -> Array:
        strides = reshaped_strides(x.shape, x.strides, shape)
        if strides is None:
            x, strides = transfer.contiguous(self.device, x), contiguous_strides(shape)
        return x.view(shape, strides)

    def permute(self, x: Array, order: Dims) -> Array:
        return x.permute(order)

    def broadcast(self, x: Array, shape: Shape) -> Array:
        return x.broadcast(shape)

    def slice(self, x: Array, spans: Spans) -> Array:
        return x.slice(spans)

    def unslice(self, part: Array, spans: Spans, whole: Array) -> Array:
        return transfer.unslice(self.device, part, spans, whole)

    def windows(self, x: Array, dim: int, size: int, step: int, dilation: int) -> Array:
        return x.windows(dim, size, step, dilation)

    def overlap_add(self, x: Array, dim: int, length: int, step: int, dilation: int) -> Array:
        return lines.overlap_add(self.device, x, dim, length, step, dilation)

    def concat(self, parts: Sequence[Array], dim: int) -> Array:
        return transfer.concat(self.device, parts, dim)

    def reduce(self, function: Reduction, x: Array, dims: Dims) -> Array:
        return reductions.reduce(self.device, function, x, dims)

    def arg_reduce(self, function: Literal["max", "min"], x: Array, dim: int) -> Array:
        return lines.arg_reduce(self.device, function, x, dim)

    def scan(self, function: Literal["sum", "prod"], x: Array, dim: int) -> Array:
        return lines.scan(self.device, function, x, dim)

    def argsort(self, x: Array, dim: int, descending: bool) -> Array:
        return lines.argsort(self.device, x, dim, descending)

    def gather(self, x: Array, dim: int, index: Array) -> Array:
        return lines.gather(self.device, x, dim, index)

    def scatter(self, x: Array, dim: int, index: Array, length: int) -> Array:
        return lines.scatter(self.device, x, dim, index, length)

    def matmul(self, a: Array, b: Array) -> Array:
        return matmul.matmul(self.device, a, b)

    def decompose(self, function: Decomposition, *matrices: Array) -> tuple[Array, ...]:
        factors = CpuBackend().decompose(function, *map(self.to_host, matrices))
        return tuple(map(self.from_host, factors))

    def mean(self, x: Array, dims: Dims) -> Array:
        return reductions.mean(self.device, x, dims)

    def mean_backward(self, upstream: Array, shape: Shape, dims: Dims) -> Array:
        return self.binary("div", upstream.broadcast(shape), count_along(shape, dims))

    def moments(self, x: Array, dims: Dims, divisor: float, root: bool) -> Moments:
        return reductions.moments(self.device, x, dims, divisor, root)

    def moments_backward(
        self, upstream: Array, x: Array, cache: object, dims: Dims, divisor: float, root: bool
    ) -> Array:
        summaries = cast(DeviceArray, cache)
        return reductions.moments_backward(self.device, upstream, x, summaries, divisor, root)

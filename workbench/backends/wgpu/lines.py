"""The primitives that work along one dim. One thread makes one element of the result."""

from typing import Literal

from workbench.backends.protocol import HostDType
from workbench.backends.wgpu import params, pointwise, transfer
from workbench.backends.wgpu.array import INT64, DeviceArray, accumulator, replaced
from workbench.backends.wgpu.device import Gpu, check_count
from workbench.backends.wgpu.reductions import COMBINERS, FAN_IN
from workbench.backends.wgpu.shaders import Kernel

BLOCK = 16  # How many terms a thread of a scan or of a long scatter adds in a row.
OVERLAP_TERMS = 256  # Added in a row by one dispatch. A heuristic, to bound loop and rounding.


def _run(
    device: Gpu,
    kernel: Kernel,
    dim: int,
    length: int,
    first: DeviceArray,
    second: DeviceArray,
    *settings: int,
) -> DeviceArray:
    """The result has `length` along `dim`, and elsewhere the shape of both arrays."""
    check_count(first.shape[dim])
    result = device.empty(replaced(first.shape, dim, length), kernel.target)
    data = params.lines(result.shape, dim, first, second) + params.words(*settings)
    device.launch(kernel, result.size, data, [result], [first, second])
    return result


def arg_reduce(
    device: Gpu, function: Literal["max", "min"], x: DeviceArray, dim: int
) -> DeviceArray:
    kernel = Kernel("arg_reduce", x.dtype, INT64)
    leaders = x  # The first pass reads no positions, but something must be bound for them.
    while leaders is x or leaders.shape[dim] > 1:
        parts = -(-leaders.shape[dim] // FAN_IN)
        leaders = _run(
            device, kernel, dim, parts, x, leaders, leaders is x, parts, function == "max"
        )
    return leaders


def scan(device: Gpu, function: Literal["sum", "prod"], x: DeviceArray, dim: int) -> DeviceArray:
    """Total each block, scan those totals, and start each block from the total before it."""
    length, combiner = x.shape[dim], COMBINERS[function]
    carries = x
    if length > BLOCK:
        # The kernel reads its carries in the type that it computes in.
        wide = accumulator(x.dtype) if x.dtype.kind == "f" else INT64
        kernel = Kernel("scan", x.dtype, wide, combiner)
        totals = _run(device, kernel, dim, -(-length // BLOCK), x, x, BLOCK, True)
        carries = scan(device, function, totals, dim)
    kernel = Kernel("scan", x.dtype, x.dtype, combiner)
    return _run(device, kernel, dim, length, x, carries, BLOCK, False)


def argsort(device: Gpu, x: DeviceArray, dim: int, descending: bool) -> DeviceArray:
    """A merge sort from the bottom up. Each pass doubles the length of the sorted runs."""
    kernel, length = Kernel("merge", x.dtype, INT64), x.shape[dim]
    order = x  # The first pass reads no order, but something must be bound for it.
    for level in range(max((length - 1).bit_length(), 1)):
        order = _run(device, kernel, dim, length, x, order, 1 << level, descending)
    return order


def gather(device: Gpu, x: DeviceArray, dim: int, index: DeviceArray) -> DeviceArray:
    return _run(device, Kernel("gather", x.dtype, x.dtype), dim, index.shape[dim], x, index)


def scatter(device: Gpu, x: DeviceArray, dim: int, index: DeviceArray, length: int) -> DeviceArray:
    """Each result collects its own terms. With no atomics, every run rounds in the same way."""
    count, dtype = x.shape[dim], x.dtype
    if not x.size:
        return pointwise.full(device, replaced(x.shape, dim, length), 0, dtype)
    if count <= FAN_IN:
        return _run(device, Kernel("scatter", dtype, dtype), dim, length, x, index)

    # Sorting brings equal indices together. An index that is broadcast, as an embedding's is, need
    # only be sorted once.
    distinct = [
        size if stride or axis == dim else 1
        for axis, (size, stride) in enumerate(zip(index.shape, index.strides, strict=True))
    ]
    index = index.view(distinct, index.strides)
    order = argsort(device, index, dim, descending=False)
    index = gather(device, index, dim, order).broadcast(x.shape)
    x = gather(device, x, dim, order.broadcast(x.shape))
    gap = 1
    while gap < count:
        kernel = Kernel("sum_runs", x.dtype, accumulator(dtype))
        x = _run(device, kernel, dim, count, x, index, gap, BLOCK)
        gap *= BLOCK
    return _run(device, Kernel("find_runs", x.dtype, dtype), dim, length, x, index)


def overlap_add(
    device: Gpu, x: DeviceArray, dim: int, length: int, step: int, dilation: int
) -> DeviceArray:
    # Position i·step + k·dilation treats the two axes alike, so loop over the shorter.
    if x.shape[-1] > x.shape[dim]:
        last = len(x.shape) - 1
        x = x.permute((*replaced(tuple(range(last)), dim, last), dim))
        step, dilation = dilation, step
    size, starts = x.shape[-1], x.view(x.shape[:-1], x.strides[:-1])

    def add_terms(first: int, dtype: HostDType) -> DeviceArray:
        settings = first, min(first + OVERLAP_TERMS, size), x.strides[-1], step, dilation
        kernel = Kernel("overlap_add", x.dtype, dtype)
        return _run(device, kernel, dim, length, starts, starts, *settings)

    if size <= OVERLAP_TERMS:
        return add_terms(0, x.dtype)
    total = add_terms(0, accumulator(x.dtype))
    for first in range(OVERLAP_TERMS, size, OVERLAP_TERMS):
        total = pointwise.binary(device, "add", total, add_terms(first, total.dtype))
    return transfer.convert(device, total, x.dtype)

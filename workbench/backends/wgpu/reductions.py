"""Reductions over any dims, and the fused statistics.

A reduction is a tree of passes. In each, a thread combines at most FAN_IN items. That bounds the
rounding error, and keeps every loop far below the 65,535 turns at which older Mesa silently stops.
"""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from workbench.backends.geometry import count_along, keepdim_shape, shape_cache
from workbench.backends.protocol import Dims, Moments, Reduction, Shape
from workbench.backends.wgpu import params, pointwise
from workbench.backends.wgpu.array import (
    Axis,
    DeviceArray,
    Strides,
    accumulator,
    axes_of,
    broadcast_strides,
    contiguous_strides,
    merge_axes,
)
from workbench.backends.wgpu.device import Gpu, check_count
from workbench.backends.wgpu.shaders import Kernel

FAN_IN = 64  # A heuristic: fewer would take more passes, and more would leave fewer threads.
LEAST_FAN_OUT, FAN_OUT = 4, 32  # Heuristics: how many elements of a gradient a thread writes.
WARP = 32  # A GPU serves this many neighbouring threads at once, if their items lie side by side.
COMBINERS = {"sum": "add", "prod": "mul", "max": "maximum", "min": "minimum"}
# The fields of a Summary in summary.wgsl, and of the Partial in moments.wgsl that extends it.
SUMMARY_FIELDS, PARTIAL_FIELDS = 4, 7
_MEAN, _VARIANCE, _DEVIATION = range(3)


class Pass(NamedTuple):
    """It writes `left` partial results for each slice, and is the last if that is 1."""

    slices: int
    left: int
    route: bytes  # With the Split of share.wgsl.


def reduce(device: Gpu, function: Reduction, x: DeviceArray, dims: Dims) -> DeviceArray:
    shape, dtype = keepdim_shape(x.shape, dims), x.dtype
    if not x.size:
        return pointwise.full(device, shape, int(function == "prod"), dtype)
    for slices, left, route in _passes(x.shape, x.strides, dims, fields=1):
        if left == 1:
            result = device.empty(shape, dtype)
        else:
            result = device.empty((slices, left), accumulator(dtype))
        kernel = Kernel("reduce", x.dtype, result.dtype, COMBINERS[function])
        device.launch(kernel, slices * left, params.origin(x.offset) + route, [result], [x])
        x = result
    return x


def mean(device: Gpu, x: DeviceArray, dims: Dims) -> DeviceArray:
    result: DeviceArray = _summarise(device, x, dims, 1.0, _MEAN).mean
    return result


def moments(device: Gpu, x: DeviceArray, dims: Dims, divisor: float, root: bool) -> Moments:
    return _summarise(device, x, dims, divisor, _DEVIATION if root else _VARIANCE)


def moments_backward(
    device: Gpu,
    upstream: DeviceArray,
    x: DeviceArray,
    cache: Any,
    dims: Dims,
    divisor: float,
    root: bool,
) -> DeviceArray:
    threads, route = _plan_backward(x.shape, x.strides, upstream.shape, upstream.strides)
    settings = params.number(divisor, x.dtype) + params.words(root)
    gradient = device.empty(x.shape, x.dtype)
    device.launch(
        Kernel("moments_backward", x.dtype, x.dtype),
        threads,
        params.origin(x.offset, upstream.offset) + route + settings,
        [gradient],
        [x, upstream, cache],
    )
    return gradient


def _summarise(device: Gpu, x: DeviceArray, dims: Dims, divisor: float, goal: int) -> Moments:
    shape, dtype = keepdim_shape(x.shape, dims), x.dtype
    # The mean alone leaves the other outputs unwritten, but something must be bound for them.
    spread_shape = (0,) if goal == _MEAN else shape
    means, spreads = device.empty(shape, dtype), device.empty(spread_shape, dtype)
    merging = "false"
    for slices, left, route in _passes(x.shape, x.strides, dims, PARTIAL_FIELDS):
        layout = (*spread_shape, SUMMARY_FIELDS) if left == 1 else (slices, left, PARTIAL_FIELDS)
        summaries = device.empty(layout, accumulator(dtype))
        settings = params.number(divisor, dtype) + params.words(goal, left == 1)
        device.launch(
            Kernel("moments", x.dtype, dtype, merging),
            slices * left,
            params.origin(x.offset) + route + settings,
            [summaries, means, spreads],
            [x],
        )
        x, merging = summaries, "true"
    return Moments(spreads, means, x)


@shape_cache
def _passes(shape: Shape, strides: Strides, dims: Dims, fields: int) -> tuple[Pass, ...]:
    """Later passes read what the one before wrote: (slices, left) items of `fields` values."""
    check_count(count_along(shape, dims))
    passes = [_plan(shape, strides, dims)]
    while passes[-1].left > 1:
        slices, left, _ = passes[-1]
        passes.append(_plan((slices, left), (left * fields, fields), (1,)))
    return tuple(passes)


def _plan(shape: Shape, strides: Strides, dims: Dims) -> Pass:
    """Shorten the longest reduced axis. Any others are left to later passes."""
    axes = axes_of(shape, strides)
    kept = [axis for dim, axis in enumerate(axes) if dim not in dims]
    reduced = merge_axes(_in_memory_order(axes[dim] for dim in dims)) or [(1, (0,))]
    length, (stride,) = longest = max(reduced, key=lambda axis: axis[0])
    reduced.remove(longest)
    inner = math.prod(size for size, (step,) in kept + reduced if 0 < abs(step) < abs(stride))
    parts, split = _split(length, stride, inner, FAN_IN, FAN_IN)

    sizes = (*[size for size, _ in kept + reduced], parts)
    reading = (*[step for _, (step,) in kept + reduced], stride)
    part_index = (0,) * (len(sizes) - 1) + (1,)
    threads = axes_of(sizes, reading, contiguous_strides(sizes), part_index)
    # Neighbouring threads should read neighbouring memory: those of one row when summing rows,
    # and those of different columns when summing columns.
    route = params.route(_in_memory_order(threads)) + split
    return Pass(math.prod(sizes[: len(kept)]), math.prod(sizes[len(kept) :]), route)


@shape_cache
def _plan_backward(
    shape: Shape, strides: Strides, kept: Shape, upstream_strides: Strides
) -> tuple[int, bytes]:
    """The threads and their route. Each takes several elements along the longest reduced axis."""
    summary_strides = contiguous_strides((*kept, SUMMARY_FIELDS))[:-1]
    per_slice = [
        broadcast_strides(kept, own, len(kept)) for own in (upstream_strides, summary_strides)
    ]
    axes = [*merge_axes(axes_of(shape, strides, *per_slice)), (1, (0, 0, 0))]
    reduced = [dim for dim, (_, steps) in enumerate(axes) if not steps[2]]
    dim = max(reduced, key=lambda dim: axes[dim][0])
    length, steps = axes[dim]
    inner = math.prod(size for size, _ in axes[dim + 1 :])
    parts, split = _split(length, steps[0], inner, LEAST_FAN_OUT, FAN_OUT)
    axes[dim] = parts, steps
    route = params.route(axes) + split + params.words(parts, inner)
    return math.prod(size for size, _ in axes), route


def _split(length: int, stride: int, inner: int, fewest: int, most: int) -> tuple[int, bytes]:
    """The number of parts, and the Split of share.wgsl. `inner` threads stand between two parts.

    An axis gets enough lanes to fill a warp, unless each would have under `fewest` items.
    """
    lanes = min(-(-WARP // inner), -(-length // fewest))
    blocks, rest = divmod(length, lanes * most)
    return blocks * lanes + min(rest, lanes), params.words(length, stride, lanes, most)


def _in_memory_order(axes: Iterable[Axis]) -> list[Axis]:
    return sorted(axes, key=lambda axis: -abs(axis[1][0]))

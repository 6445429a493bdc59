"""Shapes and numbers packed as data, so that one compiled kernel serves them all.

Each function here makes the bytes of a struct in kernels/library.
"""

import math
import struct
from collections.abc import Iterable

from workbench.backends.array_module import DOUBLE
from workbench.backends.geometry import shape_cache
from workbench.backends.protocol import HostDType, Number, Shape
from workbench.backends.wgpu.array import Axis, DeviceArray, Strides, axes_of, merge_axes, replaced

MAX_RANK = 8  # As in the Walk of kernels/library, with 16 bytes for each dim.


def words(*values: int) -> bytes:
    """u32 values. A negative stride wraps, and the kernel's own arithmetic wraps it back."""
    return struct.pack(f"<{len(values)}I", *[value & 0xFFFFFFFF for value in values])


def number(value: Number, dtype: HostDType) -> bytes:
    """Two words that hold `value` in the type that kernels on `dtype` compute in."""
    if dtype.kind != "f":
        return struct.pack("<q", int(value))
    if dtype == DOUBLE:
        return struct.pack("<d", float(value))
    try:
        return struct.pack("<f4x", float(value))
    except OverflowError:
        return struct.pack("<f4x", math.copysign(math.inf, value))


def origin(first: int = 0, second: int = 0, third: int = 0) -> bytes:
    """The head of a Walk: where each operand starts. `route` is the rest."""
    return struct.pack("<3I", first, second, third)


def route(axes: Iterable[Axis]) -> bytes:
    merged = merge_axes(axes)
    if len(merged) > MAX_RANK:
        raise ValueError(
            f"wgpu kernels take at most {MAX_RANK} dims once evenly strided neighbours are merged, "
            f"but this layout has {len(merged)}, of sizes {tuple(size for size, _ in merged)}. "
            "Permute or broadcast fewer dims at a time, or use device='cpu'"
        )
    rows = [words(*(*strides, 0, 0)[:3], size) for size, strides in reversed(merged)]
    return words(len(rows)) + b"".join(rows).ljust(16 * MAX_RANK, b"\0")


@shape_cache
def strided_route(shape: Shape, *operands: Strides) -> bytes:
    """Through `shape` in C order."""
    return route(axes_of(shape, *operands))


def lines(shape: Shape, dim: int, first: DeviceArray, second: DeviceArray) -> bytes:
    """A Walk through `shape`, and the Lines along `dim` of two arrays that fit it elsewhere."""
    across = [replaced(array.strides, dim, 0) for array in (first, second)]
    position = replaced((0,) * len(shape), dim, 1)
    return (
        origin(first.offset, second.offset)
        + strided_route(shape, *across, position)
        + words(first.strides[dim], second.strides[dim], first.shape[dim], second.shape[dim])
    )

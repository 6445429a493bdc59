"""Arrays as strided views of a buffer. Nothing here touches the device."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from workbench.backends.array_module import HALF, SINGLE
from workbench.backends.geometry import shape_cache
from workbench.backends.protocol import Dims, HostDType, Shape, Spans
from workbench.backends.wgpu.memory import Allocation

Strides: TypeAlias = tuple[int, ...]  # In elements. They may be 0 or negative.
Axis: TypeAlias = tuple[int, Strides]  # A size, and each operand's stride along it.

BOOL, INT32, INT64 = np.dtype("bool"), np.dtype("int32"), np.dtype("int64")


def stored_as(dtype: HostDType) -> HostDType:
    """WGSL cannot keep a bool in a buffer."""
    return INT32 if dtype == BOOL else dtype


def accumulator(dtype: HostDType) -> HostDType:
    """The dtype of intermediate results."""
    return SINGLE if dtype == HALF else dtype


@dataclass(slots=True, eq=False, repr=False)
class DeviceArray:
    """Element (i, j, ...) lies at offset + i·strides[0] + j·strides[1] + ..."""

    allocation: Allocation
    dtype: HostDType
    shape: Shape
    strides: Strides
    offset: int = 0

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype})"

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_contiguous(self) -> bool:
        return _is_contiguous(self.shape, self.strides)

    def extent(self) -> range:
        """The part of the buffer that holds the elements."""
        reaches = [(n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True)]
        below = sum(reach for reach in reaches if reach < 0)
        return range(self.offset + below, self.offset + sum(reaches) - below + 1)

    def view(self, shape: Iterable[int], strides: Iterable[int], shift: int = 0) -> "DeviceArray":
        offset = self.offset + shift
        return DeviceArray(self.allocation, self.dtype, tuple(shape), tuple(strides), offset)

    def permute(self, order: Dims) -> "DeviceArray":
        return self.view([self.shape[dim] for dim in order], [self.strides[dim] for dim in order])

    def broadcast(self, shape: Shape) -> "DeviceArray":
        return self.view(shape, broadcast_strides(self.shape, self.strides, len(shape)))

    def slice(self, spans: Spans) -> "DeviceArray":
        pairs = list(zip(spans, self.strides, strict=True))
        shift = sum(span.start * stride for span, stride in pairs if span)
        return self.view(map(len, spans), [span.step * stride for span, stride in pairs], shift)

    def windows(self, dim: int, size: int, step: int, dilation: int) -> "DeviceArray":
        count = (self.shape[dim] - (size - 1) * dilation - 1) // step + 1
        stride = self.strides[dim]
        return self.view(
            (*replaced(self.shape, dim, count), size),
            (*replaced(self.strides, dim, stride * step), stride * dilation),
        )


def replaced(values: tuple[int, ...], dim: int, value: int) -> tuple[int, ...]:
    return (*values[:dim], value, *values[dim + 1 :])


@shape_cache
def contiguous_strides(shape: Shape) -> Strides:
    return tuple(math.prod(shape[dim + 1 :]) for dim in range(len(shape)))


def broadcast_strides(shape: Shape, strides: Strides, rank: int) -> Strides:
    own = [0 if size == 1 else stride for size, stride in zip(shape, strides, strict=True)]
    return (0,) * (rank - len(shape)) + tuple(own)


def merge_axes(axes: Iterable[Axis]) -> list[Axis]:
    """Drop axes of size 1, and join neighbours that every operand crosses in even steps."""
    merged: list[Axis] = []
    for size, strides in axes:
        if size == 1:
            continue
        if merged and merged[-1][1] == tuple(size * stride for stride in strides):
            size *= merged.pop()[0]
        merged.append((size, strides))
    return merged


def axes_of(shape: Shape, *operands: Sequence[int]) -> list[Axis]:
    return list(zip(shape, zip(*operands, strict=True), strict=True))


@shape_cache
def _is_contiguous(shape: Shape, strides: Strides) -> bool:
    return merge_axes(axes_of(shape, strides)) in ([], [(math.prod(shape), (1,))])


@shape_cache
def reshaped_strides(shape: Shape, strides: Strides, new_shape: Shape) -> Strides | None:
    """The strides that show the same elements in `new_shape`, or None if that takes a copy."""
    if 0 in shape:
        return contiguous_strides(new_shape)
    runs = merge_axes(axes_of(shape, strides))
    found: list[int] = []
    left, stride = 1, 1
    for size in reversed(new_shape):
        if left == 1 and size != 1:
            left, (stride,) = runs.pop()
        if left % size:
            return None
        found.append(stride)
        left, stride = left // size, stride * size
    return tuple(reversed(found))

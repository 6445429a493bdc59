"""Indexing by integers, slices, None and the ellipsis, which gives a view."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from workbench.autograd.aliasing import take_view
from workbench.autograd.op import Op
from workbench.backends.protocol import Array, Shape, Spans
from workbench.backends.registry import get_backend
from workbench.ops.arguments import as_int

if TYPE_CHECKING:
    from workbench.tensor import Tensor


class Slice(Op):
    """∂L/∂x = g at the places that were taken, and 0 elsewhere"""

    input_shape: Shape
    spans: Spans
    shape: Shape  # The lengths of the spans, give or take dims of size 1.

    def forward(self, input: Array) -> Array:
        return self.backend.reshape(self.backend.slice(input, self.spans), self.shape)

    def backward_input(self, upstream: Tensor) -> Tensor:
        return self.put_back(upstream._filled(0, self.input_shape), upstream)

    def put_back(self, input: Tensor, changed: Tensor) -> Tensor:
        return CopySlices(self.spans, self.shape)(input, changed)

    def of_layout(self, layout: NDArray[Any]) -> Any:
        return get_backend("cpu").slice(layout, self.spans).reshape(self.shape)


class CopySlices(Op):
    """∂L/∂x = g, and 0 at the places that were overwritten
    ∂L/∂part = g at those places"""

    spans: Spans
    part_shape: Shape

    def forward(self, input: Array, part: Array) -> Array:
        part = self.backend.reshape(part, tuple(map(len, self.spans)))
        return self.backend.unslice(part, self.spans, input)

    def backward_input(self, upstream: Tensor) -> Tensor:
        zeros = upstream._filled(0, self.part_shape)
        return CopySlices(self.spans, self.part_shape)(upstream, zeros)

    def backward_part(self, upstream: Tensor) -> Tensor:
        return Slice(upstream.shape, self.spans, self.part_shape)(upstream)


def sliced(input: Tensor, key: Any) -> Tensor:
    """input[key]"""
    sizes = iter(enumerate(input.shape))
    spans: list[range] = []
    shape: list[int] = []
    for item in _without_ellipsis(key if isinstance(key, tuple) else (key,), input.shape):
        if item is None:
            shape.append(1)
            continue
        dim, size = next(sizes)
        if isinstance(item, slice):
            spans.append(range(size)[item])
            shape.append(len(spans[-1]))
            continue
        position = as_int("index", "an index other than a slice, None or ...", item)
        if not -size <= position < size:
            raise IndexError(
                f"index {position} is out of range for dim {dim} of shape {input.shape}"
            )
        spans.append(range(position % size, position % size + 1))
    return take_view(input, partial(Slice, input.shape, tuple(spans), tuple(shape)))


def _without_ellipsis(key: tuple[Any, ...], shape: Shape) -> tuple[Any, ...]:
    """The key with one entry for each dim, and its Nones."""
    at = [position for position, item in enumerate(key) if item is ...]
    left = len(shape) - sum(item is not None and item is not ... for item in key)
    if left < 0:
        raise IndexError(f"too many indices for shape {shape}: got {len(shape) - left}")
    if len(at) > 1:
        raise IndexError("an index can hold only one ellipsis (...)")
    split = at[0] if at else len(key)
    return (*key[:split], *[slice(None)] * left, *key[split + 1 :])

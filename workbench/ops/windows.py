"""Sliding windows, from which convolution and pooling are built."""

from __future__ import annotations

from functools import partial

from workbench.autograd.aliasing import take_view
from workbench.autograd.op import Op
from workbench.autograd.variable import Tensor
from workbench.backends.protocol import Array
from workbench.ops.arguments import as_ints
from workbench.ops.slicing import existing_dim


class WindowOp(Op):
    kind = "linear"
    dim: int
    length: int
    size: int
    step: int
    dilation: int


class Windows(WindowOp):
    """∂L/∂x = the sum of g over the windows that hold this element"""

    def forward(self, input: Array) -> Array:
        return self.backend.windows(input, self.dim, self.size, self.step, self.dilation)

    def backward_input(self, upstream: Tensor) -> Tensor:
        return OverlapAdd(self.dim, self.length, self.size, self.step, self.dilation)(upstream)

    def put_back(self, input: Tensor, changed: Tensor) -> Tensor:
        raise RuntimeError("unfold: windows share elements, so write to a .clone() of them")


class OverlapAdd(WindowOp):
    """∂L/∂x = g, cut into the same windows"""

    def forward(self, input: Array) -> Array:
        return self.backend.overlap_add(input, self.dim, self.length, self.step, self.dilation)

    def backward_input(self, upstream: Tensor) -> Tensor:
        return Windows(self.dim, self.length, self.size, self.step, self.dilation)(upstream)


def unfold(input: Tensor, dimension: int, size: int, step: int) -> Tensor:
    """A view of the windows of `size` elements that start every `step` along a dim."""
    dim = existing_dim("unfold", dimension, input)
    size, step = as_ints("unfold", "size and step", (size, step))
    if min(size, step) < 1 or size > input.shape[dim]:
        raise RuntimeError(
            f"unfold: a window of size {size} and step {step} does not fit dim {dim} of shape "
            f"{input.shape}; each must be 1 or more, and padding makes room"
        )
    return take_view(input, partial(Windows, dim, input.shape[dim], size, step, 1))

"""Sliding windows, from which convolution and pooling are built."""

from __future__ import annotations

from typing import TYPE_CHECKING

from workbench.autograd.op import Op
from workbench.backends.protocol import Array

if TYPE_CHECKING:
    from workbench.tensor import Tensor


class Windows(Op):
    """∂L/∂x = the sum of g over the windows that hold this element"""

    kind = "linear"
    dim: int
    length: int
    size: int
    step: int
    dilation: int

    def forward(self, input: Array) -> Array:
        return self.backend.windows(input, self.dim, self.size, self.step, self.dilation)

    def backward_input(self, upstream: Tensor) -> Tensor:
        return OverlapAdd(self.dim, self.length, self.size, self.step, self.dilation)(upstream)


class OverlapAdd(Op):
    """∂L/∂x = g, cut into the same windows"""

    kind = "linear"
    dim: int
    length: int
    size: int
    step: int
    dilation: int

    def forward(self, input: Array) -> Array:
        return self.backend.overlap_add(input, self.dim, self.length, self.step, self.dilation)

    def backward_input(self, upstream: Tensor) -> Tensor:
        return Windows(self.dim, self.length, self.size, self.step, self.dilation)(upstream)


def windows(caller: str, input: Tensor, dim: int, size: int, step: int, dilation: int) -> Tensor:
    """`dim` then counts the windows, and a new last dim runs through each one."""
    if min(size, step, dilation) < 1 or (size - 1) * dilation >= input.shape[dim]:
        raise RuntimeError(
            f"{caller}: a window of size {size}, stride {step} and dilation {dilation} does not "
            f"fit dim {dim} of shape {input.shape}; each must be 1 or more; padding makes room"
        )
    return Windows(dim, input.shape[dim], size, step, dilation)(input)

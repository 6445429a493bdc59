"""Softmax and its relatives. Each subtracts the largest element first, so exp cannot overflow."""

from __future__ import annotations

import math
from typing import ClassVar

from workbench.autograd.op import on_tensors
from workbench.autograd.variable import Tensor
from workbench.backends.protocol import Array, Dims
from workbench.basics.dtypes import DTypeLike
from workbench.ops.arguments import (
    DimsLike,
    one_dim,
    reduced_dims,
    require_floats,
    require_tensor,
    tensor_function,
)
from workbench.ops.fused import FusedOp, Saved, unless_fused
from workbench.ops.joining import stack
from workbench.ops.operands import as_floats, pair, widened
from workbench.ops.reduction import Reduction, reduction_settings
from workbench.ops.repeating import broadcast_tensors


def _largest(x: Tensor, dims: Dims) -> Tensor:
    return x.amax(dims, keepdim=True) if x.numel() else x.sum(dims, keepdim=True)


class SoftmaxOp(FusedOp):
    dims: Dims
    log: ClassVar[bool]

    def fused_forward(self, input: Array) -> Array | None:
        if len(self.dims) != 1 or 0 in input.shape:
            return None
        return self.backend.softmax(input, self.dims[0], self.log)

    def fused_backward(self, upstream: Array, saved: Saved) -> list[Array]:
        return [self.backend.softmax_backward(upstream, saved["output"], self.dims[0], self.log)]


class Softmax(SoftmaxOp):
    """∂L/∂x = y · (g − Σ g · y)"""

    log = False

    @unless_fused
    @on_tensors
    def forward(self, input: Tensor) -> Tensor:
        weights = (widened(input) - _largest(input, self.dims)).exp()
        return (weights / weights.sum(self.dims, keepdim=True)).to(input.dtype)

    def backward_input(self, upstream: Tensor, output: Tensor) -> Tensor:
        g, y = widened(upstream), widened(output)
        return y * (g - (g * y).sum(self.dims, keepdim=True))


class LogSoftmax(SoftmaxOp):
    """∂L/∂x = g − exp(y) · Σ g"""

    log = True

    @unless_fused
    @on_tensors
    def forward(self, input: Tensor) -> Tensor:
        shifted = widened(input) - _largest(input, self.dims)
        return (shifted - shifted.exp().sum(self.dims, keepdim=True).log()).to(input.dtype)

    def backward_input(self, upstream: Tensor, output: Tensor) -> Tensor:
        g = widened(upstream)
        return g - widened(output).exp() * g.sum(self.dims, keepdim=True)


def _normalised(
    op: type[SoftmaxOp], caller: str, input: Tensor, dim: int, dtype: DTypeLike | None
) -> Tensor:
    input = input.to(dtype=dtype)
    require_floats(caller, input)
    return op(reduced_dims(caller, one_dim(caller, dim, input.shape), input.shape))(input)


@tensor_function
def softmax(input: Tensor, dim: int, dtype: DTypeLike | None = None) -> Tensor:
    """exp(x) / Σ exp(x) along `dim`."""
    return _normalised(Softmax, "softmax", input, dim, dtype)


@tensor_function
def log_softmax(input: Tensor, dim: int, dtype: DTypeLike | None = None) -> Tensor:
    """x − log Σ exp(x) along `dim`."""
    return _normalised(LogSoftmax, "log_softmax", input, dim, dtype)


class Logsumexp(Reduction):
    """∂L/∂x = g · softmax(x), and 0 in a slice of only −∞"""

    @on_tensors
    def forward(self, input: Tensor) -> Tensor:
        largest = _largest(input, self.dims)
        shift = widened(largest).masked_fill(largest.isinf(), 0)
        result = (widened(input) - shift).exp().sum(self.dims, keepdim=True).log() + shift
        return (result if self.keepdim else result.squeeze(self.dims)).to(input.dtype)

    def backward_input(self, upstream: Tensor, input: Tensor) -> Tensor:
        # Not exp(x − y): with a large offset, the rounding of y would show in every weight.
        weightless = (input == -math.inf).all(self.dims, keepdim=True)
        weights = Softmax(self.dims)(widened(input).masked_fill(weightless, 0))
        return self.with_dims_kept(upstream) * weights.masked_fill(weightless, 0)


@tensor_function
def logsumexp(input: Tensor, dim: DimsLike, keepdim: bool = False) -> Tensor:
    """log Σ exp(x) over `dim`."""
    settings = reduction_settings("logsumexp", input, dim, keepdim)
    return Logsumexp(*settings)(as_floats("logsumexp", input))


@tensor_function
def logaddexp(input: Tensor, other: Tensor) -> Tensor:
    """log(exp(input) + exp(other))"""
    a, b = pair("logaddexp", input, require_tensor("logaddexp", other), floats=True)
    return logsumexp(stack(broadcast_tensors(a, b)), 0)

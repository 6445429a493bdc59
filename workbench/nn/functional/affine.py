"""The fully connected layer."""

import math
from collections.abc import Sequence

from workbench.backends.protocol import Array
from workbench.basics.dtypes import bool_
from workbench.nn.functional.arguments import check_parameter
from workbench.ops.arguments import require_tensor
from workbench.ops.fused import FusedOp, Saved, unless_fused
from workbench.ops.matrices import multiplied, transposed
from workbench.ops.shape import broadcasts_to, reshaped
from workbench.tensors.tensor import Tensor


def _rows(x: Tensor) -> Tensor:
    return x if x.ndim == 2 else reshaped(x, (math.prod(x.shape[:-1]), x.shape[-1]))


class Linear(FusedOp):
    """∂L/∂x = g @ W
    ∂L/∂W = gᵀ @ x
    ∂L/∂b = Σ g

    All dims but the last count as the rows of one matrix.
    """

    @unless_fused
    def forward(self, input: Array, weight: Array, bias: Array | None) -> Array:
        backend, (*batch, features) = self.backend, input.shape
        rows = backend.reshape(input, (math.prod(batch), features))
        product = backend.matmul(rows, backend.permute(weight, (1, 0)))
        output = backend.reshape(product, (*batch, weight.shape[0]))
        return output if bias is None else backend.binary("add", output, bias)

    def backward_input(self, upstream: Tensor, weight: Tensor) -> Tensor:
        return multiplied(upstream, weight)

    def backward_weight(self, upstream: Tensor, input: Tensor) -> Tensor:
        return multiplied(transposed(_rows(upstream)), _rows(input))

    def backward_bias(self, upstream: Tensor) -> Tensor:
        return upstream  # The engine sums over the rows.

    def fused_forward(self, input: Array, weight: Array, bias: Array | None) -> Array | None:
        if 0 in input.shape + weight.shape or (bias is not None and bias.shape != weight.shape[:1]):
            return None
        return self.backend.linear(input, weight, bias)

    def fused_backward(self, upstream: Array, saved: Saved) -> Sequence[Array | None]:
        return self.backend.linear_backward(upstream, saved.get("input"), saved.get("weight"))


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x @ Wᵀ + b, for a weight of shape (out_features, in_features)."""
    require_tensor("linear", input)
    check_parameter("linear", "the weight", require_tensor("linear", weight), input)
    check_parameter("linear", "the bias", bias, input)
    x, w = input.shape, weight.shape
    if not x or len(w) not in (1, 2) or x[-1] != w[-1]:
        raise RuntimeError(
            f"linear: an input of shape {x} cannot be multiplied by a weight of shape "
            f"{w}, which is (out_features, in_features). The input's last dim must "
            "have size in_features; a flatten may be missing"
        )
    if bias is not None and bias.shape != w[:-1] and not broadcasts_to(bias.shape, x[:-1] + w[:-1]):
        raise RuntimeError(
            f"linear: the bias has shape {bias.shape}, but a weight of shape {w} needs {w[:-1]}"
        )
    if input.dtype is bool_:
        raise RuntimeError("linear: expected numbers, got bools; convert them with .float()")
    if len(w) == 1:
        product = input @ weight.t()
        return product if bias is None else product + bias
    return Linear()(input, weight, bias)

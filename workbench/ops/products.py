"""Running sums, and products. No rule divides, so all are right where an element is 0."""

from __future__ import annotations

from workbench.autograd.op import Op
from workbench.autograd.variable import Tensor
from workbench.backends.protocol import Array
from workbench.basics.dtypes import DTypeLike
from workbench.ops.arguments import one_dim, tensor_function
from workbench.ops.joining import pad
from workbench.ops.operands import widened
from workbench.ops.reduction import Reduction, as_accumulated, reduction_settings
from workbench.ops.shape import at_least_1d, reshaped


def _shifted(x: Tensor, dim: int, by: int, fill: float) -> Tensor:
    """result[i] = x[i − by] along `dim`, and `fill` where there is no such element."""
    return pad(x, (0, 0) * (x.ndim - 1 - dim) + (by, -by), value=fill)


def _product_before(x: Tensor, dim: int) -> Tensor:
    return cumprod(_shifted(x, dim, 1, 1), dim)


class Cumsum(Op):
    """∂L/∂xᵢ = gᵢ + gᵢ₊₁ + ⋯"""

    kind = "linear"
    dim: int

    def forward(self, input: Array) -> Array:
        return self.backend.scan("sum", input, self.dim)

    def backward_input(self, upstream: Tensor) -> Tensor:
        return upstream.flip(self.dim).cumsum(self.dim).flip(self.dim)


class Cumprod(Op):
    """∂L/∂xᵢ = (x₀ ⋯ xᵢ₋₁) · sᵢ, where sᵢ = gᵢ + xᵢ₊₁ · sᵢ₊₁"""

    dim: int

    def forward(self, input: Array) -> Array:
        return self.backend.scan("prod", input, self.dim)

    def backward_input(self, upstream: Tensor, input: Tensor) -> Tensor:
        # Each round doubles how far ahead s looks, so log₂ N rounds solve the recurrence.
        dim, x, reach = self.dim, widened(input), 1
        s, factor = widened(upstream), _shifted(x, dim, -1, 0)
        while reach < input.shape[dim]:
            s = s + factor * _shifted(s, dim, -reach, 0)
            factor = factor * _shifted(factor, dim, -reach, 0)
            reach *= 2
        return _product_before(x, dim) * s


def _running(
    op: type[Cumsum | Cumprod], input: Tensor, dim: int, dtype: DTypeLike | None
) -> Tensor:
    caller = op.__name__.lower()
    dim = one_dim(caller, dim, input.shape)
    source = at_least_1d(as_accumulated(caller, input, dtype))
    return reshaped(op(dim)(source), input.shape)


@tensor_function
def cumsum(input: Tensor, dim: int, *, dtype: DTypeLike | None = None) -> Tensor:
    """The running sum along `dim`."""
    return _running(Cumsum, input, dim, dtype)


@tensor_function
def cumprod(input: Tensor, dim: int, *, dtype: DTypeLike | None = None) -> Tensor:
    """The running product along `dim`."""
    return _running(Cumprod, input, dim, dtype)


class Prod(Reduction):
    """∂L/∂xᵢ = g · (the product of all the others)"""

    def forward(self, input: Array) -> Array:
        return self.shaped_as_asked(self.backend.reduce("prod", input, self.dims))

    def backward_input(self, upstream: Tensor, input: Tensor) -> Tensor:
        x, dim = (input, self.dims[0]) if len(self.dims) == 1 else (input.flatten(), 0)
        x = widened(x)
        others = _product_before(x, dim) * _product_before(x.flip(dim), dim).flip(dim)
        return self.with_dims_kept(upstream) * reshaped(others, input.shape)


@tensor_function
def prod(
    input: Tensor, dim: int | None = None, keepdim: bool = False, *, dtype: DTypeLike | None = None
) -> Tensor:
    """The product along one dim, or of everything."""
    only = None if dim is None else one_dim("prod", dim, input.shape)
    settings = reduction_settings("prod", input, only, keepdim)
    return Prod(*settings)(as_accumulated("prod", input, dtype))

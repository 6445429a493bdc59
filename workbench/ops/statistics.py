"""Mean, variance and standard deviation.

m is the mean of a slice, N its number of elements, c the correction and σ its standard deviation.
Each rule is written in tensor ops, so it can be differentiated again. When backward is not being
recorded, the backend's fused kernel gives the same gradient in one pass.
"""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar

from workbench.autograd.graph import Gradients
from workbench.autograd.source import warn
from workbench.autograd.variable import Tensor
from workbench.backends.geometry import count_along, keepdim_shape
from workbench.backends.protocol import Array, Dims
from workbench.basics.dtypes import DTypeLike
from workbench.ops.arguments import DimsLike, as_flag, require_floats, tensor_function
from workbench.ops.fused import FusedOp
from workbench.ops.operands import as_floats, widened
from workbench.ops.reduction import Reduction, reduction_settings


class Statistic(Reduction, FusedOp):
    @property
    def count(self) -> int:
        return count_along(self.input_shape, self.dims)

    def settings(self) -> dict[str, object]:
        return super().settings() | {"N": self.count}

    def kept(self, upstream: Array) -> Array:
        """The upstream gradient as a fused kernel takes it."""
        return self.backend.reshape(upstream, keepdim_shape(self.input_shape, self.dims))

    def undefined(self, input: Array) -> Array:
        """The result for an empty input, where each slice is 0 / 0."""
        shape = keepdim_shape(input.shape, self.dims)
        return self.shaped_as_asked(self.backend.full(shape, math.nan, input.dtype))


class Mean(Statistic):
    """∂L/∂x = g / N"""

    kind = "linear"

    def forward(self, input: Array) -> Array:
        if 0 in input.shape:
            return self.undefined(input)
        return self.shaped_as_asked(self.backend.mean(input, self.dims))

    def backward_input(self, upstream: Tensor) -> Tensor:
        return self.spread_back(upstream / self.count)

    def fused_backward(self, upstream: Array, saved: Mapping[str, Array]) -> list[Array] | None:
        if 0 in self.input_shape:
            return None
        return [self.backend.mean_backward(self.kept(upstream), self.input_shape, self.dims)]


@tensor_function
def mean(
    input: Tensor, dim: DimsLike = None, keepdim: bool = False, *, dtype: DTypeLike | None = None
) -> Tensor:
    """The mean over `dim`, or over everything."""
    if dtype is not None:
        input = input.to(dtype=dtype)
    require_floats("mean", input)
    return Mean(*reduction_settings("mean", input, dim, keepdim))(input)


class Spread(Statistic):
    """What var and std share."""

    correction: float
    root: ClassVar[bool]
    backward_input: ClassVar[Callable[..., Tensor]]

    @property
    def divisor(self) -> float:
        return max(self.count - self.correction, 0)

    def moments(self, input: Array) -> tuple[Array, Array]:
        """The variance or its root, and the mean."""
        if 0 in input.shape:
            return self.undefined(input), self.undefined(input)
        backend, divisor = self.backend, self.divisor
        if divisor > 0:
            spread, mean, self.cache = backend.moments(input, self.dims, divisor, self.root)
        else:
            spread, mean, _ = backend.moments(input, self.dims, 1, True)
            spread = backend.binary("div", spread, 0.0)
        return self.shaped_as_asked(spread), self.shaped_as_asked(mean)

    def forward(self, input: Array) -> Array:
        return self.moments(input)[0]

    def fused_backward(self, upstream: Array, saved: Mapping[str, Array]) -> list[Array] | None:
        if self.cache is None:
            return None
        g, x = self.kept(upstream), saved["input"]
        return [self.backend.moments_backward(g, x, self.cache, self.dims, self.divisor, self.root)]


def deviation(input: Tensor, dims: Dims) -> Tensor:
    """x − m, as a function of x: a saved m would lose the second derivative.

    The first m is rounded, which matters when the offset dwarfs the spread. Taking the mean out
    again removes that error. As a mere shift, the first m needs no gradient of its own.
    """
    shifted = input - input.detach().mean(dims, keepdim=True)
    return shifted - shifted.mean(dims, keepdim=True)


class Var(Spread):
    """∂L/∂x = g · 2(x − m) / (N − c)"""

    root = False

    def backward_input(self, upstream: Tensor, input: Tensor) -> Tensor:
        g = widened(self.with_dims_kept(upstream))
        return g * (deviation(widened(input), self.dims) / (self.divisor / 2))


class Std(Spread):
    """∂L/∂x = g · (x − m) / ((N − c) · σ), and 0 where σ is 0"""

    root = True

    def backward_input(self, upstream: Tensor, input: Tensor, output: Tensor) -> Tensor:
        g, sigma = widened(self.with_dims_kept(upstream)), widened(self.with_dims_kept(output))
        # Dividing by Inf gives the 0 at a kink, and gives it again at every higher order.
        z_score = deviation(widened(input), self.dims) / sigma.masked_fill(sigma == 0, math.inf)
        return g / self.divisor * z_score


class WithMean(Spread):
    """Gives the mean as a second output, at no extra cost."""

    output_names = ("output", "mean")

    def forward(self, input: Array) -> tuple[Array, Array]:
        return self.moments(input)

    def backward(self, upstreams: Gradients, needed: Sequence[bool]) -> Gradients:
        # An unused output adds nothing: not even the NaN of a 0 · Inf.
        of_spread, of_mean = upstreams
        term = None
        if of_spread is not None:
            saved = map(self.unpack, self.places())
            (term,) = self.from_kernel(of_spread) or [self.backward_input(of_spread, *saved)]
        if of_mean is None:
            return [term]
        share = self.spread_back(of_mean / self.count)
        return [share if term is None else term + share]


class VarMean(WithMean, Var):
    """∂L/∂x = g₀ · 2(x − m) / (N − c) + g₁ / N"""


class StdMean(WithMean, Std):
    """∂L/∂x = g₀ · (x − m) / ((N − c) · σ) + g₁ / N, the first term being 0 where σ is 0"""


def _spread(
    op: type[Spread],
    caller: str,
    input: Tensor,
    dim: DimsLike,
    unbiased: bool | None,
    keepdim: bool,
    correction: float | None,
) -> list[Tensor]:
    require_floats(caller, input)
    if isinstance(dim, bool) and unbiased is None:  # PyTorch's older form: x.var(False).
        dim, unbiased = None, dim
    if unbiased is not None:
        if correction is not None:
            raise TypeError(f"{caller}: got both unbiased and correction; pass only correction")
        correction = int(as_flag(caller, "unbiased", unbiased))
    elif correction is None:
        correction = 1
    elif not isinstance(correction, numbers.Real) or not math.isfinite(correction):
        raise TypeError(f"{caller}: correction must be a finite number, got {correction!r:.60}")
    correction = int(correction) if correction == int(correction) else float(correction)

    node = op(*reduction_settings(caller, input, dim, keepdim), correction)
    _warn_if_no_freedom(caller, node.count, correction)
    return node.apply(input)


def _warn_if_no_freedom(caller: str, count: int, correction: float) -> None:
    if count <= correction:
        warn(
            f"{caller}: N = {count} with correction = {correction} leaves no degrees of "
            "freedom, so the result is Inf or NaN. Use more elements or a smaller correction"
        )


@tensor_function
def var(
    input: Tensor,
    dim: DimsLike = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """Σ(x − m)² / (N − correction) over `dim`, or over everything. The correction defaults to 1."""
    return _spread(Var, "var", input, dim, unbiased, keepdim, correction)[0]


@tensor_function
def std(
    input: Tensor,
    dim: DimsLike = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """The square root of `var`, found even where the variance itself would overflow."""
    return _spread(Std, "std", input, dim, unbiased, keepdim, correction)[0]


@tensor_function
def var_mean(
    input: Tensor,
    dim: DimsLike = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[Tensor, ...]:
    """`var` and `mean`, from one pass over the data."""
    return tuple(_spread(VarMean, "var_mean", input, dim, unbiased, keepdim, correction))


@tensor_function
def std_mean(
    input: Tensor,
    dim: DimsLike = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[Tensor, ...]:
    """`std` and `mean`, from one pass over the data."""
    return tuple(_spread(StdMean, "std_mean", input, dim, unbiased, keepdim, correction))


@tensor_function
def cov(input: Tensor, *, correction: float = 1) -> Tensor:
    """The covariance matrix, with a variable in each row and an observation in each column."""
    if input.ndim > 2:
        raise RuntimeError(f"cov: expected at most 2 dims, got shape {input.shape}; reshape it")
    input = as_floats("cov", input)
    rows = widened(input if input.ndim == 2 else input.reshape(1, -1))
    deviations = deviation(rows, (1,))
    _warn_if_no_freedom("cov", rows.shape[1], correction)
    divisor = max(rows.shape[1] - correction, 0)
    return (deviations @ deviations.T / divisor).squeeze().to(input.dtype)

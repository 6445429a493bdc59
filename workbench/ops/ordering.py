"""Largest, smallest and sorted values."""

from __future__ import annotations

from typing import Any, ClassVar, Literal, NamedTuple

from workbench.autograd.graph import Gradients
from workbench.autograd.op import Op, on_tensors
from workbench.autograd.variable import Tensor, is_tensor
from workbench.backends.geometry import count_along
from workbench.backends.protocol import Array
from workbench.basics.dtypes import bool_
from workbench.ops.arguments import (
    DimsLike,
    as_flag,
    as_int,
    one_dim,
    require_tensor,
    tensor_function,
    without_dims,
)
from workbench.ops.gathering import ScatterAdd
from workbench.ops.operands import aligned, widened
from workbench.ops.piecewise import maximum, minimum
from workbench.ops.reduction import Reduction, reduction_settings
from workbench.ops.shape import at_least_1d, reshaped


class Extreme(Reduction):
    """Picks a value but names no position for it, so the elements that tie share the gradient."""

    function: ClassVar[Literal["max", "min"]]

    def forward(self, input: Array) -> Array:
        return self.shaped_as_asked(self.backend.reduce(self.function, input, self.dims))

    def backward_input(self, upstream: Tensor, input: Tensor, output: Tensor) -> Tensor:
        tied = (input == self.with_dims_kept(output)) | input.isnan()
        share = widened(self.with_dims_kept(upstream)) / tied.sum(self.dims, keepdim=True)
        return share.masked_fill(~tied, 0)


class Amax(Extreme):
    """∂L/∂x = g / k for each of the k largest elements, and 0 elsewhere"""

    function = "max"


class Amin(Extreme):
    """∂L/∂x = g / k for each of the k smallest elements, and 0 elsewhere"""

    function = "min"


def _ordered(input: Tensor) -> Tensor:
    """Backends order numbers only."""
    return input.int() if input.dtype is bool_ else input


def _require_elements(caller: str, input: Tensor, dims: tuple[int, ...]) -> None:
    if count_along(input.shape, dims) == 0:
        raise IndexError(f"{caller}: shape {input.shape} has no element along dims {dims} to pick")


def _extreme(op: type[Extreme], caller: str, input: Tensor, dim: DimsLike, keepdim: bool) -> Tensor:
    node = op(*reduction_settings(caller, input, dim, keepdim))
    _require_elements(caller, input, node.dims)
    return node(_ordered(input)).to(input.dtype)


@tensor_function
def amax(input: Tensor, dim: DimsLike = (), keepdim: bool = False) -> Tensor:
    """The largest value over `dim`. Ties share the gradient."""
    return _extreme(Amax, "amax", input, dim, keepdim)


@tensor_function
def amin(input: Tensor, dim: DimsLike = (), keepdim: bool = False) -> Tensor:
    """The smallest value over `dim`. Ties share the gradient."""
    return _extreme(Amin, "amin", input, dim, keepdim)


class Picked(NamedTuple):
    values: Tensor
    indices: Tensor


class Pick(Op):
    """Takes the elements at some positions along a dim, and returns the positions too."""

    output_names = ("output", "indices")
    dim: int
    length: int
    keepdim: bool

    def positions(self, input: Array) -> Array:
        raise NotImplementedError

    def forward(self, input: Array) -> tuple[Array, Array]:
        backend, indices = self.backend, self.positions(input)
        shape = indices.shape if self.keepdim else without_dims(indices.shape, (self.dim,))
        values = backend.gather(input, self.dim, indices)
        return backend.reshape(values, shape), backend.reshape(indices, shape)

    def backward_input(self, upstream: Gradients, indices: Tensor) -> Tensor:
        of_values = upstream[0]
        assert of_values is not None
        if not self.keepdim:
            of_values, indices = of_values.unsqueeze(self.dim), indices.unsqueeze(self.dim)
        return ScatterAdd(self.dim, self.length)(of_values, indices)


class Max(Pick):
    """∂L/∂x = g at the first largest element, and 0 elsewhere"""

    def positions(self, input: Array) -> Array:
        return self.backend.arg_reduce("max", input, self.dim)


class Min(Pick):
    """∂L/∂x = g at the first smallest element, and 0 elsewhere"""

    def positions(self, input: Array) -> Array:
        return self.backend.arg_reduce("min", input, self.dim)


class Sort(Pick):
    """∂L/∂x = g, put back in the order of x"""

    descending: bool

    def positions(self, input: Array) -> Array:
        return self.backend.argsort(input, self.dim, self.descending)


class Topk(Sort):
    """∂L/∂x = g at the k elements that were picked, and 0 elsewhere"""

    k: int

    def positions(self, input: Array) -> Array:
        spans = tuple(range(self.k if d == self.dim else n) for d, n in enumerate(input.shape))
        return self.backend.slice(super().positions(input), spans)


class Median(Pick):
    """∂L/∂x = g at the middle element, and 0 elsewhere"""

    @on_tensors
    def positions(self, input: Tensor) -> Tensor:
        middle = input.argsort(self.dim).narrow(self.dim, (self.length - 1) // 2, 1)
        has_nan = input.isnan().any(self.dim, keepdim=True)
        return input.argmax(self.dim, keepdim=True).where(has_nan, middle)


def _pick(
    op: type[Pick], caller: str, input: Tensor, dim: int, keepdim: bool, *more: Any
) -> Picked:
    dim = one_dim(caller, dim, input.shape)
    source = _ordered(at_least_1d(input))
    if not issubclass(op, Sort):
        _require_elements(caller, source, (dim,))
    keepdim = as_flag(caller, "keepdim", keepdim)
    values, indices = op(dim, source.shape[dim], keepdim, *more).apply(source)
    if input.ndim == 0:
        values, indices = reshaped(values, ()), reshaped(indices, ())
    return Picked(values.to(input.dtype), indices)


def _max_or_min(caller: str, input: Tensor, dim: Any, keepdim: bool, other: Tensor | None) -> Any:
    """PyTorch gives three ops one name, and tells them apart by the second argument."""
    overall, along_a_dim, of_pairs = _MEANINGS[caller]
    if other is None and is_tensor(dim):
        dim, other = None, dim
    if other is not None:
        if dim is not None or keepdim:
            raise TypeError(f"{caller}: with a second tensor there is no dim or keepdim to give")
        return of_pairs(*aligned(caller, input, require_tensor(caller, other)))
    if dim is None:
        return _extreme(overall, caller, input, None, keepdim)
    return _pick(along_a_dim, caller, input, dim, keepdim)


_MEANINGS = {"max": (Amax, Max, maximum), "min": (Amin, Min, minimum)}


@tensor_function
def max(
    input: Tensor,
    dim: int | Tensor | None = None,
    keepdim: bool = False,
    *,
    other: Tensor | None = None,
) -> Any:
    """The largest value; or (values, indices) along `dim`; or, given a tensor, `maximum`."""
    return _max_or_min("max", input, dim, keepdim, other)


@tensor_function
def min(
    input: Tensor,
    dim: int | Tensor | None = None,
    keepdim: bool = False,
    *,
    other: Tensor | None = None,
) -> Any:
    """The smallest value; or (values, indices) along `dim`; or, given a tensor, `minimum`."""
    return _max_or_min("min", input, dim, keepdim, other)


def _position(op: type[Pick], caller: str, input: Tensor, dim: int | None, keepdim: bool) -> Tensor:
    if dim is not None:
        return _pick(op, caller, input.detach(), dim, keepdim).indices
    found = _pick(op, caller, input.detach().flatten(), 0, False).indices
    return reshaped(found, (1,) * input.ndim) if as_flag(caller, "keepdim", keepdim) else found


@tensor_function
def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The position of the first largest value along `dim`, or in the flattened tensor."""
    return _position(Max, "argmax", input, dim, keepdim)


@tensor_function
def argmin(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The position of the first smallest value along `dim`, or in the flattened tensor."""
    return _position(Min, "argmin", input, dim, keepdim)


@tensor_function
def sort(input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool = False) -> Picked:
    """(values, indices) in order along `dim`. It is always stable, and NaN is the largest."""
    return _pick(Sort, "sort", input, dim, True, as_flag("sort", "descending", descending))


@tensor_function
def argsort(
    input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool = False
) -> Tensor:
    """The indices of `sort`."""
    descending = as_flag("argsort", "descending", descending)
    return _pick(Sort, "argsort", input.detach(), dim, True, descending).indices


@tensor_function
def topk(input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Picked:
    """(values, indices) of the k largest or smallest along `dim`. They always come sorted."""
    length = (input.shape or (1,))[one_dim("topk", dim, input.shape)]
    if not 0 <= as_int("topk", "k", k) <= length:
        raise RuntimeError(f"topk: k = {k} is out of range for dim {dim} of shape {input.shape}")
    as_flag("topk", "sorted", sorted)
    return _pick(Topk, "topk", input, dim, True, as_flag("topk", "largest", largest), int(k))


class OverallMedian(Extreme):
    """∂L/∂x = g / k for each of the k elements that equal the median, and 0 elsewhere"""

    @on_tensors
    def forward(self, input: Tensor) -> Tensor:
        return _pick(Median, "median", input.flatten(), 0, False).values


@tensor_function
def median(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """The middle value, or the lower of two; or (values, indices) along `dim`."""
    if dim is not None:
        return _pick(Median, "median", input, dim, keepdim)
    if keepdim:
        raise TypeError("median: keepdim needs a dim")
    if input.numel() == 0 and input.is_floating_point():
        return input.mean()  # NaN
    return _extreme(OverallMedian, "median", input, None, False)

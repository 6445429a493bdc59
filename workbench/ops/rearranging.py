"""Other ways to ask for a reshape or a permutation."""

from __future__ import annotations

import math
from collections.abc import Sequence

from workbench.autograd.variable import Tensor
from workbench.ops.arguments import as_ints, one_dim, require_tensor, tensor_function
from workbench.ops.shape import Sizes, expand_for, reshape_for, reshaped_view, view_for


def view_as(input: Tensor, other: Tensor) -> Tensor:
    """A view with the shape of `other`."""
    return view_for("view_as", input, require_tensor("view_as", other).shape)


def reshape_as(input: Tensor, other: Tensor) -> Tensor:
    """The same elements in the shape of `other`."""
    return reshape_for("reshape_as", input, require_tensor("reshape_as", other).shape)


def expand_as(input: Tensor, other: Tensor) -> Tensor:
    """Expanded to the shape of `other`."""
    return expand_for("expand_as", input, require_tensor("expand_as", other).shape)


@tensor_function
def ravel(input: Tensor) -> Tensor:
    """All the elements, as a contiguous vector."""
    return input.contiguous().flatten()


@tensor_function
def unflatten(input: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    """Split one dim into several. One of their sizes may be -1."""
    shape, at = input.shape, one_dim("unflatten", dim, input.shape)
    given = as_ints("unflatten", "a size", (sizes,))
    known, total = math.prod(size for size in given if size != -1), math.prod(shape[at : at + 1])
    parts = [total // known if size == -1 and known else size for size in given]
    if not shape or not parts or given.count(-1) > 1 or min(parts) < 0 or math.prod(parts) != total:
        raise RuntimeError(f"unflatten: sizes {given} do not make up dim {dim} of shape {shape}")
    return reshaped_view(input, (*shape[:at], *parts, *shape[at + 1 :]))


@tensor_function
def swapaxes(input: Tensor, axis0: int, axis1: int) -> Tensor:
    """NumPy's name for `transpose`."""
    return input.transpose(*[one_dim("swapaxes", dim, input.shape) for dim in (axis0, axis1)])


@tensor_function
def movedim(input: Tensor, source: Sizes, destination: Sizes) -> Tensor:
    """Move some dims to new places. The others keep their order."""
    moved, places = (
        [one_dim("movedim", dim, input.shape) for dim in as_ints("movedim", "a dim", (given,))]
        for given in (source, destination)
    )
    if not len(moved) == len(set(moved)) == len(places) == len(set(places)):
        raise RuntimeError(
            f"movedim: dims {source} cannot go to {destination}; name as many of each, once each"
        )
    arriving = dict(zip(places, moved, strict=True))
    others = (dim for dim in range(input.ndim) if dim not in moved)
    order = [arriving[dim] if dim in arriving else next(others) for dim in range(input.ndim)]
    return input.permute(order)


def transposed_matrices(input: Tensor) -> Tensor:
    """Each matrix of a batch transposed."""
    if input.ndim < 2:
        raise RuntimeError(f"mT: expected a matrix or a batch of them, got shape {input.shape}")
    return input.transpose(-2, -1)

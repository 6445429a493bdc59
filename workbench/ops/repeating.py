"""Repeating a whole tensor, or each of its elements."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from workbench.autograd.variable import Tensor, is_tensor
from workbench.ops.arguments import (
    as_int,
    as_ints,
    broadcast_shape,
    listed_once,
    one_dim,
    require_one_device,
    require_tensor,
    require_tensors,
    tensor_function,
)
from workbench.ops.gathering import Index
from workbench.ops.operands import constant
from workbench.ops.shape import Reshape, Sizes, reshaped


def _tiled(caller: str, input: Tensor, counts: tuple[int, ...]) -> Tensor:
    if len(counts) < input.ndim or any(count < 0 for count in counts):
        raise RuntimeError(
            f"{caller}: got counts {counts} for shape {input.shape}; give 0 or more for each dim"
        )
    pairs = list(zip(counts, (1,) * (len(counts) - input.ndim) + input.shape, strict=True))
    spaced = reshaped(input, tuple(n for _, size in pairs for n in (1, size)))
    tiled = spaced.expand([n for pair in pairs for n in pair])
    return Reshape(tiled.shape, tuple(count * size for count, size in pairs))(tiled)


def repeat(input: Tensor, *counts: Sizes, repeats: Sequence[int] | None = None) -> Tensor:
    """A copy, tiled so many times along each dim. Extra counts add dims in front."""
    given = as_ints("repeat", "a count", listed_once("repeat", counts, repeats))
    return _tiled("repeat", input, given)


@tensor_function
def tile(input: Tensor, *counts: Sizes, dims: Sequence[int] | None = None) -> Tensor:
    """As `repeat`, except that counts for the first dims may be left out."""
    given = as_ints("tile", "a count", listed_once("tile", counts, dims))
    return _tiled("tile", input, (1,) * (input.ndim - len(given)) + given)


@tensor_function
def repeat_interleave(input: Tensor, repeats: int | Tensor, dim: int | None = None) -> Tensor:
    """Each position along `dim` several times in a row. With no dim, each element."""
    caller = "repeat_interleave"
    source = input.flatten() if dim is None or input.ndim == 0 else input
    dim = 0 if dim is None else one_dim(caller, dim, input.shape)
    length = source.shape[dim]
    counts = repeats.numpy() if is_tensor(repeats) else np.array(as_int(caller, "repeats", repeats))
    if counts.shape not in ((), (1,), (length,)) or counts.dtype.kind != "i" or np.any(counts < 0):
        raise RuntimeError(
            f"{caller}: got repeats {counts} for dim {dim} of shape {source.shape}; give one "
            "integer of 0 or more, or one for each position"
        )
    positions = constant(np.repeat(np.arange(length), counts), input)
    return Index(source.shape, dim, dim + 1)(source, positions)


def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """Each tensor expanded to the shape that they have in common."""
    shapes = [require_tensor("broadcast_tensors", x).shape for x in tensors]
    return tuple(x.expand(broadcast_shape("broadcast_tensors", *shapes)) for x in tensors)


def meshgrid(
    *tensors: Tensor | Sequence[Tensor], indexing: str | None = None
) -> tuple[Tensor, ...]:
    """Each vector's coordinate at every point of their grid. "xy" swaps the first two dims."""
    vectors = require_tensors("meshgrid", tensors)
    if not vectors or any(x.ndim > 1 for x in vectors) or indexing not in (None, "ij", "xy"):
        raise RuntimeError(
            f'meshgrid: expected vectors, and indexing "ij" or "xy"; got shapes '
            f"{[x.shape for x in vectors]} and {indexing!r}"
        )
    require_one_device("meshgrid", *vectors)
    grids = broadcast_tensors(
        *[x.view(x.numel(), *[1] * (len(vectors) - 1 - dim)) for dim, x in enumerate(vectors)]
    )
    is_swapped = indexing == "xy" and len(grids) > 1
    return tuple(grid.transpose(0, 1) for grid in grids) if is_swapped else grids

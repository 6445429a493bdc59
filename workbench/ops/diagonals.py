"""The diagonals and triangles of matrices."""

from __future__ import annotations

import numpy as np

from workbench.autograd.variable import Tensor
from workbench.ops.arguments import as_int, one_dim, tensor_function
from workbench.ops.joining import pad
from workbench.ops.operands import constant
from workbench.ops.shape import reshaped_view


def _on_or_below(caller: str, input: Tensor, diagonal: int) -> Tensor:
    if input.ndim < 2:
        raise RuntimeError(
            f"{caller}: expected a matrix or a batch of them, got shape {input.shape}"
        )
    return constant(np.tri(input.shape[-2], input.shape[-1], diagonal, dtype=bool), input)


@tensor_function
def tril(input: Tensor, diagonal: int = 0) -> Tensor:
    """Zeros above the diagonal. A positive `diagonal` is above the main one."""
    return input.masked_fill(~_on_or_below("tril", input, as_int("tril", "diagonal", diagonal)), 0)


@tensor_function
def triu(input: Tensor, diagonal: int = 0) -> Tensor:
    """Zeros below the diagonal. A positive `diagonal` is above the main one."""
    below = _on_or_below("triu", input, as_int("triu", "diagonal", diagonal) - 1)
    return input.masked_fill(below, 0)


@tensor_function
def diagonal(input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """A view of the diagonal of two dims, which give way to a new last dim."""
    a, b = one_dim("diagonal", dim1, input.shape), one_dim("diagonal", dim2, input.shape)
    if a == b:
        raise RuntimeError(f"diagonal: dims {dim1} and {dim2} of shape {input.shape} must differ")
    order = (*[dim for dim in range(input.ndim) if dim not in (a, b)], a, b)
    matrices = input if order == tuple(range(input.ndim)) else input.permute(order)
    *batch, rows, columns = matrices.shape
    row, column = max(-as_int("diagonal", "offset", offset), 0), max(offset, 0)
    count = max(min(rows - row, columns - column), 0)
    first, step = row * columns + column, columns + 1
    flat = reshaped_view(matrices, (*batch, rows * columns))
    return flat[..., first : first + count * step : step]


def diagonal_matrices(vectors: Tensor) -> Tensor:
    """A diagonal matrix for each vector along the last dim."""
    off_diagonal = constant(~np.eye(vectors.shape[-1], dtype=bool), vectors)
    return vectors.unsqueeze(-2).masked_fill(off_diagonal, 0)


@tensor_function
def diag(input: Tensor, diagonal: int = 0) -> Tensor:
    """The matrix with this vector on a diagonal; or a copy of that diagonal of this matrix."""
    as_int("diag", "diagonal", diagonal)
    if input.ndim == 2:
        return input.diagonal(diagonal).clone()
    if input.ndim != 1:
        raise RuntimeError(f"diag: expected a vector or a matrix, got {input.shape}; see diagonal")
    return diag_embed(input, diagonal)


@tensor_function
def diag_embed(input: Tensor, offset: int = 0) -> Tensor:
    """For each vector along the last dim, the matrix that has it on a diagonal."""
    if input.ndim == 0:
        raise RuntimeError("diag_embed: expected a vector or a batch of them, got shape ()")
    right, down = max(as_int("diag_embed", "offset", offset), 0), max(-offset, 0)
    square = diagonal_matrices(input)
    return pad(square, (right, down, down, right)) if offset else square


@tensor_function
def trace(input: Tensor) -> Tensor:
    """The sum of a matrix's diagonal."""
    if input.ndim != 2:
        raise RuntimeError(f"trace: expected a matrix, got shape {input.shape}; see diagonal")
    return input.diagonal().sum()

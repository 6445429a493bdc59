"""Moving a tensor along a dim, and comparing it with itself so moved."""

from __future__ import annotations

from workbench.autograd.variable import Tensor
from workbench.basics.dtypes import bool_
from workbench.ops.arguments import as_int, as_ints, tensor_function
from workbench.ops.joining import cat
from workbench.ops.shape import Sizes, reshaped
from workbench.ops.slicing import along, existing_dim


@tensor_function
def roll(input: Tensor, shifts: Sizes, dims: Sizes | None = None) -> Tensor:
    """Shift along `dims`, or in flattened order. What falls off one end comes in at the other."""
    if dims is None or dims in ((), []):
        return reshaped(roll(input.flatten(), shifts, 0), input.shape)
    amounts, given = as_ints("roll", "a shift", (shifts,)), as_ints("roll", "a dim", (dims,))
    if len(amounts) != len(given):
        raise RuntimeError(f"roll: got shifts {shifts} for dims {dims}; give one for each")
    for amount, each in zip(amounts, given, strict=True):
        dim = existing_dim("roll", each, input)
        cut = -amount % max(input.shape[dim], 1)
        input = cat([along(input, dim, slice(cut, None)), along(input, dim, slice(cut))], dim)
    return input


@tensor_function
def diff(input: Tensor, n: int = 1, dim: int = -1) -> Tensor:
    """x[i + 1] − x[i] along `dim`, taken `n` times over."""
    dim = existing_dim("diff", dim, input)
    if as_int("diff", "n", n) < 0:
        raise RuntimeError(f"diff: n must be 0 or more, got {n}")
    for _ in range(n):
        later, earlier = along(input, dim, slice(1, None)), along(input, dim, slice(-1))
        input = later ^ earlier if input.dtype is bool_ else later - earlier
    return input if n else input.clone()

"""Pointwise formulas of three operands, as optimisers use them."""

from __future__ import annotations

from workbench.autograd.variable import Tensor, is_tensor
from workbench.backends.protocol import Number
from workbench.basics.dtypes import DType, bool_
from workbench.ops.arguments import require_floats, require_tensor, tensor_function
from workbench.ops.operands import OperandLike, aligned, as_operand, result_type, widened


@tensor_function
def lerp(input: Tensor, end: Tensor, weight: OperandLike) -> Tensor:
    """input + weight · (end − input)"""
    require_floats("lerp", input)
    given = aligned("lerp", input, require_tensor("lerp", end), as_operand("lerp", weight, input))
    a, b, w = (widened(x) if is_tensor(x) else x for x in given)
    half_gap = b / 2 - a / 2  # The whole gap could overflow.
    # Measured from the nearer end, so that weights of 0 and 1 are exact.
    from_start, from_end = a + 2 * w * half_gap, b - 2 * (1 - w) * half_gap
    if is_tensor(w):
        blend: Tensor = from_start.where(w < 0.5, from_end)
    else:
        blend = from_start if w < 0.5 else from_end
    return blend.to(result_type(*given))


@tensor_function
def addcmul(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Number = 1) -> Tensor:
    """input + value · tensor1 · tensor2"""
    (x, a, b), dtype = _operands("addcmul", input, tensor1, tensor2)
    return (x + value * a * b).to(dtype)


@tensor_function
def addcdiv(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Number = 1) -> Tensor:
    """input + value · tensor1 / tensor2"""
    (x, a, b), dtype = _operands("addcdiv", input, tensor1, tensor2)
    if not dtype.is_floating_point:
        raise RuntimeError(f"addcdiv: expected floats, got {dtype.name}; convert with .float()")
    return (x + value * a / b).to(dtype)


def _operands(caller: str, *given: Tensor) -> tuple[list[Tensor], DType]:
    """The operands, wide enough for the steps of the formula, and the dtype of its result."""
    tensors = aligned(caller, *[require_tensor(caller, x) for x in given])
    dtype = result_type(*tensors)
    if dtype is bool_:
        raise RuntimeError(f"{caller}: expected numbers, got bools; convert them with .float()")
    return [widened(x.to(dtype)) for x in tensors], dtype

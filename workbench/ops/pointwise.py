"""Functions of one tensor, applied to each element."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

from workbench.autograd.op import Op
from workbench.backends.protocol import Array, Unary
from workbench.dtypes import bool_
from workbench.ops.arguments import require_tensor
from workbench.ops.operands import as_floats

if TYPE_CHECKING:
    from workbench.tensor import Tensor


class UnaryOp(Op):
    function: ClassVar[Unary]

    def forward(self, input: Array) -> Array:
        return self.backend.unary(self.function, input)


def as_signed(caller: str, input: Tensor) -> Tensor:
    if require_tensor(caller, input).dtype is bool_:
        raise RuntimeError(
            f"{caller}: bools have no sign; use ~ to invert, or convert with .float()"
        )
    return input


class Neg(UnaryOp):
    """∂L/∂x = −g"""

    function = "neg"

    def backward_input(self, upstream: Tensor) -> Tensor:
        return -upstream


def neg(input: Tensor) -> Tensor:
    """−x"""
    return Neg()(as_signed("neg", input))


class Exp(UnaryOp):
    """∂L/∂x = g · y"""

    function = "exp"

    def backward_input(self, upstream: Tensor, output: Tensor) -> Tensor:
        return upstream * output


def exp(input: Tensor) -> Tensor:
    """eˣ"""
    return Exp()(as_floats("exp", input))


class Log(UnaryOp):
    """∂L/∂x = g / x"""

    function = "log"

    def backward_input(self, upstream: Tensor, input: Tensor) -> Tensor:
        return upstream / input


def log(input: Tensor) -> Tensor:
    """The natural logarithm."""
    return Log()(as_floats("log", input))


class Sqrt(UnaryOp):
    """∂L/∂x = g / (2y)"""

    function = "sqrt"

    def backward_input(self, upstream: Tensor, output: Tensor) -> Tensor:
        return upstream / (2 * output)


def sqrt(input: Tensor) -> Tensor:
    """√x"""
    return Sqrt()(as_floats("sqrt", input))


class Sin(UnaryOp):
    """∂L/∂x = g · cos(x)"""

    function = "sin"

    def backward_input(self, upstream: Tensor, input: Tensor) -> Tensor:
        return upstream * input.cos()


def sin(input: Tensor) -> Tensor:
    """The sine of an angle in radians."""
    return Sin()(as_floats("sin", input))


class Cos(UnaryOp):
    """∂L/∂x = −g · sin(x)"""

    function = "cos"

    def backward_input(self, upstream: Tensor, input: Tensor) -> Tensor:
        return -upstream * input.sin()


def cos(input: Tensor) -> Tensor:
    """The cosine of an angle in radians."""
    return Cos()(as_floats("cos", input))


class Tanh(UnaryOp):
    """∂L/∂x = g · (1 − y²)"""

    function = "tanh"

    def backward_input(self, upstream: Tensor, output: Tensor) -> Tensor:
        return upstream * (1 - output * output)


def tanh(input: Tensor) -> Tensor:
    """The hyperbolic tangent."""
    return Tanh()(as_floats("tanh", input))


class Sigmoid(UnaryOp):
    """∂L/∂x = g · y · (1 − y)"""

    function = "sigmoid"

    def backward_input(self, upstream: Tensor, output: Tensor) -> Tensor:
        return upstream * output * (1 - output)


def sigmoid(input: Tensor) -> Tensor:
    """1 / (1 + e⁻ˣ)"""
    return Sigmoid()(as_floats("sigmoid", input))


class Relu(Op):
    """∂L/∂x = g where y > 0, and 0 elsewhere"""

    def forward(self, input: Array) -> Array:
        return self.backend.binary("maximum", input, 0)

    def backward_input(self, upstream: Tensor, output: Tensor) -> Tensor:
        return upstream.masked_fill(output <= 0, 0)


def relu(input: Tensor) -> Tensor:
    """max(x, 0)"""
    return Relu()(as_signed("relu", input))


class Abs(UnaryOp):
    """∂L/∂x = g · sign(x), which is 0 at 0"""

    function = "abs"

    def backward_input(self, upstream: Tensor, input: Tensor) -> Tensor:
        return upstream * input.sign()


def abs(input: Tensor) -> Tensor:
    """|x|"""
    return Abs()(as_signed("abs", input))


class StepFunction(UnaryOp):
    """Flat wherever it has a slope at all."""

    def backward_input(self, upstream: Tensor) -> Tensor:
        return upstream._filled(0)


class Sign(StepFunction):
    """∂L/∂x = 0"""

    function = "sign"


def sign(input: Tensor) -> Tensor:
    """−1, 0 or 1."""
    return Sign()(as_signed("sign", input))

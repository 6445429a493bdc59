"""Making the parameters of the built-in layers."""

import math

from workbench.backends.protocol import Shape
from workbench.basics.dtypes import DTypeLike
from workbench.basics.placement import DeviceLike
from workbench.nn import init
from workbench.nn.parameter import Parameter
from workbench.ops.arguments import as_shape
from workbench.tensors.creation import zeros
from workbench.tensors.tensor import Tensor


def new_parameter(
    layer: object, shape: Shape, device: DeviceLike | None, dtype: DTypeLike | None
) -> Parameter:
    """Zeros, for the layer's `reset_parameters` to fill."""
    parameter = Parameter(zeros(as_shape(type(layer).__name__, shape), device=device, dtype=dtype))
    parameter._alias = None  # Nobody else holds those zeros, and a lone tensor is written faster.
    return parameter


def draw_by_fan_in(weight: Tensor, bias: Tensor | None) -> None:
    """PyTorch's start for linear and convolution layers: uniform within ±1 / √fan_in."""
    fan_in = math.prod(weight.shape[1:])
    bound = 1 / math.sqrt(fan_in) if fan_in else 0.0
    init.uniform_(weight, -bound, bound)
    if bias is not None:
        init.uniform_(bias, -bound, bound)

"""Autograd Workbench: see backpropagation, and trust a gradient.

The engine speaks PyTorch: `import workbench as wb`, and write `wb` where you would write `torch`.
"""

import importlib
from typing import TYPE_CHECKING, Any

from workbench import autograd
from workbench.autograd.grad_mode import enable_grad, is_grad_enabled, no_grad, set_grad_enabled
from workbench.autograd.variable import is_tensor
from workbench.backends.protocol import DeviceUnavailableError
from workbench.backends.registry import devices
from workbench.creation import (
    arange,
    as_tensor,
    empty,
    empty_like,
    eye,
    from_numpy,
    full,
    full_like,
    linspace,
    ones,
    ones_like,
    tensor,
    zeros,
    zeros_like,
)
from workbench.dtypes import DType as dtype
from workbench.dtypes import bool_ as bool
from workbench.dtypes import (
    float16,
    float32,
    float64,
    get_default_dtype,
    int32,
    int64,
    set_default_dtype,
)
from workbench.ops.arithmetic import add, div, mul, pow, sub
from workbench.ops.convert import clone
from workbench.ops.logic import (
    bitwise_and,
    bitwise_not,
    bitwise_or,
    bitwise_xor,
    eq,
    ge,
    gt,
    isfinite,
    isinf,
    isnan,
    le,
    lt,
    masked_fill,
    ne,
    where,
)
from workbench.ops.matrices import matmul
from workbench.ops.pointwise import abs, cos, exp, log, neg, relu, sigmoid, sign, sin, sqrt, tanh
from workbench.ops.reduction import sum
from workbench.ops.shape import (
    broadcast_to,
    flatten,
    permute,
    reshape,
    squeeze,
    t,
    transpose,
    unsqueeze,
)
from workbench.ops.statistics import mean, std, std_mean, var, var_mean
from workbench.placement import Device as device
from workbench.placement import get_default_device, set_default_device
from workbench.sampling import Generator, manual_seed, rand, rand_like, randn, randn_like
from workbench.tensor import Tensor

if TYPE_CHECKING:
    from workbench.checks import check_statistics, gradcheck
    from workbench.recording import record
    from workbench.views import show

__version__ = "0.1.0"

half, float, double, int, long = float16, float32, float64, int32, int64
detach = Tensor.detach

# Imported on first use, so that the engine starts quickly and runs with NumPy alone.
_ON_FIRST_USE = {
    "check_statistics": "checks",
    "gradcheck": "checks",
    "record": "recording",
    "show": "views",
}

__all__ = [
    "DeviceUnavailableError", "Generator", "Tensor", "abs", "add", "arange", "as_tensor",
    "autograd", "bitwise_and", "bitwise_not", "bitwise_or", "bitwise_xor", "bool", "broadcast_to",
    "check_statistics", "clone", "cos", "detach", "device", "devices", "div", "double", "dtype",
    "empty", "empty_like", "enable_grad", "eq", "exp", "eye", "flatten", "float", "float16",
    "float32", "float64", "from_numpy", "full", "full_like", "ge", "get_default_device",
    "get_default_dtype", "gradcheck", "gt", "half", "int", "int32", "int64", "is_grad_enabled",
    "is_tensor", "isfinite", "isinf", "isnan", "le", "linspace", "log", "long", "lt", "manual_seed",
    "masked_fill", "matmul", "mean", "mul", "ne", "neg", "no_grad", "ones", "ones_like", "permute",
    "pow", "rand", "rand_like", "randn", "randn_like", "record", "relu", "reshape",
    "set_default_device", "set_default_dtype", "set_grad_enabled", "show", "sigmoid", "sign", "sin",
    "sqrt", "squeeze", "std", "std_mean", "sub", "sum", "t", "tanh", "tensor", "transpose",
    "unsqueeze", "var", "var_mean", "where", "zeros", "zeros_like",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name in _ON_FIRST_USE:
        return getattr(importlib.import_module(f"workbench.{_ON_FIRST_USE[name]}"), name)
    raise AttributeError(f"module 'workbench' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__

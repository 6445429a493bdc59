"""Starting values for parameters. Each function fills its tensor in place, outside the graph."""

import math
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.autograd.grad_mode import no_grad
from workbench.ops.arguments import require_floats, require_tensor
from workbench.tensors.creation import tensor as new_tensor
from workbench.tensors.generator import Generator, stream_of
from workbench.tensors.tensor import Tensor

__all__ = [
    "calculate_gain", "constant_", "eye_", "kaiming_normal_", "kaiming_uniform_", "normal_",
    "ones_", "orthogonal_", "trunc_normal_", "uniform_", "xavier_normal_", "xavier_uniform_",
    "zeros_",
]  # fmt: skip

_GAINS = {  # As in PyTorch.
    **dict.fromkeys(("linear", "conv1d", "conv2d", "conv3d", "sigmoid"), 1.0),
    **dict.fromkeys(("conv_transpose1d", "conv_transpose2d", "conv_transpose3d"), 1.0),
    "tanh": 5 / 3,
    "relu": math.sqrt(2),
    "selu": 3 / 4,
}


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor on a weight's spread that makes up for this activation. `param` is a slope."""
    if nonlinearity == "leaky_relu":
        return math.sqrt(2 / (1 + (0.01 if param is None else param) ** 2))
    if nonlinearity not in _GAINS:
        known = ", ".join([*_GAINS, "leaky_relu"])
        raise ValueError(f"calculate_gain: {nonlinearity!r} is not known; use one of {known}")
    return _GAINS[nonlinearity]


def _fill(tensor: Tensor, values: NDArray[Any]) -> Tensor:
    with no_grad():
        return tensor.copy_(new_tensor(values, dtype=tensor.dtype, device=tensor.device))


def _stream(caller: str, tensor: Tensor, generator: Generator | None) -> "np.random.Generator":
    require_floats(caller, require_tensor(caller, tensor))
    return stream_of(generator)


def _fans(caller: str, tensor: Tensor) -> dict[str, int]:
    """How many inputs feed one output, and how many outputs one input feeds."""
    if require_tensor(caller, tensor).ndim < 2:
        raise ValueError(
            f"{caller}: shape {tensor.shape} has no fan-in and fan-out; this scheme is for "
            "weights of 2 or more dims. Use zeros_ or uniform_ for a bias"
        )
    outputs, inputs, *kernel = tensor.shape
    area = math.prod(kernel)
    return {"fan_in": max(inputs * area, 1), "fan_out": max(outputs * area, 1)}


def constant_(tensor: Tensor, val: float) -> Tensor:
    """`val` everywhere."""
    with no_grad():
        return require_tensor("constant_", tensor).fill_(val)


def zeros_(tensor: Tensor) -> Tensor:
    """0 everywhere."""
    return constant_(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    """1 everywhere."""
    return constant_(tensor, 1)


def eye_(tensor: Tensor) -> Tensor:
    """1 on the diagonal of a matrix, and 0 elsewhere."""
    if require_tensor("eye_", tensor).ndim != 2:
        raise ValueError(f"eye_: expected a matrix, got shape {tensor.shape}")
    return _fill(tensor, np.eye(tensor.shape[0], tensor.shape[1]))


def uniform_(
    tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Uniform between `a` and `b`."""
    with no_grad():
        return require_tensor("uniform_", tensor).uniform_(a, b, generator=generator)


def normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Normal, with this mean and standard deviation."""
    with no_grad():
        return require_tensor("normal_", tensor).normal_(mean, std, generator=generator)


def trunc_normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Generator | None = None,
) -> Tensor:
    """Normal, but only between the values `a` and `b`."""
    stream = _stream("trunc_normal_", tensor, generator)
    if not (std > 0 and a < b):
        raise ValueError(f"trunc_normal_: expected std > 0 and a < b, got {std}, {a} and {b}")
    normal = NormalDist(mean, std)
    values = stream.normal(mean, std, tensor.shape)
    outside = (values < a) | (values > b)
    # Drawing again until a value fits could take for ever in a narrow range.
    quantiles = stream.uniform(normal.cdf(a), normal.cdf(b), outside.sum())
    quantiles = quantiles.clip(math.ulp(0), math.nextafter(1, 0))  # inv_cdf refuses 0 and 1.
    values[outside] = [normal.inv_cdf(quantile) for quantile in quantiles]
    return _fill(tensor, values.clip(a, b))


def _xavier_std(caller: str, tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / sum(_fans(caller, tensor).values()))


def xavier_uniform_(
    tensor: Tensor, gain: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Uniform about 0, with standard deviation gain · √(2 / (fan_in + fan_out))."""
    bound = math.sqrt(3) * _xavier_std("xavier_uniform_", tensor, gain)
    return uniform_(tensor, -bound, bound, generator)


def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Normal about 0, with standard deviation gain · √(2 / (fan_in + fan_out))."""
    return normal_(tensor, 0.0, _xavier_std("xavier_normal_", tensor, gain), generator)


def _kaiming_std(caller: str, tensor: Tensor, a: float, mode: str, nonlinearity: str) -> float:
    fans = _fans(caller, tensor)
    if mode not in fans:
        raise ValueError(f"{caller}: mode is {mode!r}; use 'fan_in' or 'fan_out'")
    return calculate_gain(nonlinearity, a) / math.sqrt(fans[mode])


def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Uniform about 0, with standard deviation gain / √fan. `a` is leaky_relu's slope."""
    bound = math.sqrt(3) * _kaiming_std("kaiming_uniform_", tensor, a, mode, nonlinearity)
    return uniform_(tensor, -bound, bound, generator)


def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Normal about 0, with standard deviation gain / √fan. `a` is leaky_relu's slope."""
    std = _kaiming_std("kaiming_normal_", tensor, a, mode, nonlinearity)
    return normal_(tensor, 0.0, std, generator)


def orthogonal_(tensor: Tensor, gain: float = 1, generator: Generator | None = None) -> Tensor:
    """Random orthonormal rows, or columns if those are fewer, times `gain`."""
    stream = _stream("orthogonal_", tensor, generator)
    rows, columns = (tensor.shape or (1,))[0], _fans("orthogonal_", tensor)["fan_in"]
    if tensor.numel() == 0:
        return tensor
    q, r = np.linalg.qr(stream.standard_normal((max(rows, columns), min(rows, columns))))
    q *= np.sign(np.diag(r)) * gain  # Without the signs, QR would favour some orientations.
    return _fill(tensor, (q if rows >= columns else q.T).reshape(tensor.shape))

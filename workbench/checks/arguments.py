"""Reading what the user passed: inputs, devices, dtypes and the seed."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np

from workbench.autograd.variable import is_tensor
from workbench.backends.protocol import HostDType
from workbench.backends.registry import DEVICE_NAMES
from workbench.dtypes import FLOATS, DTypeLike, as_dtype
from workbench.host_data import to_host_array
from workbench.ops.arguments import as_int
from workbench.placement import Device, DeviceLike, get_default_device

DevicesLike: TypeAlias = DeviceLike | Iterable[DeviceLike]
DTypesLike: TypeAlias = DTypeLike | Iterable[DTypeLike]


@dataclass(frozen=True, eq=False)
class Argument:
    """One argument of the function. An array is held on the host, and anything else as it came."""

    name: str
    value: Any
    is_array: bool = False
    is_checked: bool = False
    device: str = "cpu"

    @property
    def is_float(self) -> bool:
        return self.is_array and self.value.dtype.kind == "f"

    def placed(self, device: str | None, dtype: HostDType | None, widen: bool) -> Self:
        value = self.value
        if self.is_float:
            value = value.astype(value.dtype if dtype is None else dtype, order="C")
            value = value.astype(np.float64) if widen else value
        return replace(self, value=value, device=device or self.device)


def read_inputs(function: Callable[..., Any], inputs: Sequence[Any]) -> list[Argument]:
    """Float inputs are checked, except tensors that do not require grad beside some that do."""
    if len(inputs) == 1 and (
        isinstance(inputs[0], tuple)
        or (isinstance(inputs[0], list) and any(hasattr(x, "shape") for x in inputs[0]))
    ):
        inputs = inputs[0]
    some_require_grad = any(is_tensor(x) and x.requires_grad for x in inputs)
    arguments = []
    for name, x in zip(_parameter_names(function, len(inputs)), inputs, strict=True):
        if is_tensor(x):
            checked = x.is_floating_point() and x.numel() > 0
            checked &= x.requires_grad or not some_require_grad
            arguments.append(Argument(x.name or name, x.numpy(), True, checked, x.device.type))
        elif isinstance(x, np.ndarray | np.floating):
            values = to_host_array("gradcheck", x)
            checked = values.dtype.kind == "f" and values.size > 0
            arguments.append(Argument(name, values, True, checked, get_default_device().type))
        elif (library := type(x).__module__.partition(".")[0]) in ("torch", "jax", "jaxlib"):
            raise TypeError(
                f"gradcheck: {name} belongs to {library}; pass workbench tensors, or NumPy arrays "
                "together with backward="
            )
        else:
            arguments.append(Argument(name, x))
    if not any(argument.is_checked for argument in arguments):
        got = ", ".join(map(_describe, arguments)) or "no inputs"
        raise ValueError(
            f"gradcheck: there is nothing to differentiate: got {got}. Pass a float tensor or "
            "array that is not empty, as in gradcheck(f, wb.tensor([1.0, 2.0]))"
        )
    return arguments


def _describe(argument: Argument) -> str:
    value = argument.value
    return f"{value.dtype} of shape {value.shape}" if argument.is_array else type(value).__name__


def _parameter_names(function: Callable[..., Any], count: int) -> list[str]:
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):  # Some built-in functions have no signature.
        parameters = []
    names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    return [names[i] if i < len(names) else f"input {i}" for i in range(count)]


def read_devices(caller: str, devices: DevicesLike) -> list[str]:
    if isinstance(devices, str) and devices == "all":
        return list(DEVICE_NAMES)
    return list(dict.fromkeys(Device(each).type for each in _listed(caller, "devices", devices)))


def read_dtypes(caller: str, dtypes: DTypesLike) -> list[HostDType]:
    is_all = isinstance(dtypes, str) and dtypes == "all"
    chosen = FLOATS if is_all else [as_dtype(each) for each in _listed(caller, "dtypes", dtypes)]
    for dtype in chosen:
        if not dtype.is_floating_point:
            raise TypeError(
                f"{caller}: {dtype.name} has no gradients; use float16, float32 or float64"
            )
    return list(dict.fromkeys(dtype.dtype for dtype in chosen))


def _listed(caller: str, what: str, given: Any) -> list[Any]:
    is_several = isinstance(given, Iterable) and not isinstance(given, str)
    listed = list(given) if is_several else [given]
    if not listed:
        raise ValueError(f'{caller}: {what} is empty; name at least one, or pass "all"')
    return listed


def read_seed(caller: str, seed: int) -> int:
    return as_int(caller, "the seed", seed) % 2**64

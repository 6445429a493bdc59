"""Reading what the user passed: inputs, devices, dtypes and the seed."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np

from workbench.backends.protocol import HostDType
from workbench.backends.registry import DEVICE_NAMES
from workbench.dtypes import FLOATS, DTypeLike, as_dtype
from workbench.ops.arguments import as_int
from workbench.placement import Device, DeviceLike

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
    requires_grad: bool | None = None  # As it came. None for an array that has no such flag.
    is_input: bool = True  # False for a buffer, or a tensor that the function closes over.

    @property
    def is_float(self) -> bool:
        return self.is_array and self.value.dtype.kind == "f"

    @property
    def has_gradient(self) -> bool:
        return self.is_float and self.value.size > 0

    @property
    def is_tracked(self) -> bool:
        """Even for a finite difference, since the function may take gradients of its own."""
        return self.is_checked or bool(self.requires_grad)

    def placed(self, device: str | None, dtype: HostDType | None, widen: bool) -> Self:
        value = self.value
        if self.is_float:
            value = value.astype(value.dtype if dtype is None else dtype, order="C", copy=False)
            value = value.astype(np.float64) if widen else value
        return replace(self, value=value, device=device or self.device)


def read_devices(caller: str, devices: DevicesLike) -> list[str]:
    if isinstance(devices, str) and devices == "all":
        return list(DEVICE_NAMES)
    return list(dict.fromkeys(Device(each).type for each in listed(caller, "devices", devices)))


def read_dtypes(caller: str, dtypes: DTypesLike) -> list[HostDType]:
    is_all = isinstance(dtypes, str) and dtypes == "all"
    chosen = FLOATS if is_all else [as_dtype(each) for each in listed(caller, "dtypes", dtypes)]
    for dtype in chosen:
        if not dtype.is_floating_point:
            raise TypeError(
                f"{caller}: {dtype.name} has no gradients; use float16, float32 or float64"
            )
    return list(dict.fromkeys(dtype.dtype for dtype in chosen))


def listed(caller: str, what: str, given: Any) -> list[Any]:
    is_several = isinstance(given, Iterable) and not isinstance(given, str)
    items = list(given) if is_several else [given]
    if not items:
        raise ValueError(f'{caller}: {what} is empty; name at least one, or pass "all"')
    return items


def read_seed(caller: str, seed: int) -> int:
    return as_int(caller, "the seed", seed) % 2**64

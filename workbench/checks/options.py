"""Reading the options that the user passed."""

import math
from collections.abc import Iterable
from typing import Any, TypeAlias

from workbench.backends.protocol import HostDType
from workbench.basics.dtypes import FLOATS, DTypeLike, as_dtype
from workbench.basics.placement import DeviceLike
from workbench.frameworks import NATIVE
from workbench.frameworks.protocol import Framework
from workbench.ops.arguments import as_int

DevicesLike: TypeAlias = DeviceLike | Iterable[DeviceLike]
DTypesLike: TypeAlias = DTypeLike | Iterable[DTypeLike]


def read_devices(caller: str, devices: DevicesLike, framework: Framework = NATIVE) -> list[str]:
    if isinstance(devices, str) and devices == "all":
        return framework.all_devices()
    return list(dict.fromkeys(map(framework.device_name, listed(caller, "devices", devices))))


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


def read_max_calls(max_calls: int | None) -> float:
    if max_calls is None:
        return math.inf
    if (limit := as_int("gradcheck", "max_calls", max_calls)) < 1:
        raise ValueError(
            f"gradcheck: max_calls must be at least 1, or None for no limit, got {limit}"
        )
    return limit


def read_globs(wrt: str | Iterable[str] | None) -> list[str] | None:
    if wrt is None:
        return None
    globs = list(wrt) if isinstance(wrt, list | tuple | set) else [wrt]
    if not globs or not all(isinstance(each, str) for each in globs):
        raise TypeError(
            'gradcheck: wrt must be a name or a list of names, as in wrt="blocks.3.*", '
            f"got {wrt!r:.60}"
        )
    return globs  # type: ignore[return-value]

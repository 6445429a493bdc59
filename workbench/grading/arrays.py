"""Calling code on the kind of array that it was written for, and reading what it returns."""

import sys
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from workbench.grading.inputs import Arrays
from workbench.tensors.creation import tensor

Convert: TypeAlias = Callable[[NDArray[Any]], Any]


def to_numpy(values: NDArray[Any]) -> Any:
    return np.array(values)


def to_workbench(values: NDArray[Any]) -> Any:
    return tensor(values, dtype=values.dtype, device="cpu")


def to_torch(values: NDArray[Any]) -> Any:
    return sys.modules["torch"].from_numpy(np.array(values))


def tensor_kinds() -> list[Convert]:
    """Code that has not imported PyTorch is not written in it."""
    return [to_workbench, to_torch] if "torch" in sys.modules else [to_workbench]


def listed(result: Any) -> list[Any]:
    return list(result) if isinstance(result, tuple | list) else [result]


def on_host(value: Any) -> NDArray[Any]:
    return np.asarray(value.detach().numpy() if hasattr(value, "detach") else value)


def float_arrays(outputs: list[Any]) -> Arrays:
    """As in gradcheck, outputs such as the indices of a maximum are passed over."""
    return [y for y in map(on_host, outputs) if y.dtype.kind == "f"]

"""Calling code on the kind of array that it was written for, and reading what it returns."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.frameworks import NATIVE, owner_of
from workbench.frameworks.protocol import Framework
from workbench.grading.inputs import Arrays


def convert(values: NDArray[Any], framework: Framework = NATIVE) -> Any:
    return framework.from_host(np.array(values), "cpu")


def listed(result: Any) -> list[Any]:
    return list(result) if isinstance(result, tuple | list) else [result]


def on_host(value: Any) -> NDArray[Any]:
    owner = owner_of(value)
    return owner.value(value).numpy() if owner and owner.is_tensor(value) else np.asarray(value)


def float_arrays(outputs: list[Any]) -> Arrays:
    """As in gradcheck, outputs such as the indices of a maximum are passed over."""
    return [y for y in map(on_host, outputs) if y.dtype.kind == "f"]

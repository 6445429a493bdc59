"""The notebook's variables that the side panel lists."""

import sys
from collections.abc import Mapping
from typing import Any

from workbench.checks.report import Report
from workbench.checks.table import tally
from workbench.recording import Recording
from workbench.recording.wording import device_label
from workbench.tensors.tensor import Tensor
from workbench.views.presenter import Json


def describe_variables(namespace: Mapping[str, object]) -> list[Json]:
    """No element is read and no graph is walked, so that this can follow every cell."""
    return [
        {"name": name, **description}
        for name, value in list(namespace.items())
        # IPython keeps results under names such as _ and _7.
        if not name.startswith("_") and (description := _describe(value))
    ]


def is_any_tensor(value: object) -> bool:
    """By type and not by isinstance, which would run the code of a lazy proxy's __class__."""
    return issubclass(type(value), (Tensor, getattr(sys.modules.get("torch"), "Tensor", Tensor)))


def _describe(value: Any) -> Json | None:
    if is_any_tensor(value):
        return {"group": "tensors", "mark": _place_in_graph(value), "detail": tensor_facts(value)}
    if issubclass(type(value), Recording):
        return {"group": "recordings", "mark": "", "detail": value.headline}
    if issubclass(type(value), Report):
        return {"group": "reports", "mark": value.verdict, "detail": tally(value.rows)}
    return None


def tensor_facts(x: Any) -> str:
    """Such as "(4, 8) · float32 · cpu"."""
    shape = "nested" if getattr(x, "is_nested", False) else str(tuple(x.shape) or "scalar")
    dtype = x.dtype.name if isinstance(x, Tensor) else str(x.dtype)
    device = device_label(x.device, isinstance(x, Tensor) and x._backend.is_software)
    return f"{shape} · {dtype} · {device}"


def _place_in_graph(x: Any) -> str:
    if x.grad_fn is not None:
        return str(x.grad_fn.name())
    return "leaf" if x.requires_grad else ""

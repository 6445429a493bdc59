"""Modules that have moved. A pickle names a class or function by the module that it was in."""

import sys
from functools import partial
from types import ModuleType
from typing import Any

MOVED = {
    **{name: f"basics.{name}" for name in ("dtypes", "placement")},
    **{name: f"tensors.{name}" for name in ("creation", "exchange", "generator", "printing")},
    **{name: f"tensors.{name}" for name in ("resampling", "sampling", "tensor")},
    "ops.blends": "ops.ternary",
    "serialization": "files.serialization",
}


def keep_released_paths() -> None:
    for old, new in MOVED.items():
        module = sys.modules[f"workbench.{old}"] = ModuleType(f"workbench.{old}")
        vars(module)["__getattr__"] = partial(_look_up, f"workbench.{new}")


def _look_up(module: str, name: str) -> Any:
    if name.startswith("__"):  # Tools ask every module for its __file__, and must import nothing.
        raise AttributeError(name)
    return getattr(__import__(module, fromlist=[name]), name)

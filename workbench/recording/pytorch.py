"""Telling when `record` has been given PyTorch's tensors, without importing PyTorch."""

import importlib
import sys
from collections.abc import Callable, Sequence
from typing import Any, Protocol, cast

from workbench.recording.recording import Recording


class Recorder(Protocol):
    def record_output(self, output: object, upstream: object) -> Recording: ...

    def record_function(
        self, function: Callable[..., Any], inputs: Sequence[object], upstream: object
    ) -> Recording: ...


def belongs_to_pytorch(*things: object) -> bool:
    """Whether any is a PyTorch tensor or module, or a tuple or list with one in it."""
    torch = sys.modules.get("torch")  # A library that has not been imported has no tensors.
    return torch is not None and any(
        isinstance(each, torch.Tensor | torch.nn.Module)
        for thing in things
        for each in (thing if isinstance(thing, tuple | list) else [thing])
    )


def recorder() -> Recorder:
    # By name, since the adapter is built on this package.
    return cast(Recorder, importlib.import_module("workbench.interop.torch_graph.capture"))

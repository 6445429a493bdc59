"""Watching PyTorch's forward pass, for what its nodes do not keep: lines, modules and outputs."""

import bisect
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook
from torch.overrides import TorchFunctionMode

import workbench
from workbench.interop.torch_graph.rules import is_leaf
from workbench.interop.torch_graph.values import Copies
from workbench.recording.capture import parameter_names
from workbench.recording.nodes import ModuleCall, Source
from workbench.recording.values import Value

Calls = tuple[tuple[torch.nn.Module, ModuleCall], ...]
Place = tuple[Source, Calls]

_NOWHERE: Place = Source("", 0, ""), ()
_LIBRARIES = tuple(os.path.dirname(each.__file__ or "") + os.sep for each in (torch, workbench))


class Trace(TorchFunctionMode):  # type: ignore[misc]  # mypy is not shown PyTorch.
    """Empty unless it has `run` a function."""

    def __init__(self, copies: Copies) -> None:
        super().__init__()
        self._copies = copies
        self.function: Any = None
        self.named_inputs: list[tuple[str, Any]] = []
        self.called: list[torch.nn.Module] = []
        self.results: dict[tuple[Any, int], Value] = {}
        self._under_way: Calls = ()
        # PyTorch numbers its nodes. Those from _numbers[i] up to the next were made at _places[i].
        self._numbers = [_next_number()]
        self._places: list[Place] = []

    def run(self, function: Callable[..., Any], inputs: Sequence[object]) -> object:
        with ExitStack() as stack:
            stack.enter_context(torch.enable_grad())
            arguments = _stand_ins(inputs)
            self.function = function
            is_module = isinstance(function, torch.nn.Module)
            names = parameter_names(self.function.forward if is_module else function)
            self.named_inputs = [(names[at], x) for at, x in enumerate(arguments) if at in names]
            stack.callback(register_module_forward_pre_hook(self._enter_module).remove)
            stack.callback(
                register_module_forward_hook(self._leave_module, always_call=True).remove
            )
            stack.enter_context(self)
            return function(*arguments)

    def places(self, graph: Sequence[Any]) -> dict[Any, Place]:
        """A leaf has the place of its first use."""
        places: dict[Any, Place] = {}
        for node in reversed(graph):
            if not is_leaf(node):
                at = bisect.bisect_right(self._numbers, node._sequence_nr()) - 1
                places[node] = self._places[at] if 0 <= at < len(self._places) else _NOWHERE
            places.setdefault(node, _NOWHERE)
            places |= {fed: places[node] for fed, _ in node.next_functions if is_leaf(fed)}
        return places

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if (number := _next_number()) != self._numbers[-1]:
            self._numbers.append(number)
            self._places.append((_users_line(), self._under_way))
            for y in result if isinstance(result, tuple | list) else [result]:
                if isinstance(y, torch.Tensor) and y.grad_fn is not None:
                    self.results[y.grad_fn, y.output_nr] = self._copies.of(y)
        return result

    def _enter_module(self, module: torch.nn.Module, _: object) -> None:
        call = ModuleCall("", type(module).__name__, len(self.called))
        self.called.append(module)
        self._under_way = (*self._under_way, (module, call))

    def _leave_module(self, *_: object) -> None:
        self._under_way = self._under_way[:-1]


def _next_number() -> int:
    return int(torch._C._autograd._get_sequence_nr())


def _users_line() -> Source:
    frame = sys._getframe()
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_LIBRARIES):
        frame = frame.f_back
    return Source.at(frame.f_code.co_filename, frame.f_lineno)


def _stand_ins(inputs: Sequence[object]) -> list[object]:
    """Copies of the inputs, so that the graph starts at them and writes do not get out.

    If no input requires a gradient, every float tensor does: there might be nothing to see.
    """
    arguments = [torch.tensor(x) if isinstance(x, np.ndarray) else x for x in inputs]
    track_all = not any(isinstance(x, torch.Tensor) and x.requires_grad for x in arguments)
    return [
        x.detach().clone().requires_grad_(x.requires_grad or (track_all and x.is_floating_point()))
        if isinstance(x, torch.Tensor)
        else x
        for x in arguments
    ]

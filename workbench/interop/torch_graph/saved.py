"""What PyTorch's nodes saved: tensors, and the plain arguments of their calls."""

from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

import torch
import torch.utils.checkpoint

from workbench.interop.torch_graph.rules import input_names
from workbench.interop.torch_graph.values import Copies, dtype_name
from workbench.recording.host_copy import HostCopy
from workbench.recording.values import Value

FREED = (
    "PyTorch freed the saved tensors in backward(), so only the structure is left. To see values, "
    "record before calling backward(), or pass it retain_graph=True."
)
OVERWRITTEN = (
    "A saved tensor has been changed in place since, as by optimizer.step(), so PyTorch will not "
    "read it. Record before the change, or run the forward pass again."
)
_PREFIX = "_saved_"


class SavedReader:
    def __init__(self, graph: list[Any], copies: Copies) -> None:
        self._copies = copies
        self.saved: dict[Any, dict[str, Value]] = {node: {} for node in graph}
        self.settings: dict[Any, dict[str, object]] = {node: {} for node in graph}
        self.blocked: set[Any] = set()  # The nodes with a tensor that could not be read.
        self.notes: list[str] = []
        self.restored_by: dict[Any, int] = {}

        # Within a group, a checkpoint runs its function again once, and not for every tensor.
        with getattr(torch.utils.checkpoint, "GraphExecGroup", nullcontext)():
            for node in graph:
                self._read(node)
        last_nodes: dict[object, int] = {}
        for position in reversed(range(len(graph))):
            if checkpoint := _checkpoint_of(graph[position]):
                self.restored_by[graph[position]] = last_nodes.setdefault(checkpoint, position)

    def _read(self, node: Any) -> None:
        if isinstance(node, torch.autograd.function.BackwardCFunction):
            attributes = {"saved_tensors": "saved"}
            for name, kept in vars(node).items():
                if not name.startswith("_"):
                    self._keep(node, name, kept)
        else:
            names = [each.removeprefix(_PREFIX) for each in _starting(node, _PREFIX)]
            inputs = [name for name in input_names(node) if name in names]
            attributes = {_PREFIX + name: name for name in (*inputs, *names)}  # Inputs first.
        for attribute, name in attributes.items():
            try:
                self._keep(node, name, getattr(node, attribute))
            except RuntimeError as error:
                self._lose(node, name, error)

    def _keep(self, node: Any, name: str, kept: object) -> None:
        if isinstance(kept, torch.Tensor):
            self.saved[node][name] = self._copies.of(kept)
        elif isinstance(kept, tuple | list) and any(isinstance(x, torch.Tensor) for x in kept):
            for at, each in enumerate(kept):
                self._keep(node, f"{name}[{at}]", each)
        # Sizes and strides, which are named "sym", say no more than the shapes in the drawing.
        elif kept is not None and "_sym_" not in name and (plain := _plain(kept)) != ():
            self.settings[node][name] = plain

    def _lose(self, node: Any, name: str, error: RuntimeError) -> None:
        self.blocked.add(node)
        reason = str(error).strip().partition("\n")[0]
        if "a second time" in reason:
            self.notes.append(FREED)
        elif "inplace operation" in reason:
            self.notes.append(OVERWRITTEN)
        else:
            self.notes.append(f"PyTorch could not read a saved tensor: {reason}")
        if known := _metadata_of(node, name):
            shape, dtype, device = tuple(known.shape), dtype_name(known.dtype), str(known.device)
            self.saved[node][name] = HostCopy.of(shape, dtype, device)
        else:
            self.settings[node][name] = "released"


def _starting(node: Any, prefix: str) -> Iterator[str]:
    return (name for name in dir(type(node)) if name.startswith(prefix))


def _metadata_of(node: Any, name: str) -> Any:
    """A freed tensor forgets even its shape. The graph knows that of an input or the output."""
    if name == "result":
        return node._input_metadata[0]
    for input, (fed, output) in zip(input_names(node), node.next_functions, strict=False):
        if input == name and fed is not None:
            return fed._input_metadata[output]
    return None


def _checkpoint_of(node: Any) -> object | None:
    """All that one checkpoint dropped is brought back by one hook, which thus identifies it."""
    for attribute in _starting(node, "_raw_saved_"):
        try:
            raw = getattr(node, attribute)
        except RuntimeError:  # It was freed, which the notes say already.
            continue
        for each in raw if isinstance(raw, tuple) else [raw]:
            hook = getattr(each, "unpack_hook", None)
            if getattr(hook, "__module__", None) == torch.utils.checkpoint.__name__:
                return hook
    return None


def _plain(setting: object) -> object:
    if isinstance(setting, int) and setting >= 2**63:
        return setting - 2**64  # PyTorch hands out dim=-1 as an unsigned number.
    if setting is None or isinstance(setting, int | float | str):
        return setting
    if isinstance(setting, tuple | list):
        return tuple(map(_plain, setting))
    return str(setting)

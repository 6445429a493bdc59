"""What PyTorch's nodes saved: tensors, and the plain arguments of their calls."""

import functools
from collections.abc import Hashable
from contextlib import nullcontext
from typing import Any

import torch
import torch.utils.checkpoint

from workbench.frameworks.torch.rules import input_names
from workbench.frameworks.torch.values import Copies, dtype_name
from workbench.frameworks.trace import Step, plain
from workbench.frameworks.values import HostCopy

FREED = (
    "PyTorch freed the saved tensors in backward(), so only the structure is left. To see values, "
    "record before calling backward(), or pass it retain_graph=True."
)
OVERWRITTEN = (
    "A saved tensor has been changed in place since, as by optimizer.step(), so PyTorch will not "
    "read it. Record before the change, or run the forward pass again."
)
_PREFIX = "_saved_"


def read_saved(graph: list[Step], copies: Copies) -> list[str]:
    """Fill in what each step saved. Returns notes on what could not be read."""
    notes: list[str] = []
    # Within a group, a checkpoint runs its function again once, and not for every tensor.
    with getattr(torch.utils.checkpoint, "GraphExecGroup", nullcontext)():
        for step in graph:
            for attribute, name in _attributes(step.node).items():
                try:
                    _keep(step, name, getattr(step.node, attribute), copies)
                except RuntimeError as error:
                    notes.append(_lose(step, name, error))
    last_steps: dict[object, Step] = {}
    for step in reversed(graph):
        if checkpoint := _checkpoint_of(step.node):
            step.restored_by = last_steps.setdefault(checkpoint, step)
    return notes


def _attributes(node: Any) -> dict[str, str]:
    """Those that hold what the node kept, each with the name to show."""
    if isinstance(node, torch.autograd.function.BackwardCFunction):
        own = {name: name for name in vars(node) if not name.startswith("_")}
        return own | {"saved_tensors": "saved"}
    names = [each.removeprefix(_PREFIX) for each in _starting(node.__class__, _PREFIX)]
    inputs = [name for name in input_names(node) if name in names]
    return {_PREFIX + name: name for name in (*inputs, *names)}  # Inputs first.


def _keep(step: Step, name: str, kept: object, copies: Copies) -> None:
    if isinstance(kept, torch.Tensor):
        step.saved[name] = copies.of(kept)
    elif isinstance(kept, tuple | list) and any(isinstance(x, torch.Tensor) for x in kept):
        for at, each in enumerate(kept):
            _keep(step, f"{name}[{at}]", each, copies)
    # Sizes and strides, which are named "sym", say no more than the shapes in the drawing.
    elif kept is not None and "_sym_" not in name and (setting := _signed(plain(kept))) != ():
        step.settings[name] = setting


def _lose(step: Step, name: str, error: RuntimeError) -> str:
    step.is_blocked = True
    if known := _metadata_of(step.node, name):
        step.saved[name] = HostCopy.of(
            tuple(known.shape), dtype_name(known.dtype), str(known.device)
        )
    else:
        step.settings[name] = "released"
    reason = str(error).strip().partition("\n")[0]  # PyTorch raises one type for every cause.
    if "a second time" in reason:
        return FREED
    if "inplace operation" in reason:
        return OVERWRITTEN
    return f"PyTorch could not read a saved tensor: {reason}"


@functools.lru_cache(1024)  # PyTorch has fewer kinds of node than this.
def _starting(kind: Hashable, prefix: str) -> list[str]:
    return [name for name in dir(kind) if name.startswith(prefix)]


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
    for attribute in _starting(node.__class__, "_raw_saved_"):
        try:
            raw = getattr(node, attribute)
        except RuntimeError:  # It was freed, which the notes say already.
            continue
        for each in raw if isinstance(raw, tuple) else [raw]:
            hook = getattr(each, "unpack_hook", None)
            if getattr(hook, "__module__", None) == torch.utils.checkpoint.__name__:
                return hook
    return None


def _signed(setting: object) -> object:
    """PyTorch hands out dim=-1 as an unsigned number."""
    if isinstance(setting, tuple):
        return tuple(map(_signed, setting))
    return setting - 2**64 if isinstance(setting, int) and setting >= 2**63 else setting

"""Which graph nodes each call of a module made, so that a drawing can fold them into one box."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, NamedTuple

from workbench.autograd.graph import GradFn, next_serial_number
from workbench.autograd.variable import is_tensor

if TYPE_CHECKING:
    from workbench.nn.modules.module import Module


class Call(NamedTuple):
    serial_numbers: range
    kind: str
    module: weakref.ref[Module]  # Weak, since a module may keep its own output.


# Kept with the nodes of the outputs, so that a call is forgotten together with its graph.
calls_ending_at: weakref.WeakKeyDictionary[GradFn, list[Call]] = weakref.WeakKeyDictionary()


def note_call(module: Module, first: int, output: object) -> None:
    """`module` has just returned `output`. `first` is a serial number from before the call."""
    if isinstance(output, tuple | list | dict):
        for each in output.values() if isinstance(output, dict) else output:
            note_call(module, first, each)
    elif is_tensor(output) and (node := output._node) and node.serial_number > first:
        call = Call(range(first, next_serial_number()), type(module).__name__, weakref.ref(module))
        calls_ending_at.setdefault(node, []).append(call)

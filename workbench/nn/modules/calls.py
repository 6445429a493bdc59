"""Which graph nodes each call of a module made, so that a drawing can fold them into one box."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, NamedTuple

from workbench.autograd.graph import GradFn, next_serial_number
from workbench.autograd.variable import is_tensor
from workbench.basics.trees import leaves

if TYPE_CHECKING:
    from workbench.nn.modules.module import Module


class ModuleCall(NamedTuple):
    serial_numbers: range
    kind: str
    module: weakref.ref[Module]  # Weak, since a module may keep its own output.


# Kept with the nodes of the outputs, so that a call is forgotten together with its graph.
calls_ending_at: weakref.WeakKeyDictionary[GradFn, list[ModuleCall]] = weakref.WeakKeyDictionary()


def note_call(module: Module, first: int, output: object) -> None:
    """`module` has just returned `output`. `first` is a serial number from before the call."""
    for y in [output] if is_tensor(output) else leaves(output, is_tensor):
        if (node := y._node) and node.serial_number > first:
            numbers = range(first, next_serial_number())
            call = ModuleCall(numbers, type(module).__name__, weakref.ref(module))
            calls_ending_at.setdefault(node, []).append(call)

"""The user's own names for nodes and modules: from their variables, or else from their code."""

import dis
import inspect
import itertools
import sys
from collections.abc import Iterator, Sequence
from types import CodeType, FrameType
from typing import Any

from workbench.autograd.graph import AccumulateGrad, GradFn
from workbench.autograd.source import CallSite, user_frame
from workbench.nn.modules.calls import calls_ending_at
from workbench.nn.modules.module import Module
from workbench.recording.nodes import ModuleCall
from workbench.tensors.tensor import Tensor

MOST_ITEMS = 200  # Of one list or dict. A longer one is likely to be a data set.
_STORES = ("STORE_FAST", "STORE_NAME", "STORE_GLOBAL", "STORE_DEREF")


class Names:
    def __init__(
        self, graph: Sequence[GradFn], outputs: Sequence[Tensor], function: object
    ) -> None:
        variables = list(_variables(function))
        self._calls = sorted(
            {
                call.serial_numbers.start: call
                for node in graph
                for call in calls_ending_at.get(node, ())
            }.values(),
            key=lambda call: call.serial_numbers.start,
        )
        self._module_names: dict[int, str] = {}
        parameters = self._name_modules(variables)

        tensors = [(name, x) for name, x in variables if isinstance(x, Tensor)]
        leaves = [node.variable for node in graph if isinstance(node, AccumulateGrad)]
        chosen = [(str(x.name), x) for x in (*outputs, *leaves, *(x for _, x in tensors)) if x.name]
        found: dict[GradFn, str] = {}
        for name, x in (*chosen, *parameters, *tensors):
            if node := x._node or (x._accumulator() if x._accumulator else None):
                found.setdefault(node, name)
        # Of several outputs, a variable holds only one, and the assignment names them all.
        assigned = _assigned(graph)
        self.labels = assigned | found | {n: s for n, s in assigned.items() if len(n.outputs) > 1}

    def modules(self, graph: Sequence[GradFn]) -> Iterator[tuple[ModuleCall, ...]]:
        """For each op, the calls of modules that were under way when it was made."""
        upcoming = list(enumerate(self._calls))[::-1]
        stack: tuple[ModuleCall, ...] = ()
        serial = 0
        for node in graph:
            serial = serial if isinstance(node, AccumulateGrad) else node.serial_number
            while stack and serial not in self._calls[stack[-1].number].serial_numbers:
                stack = stack[:-1]
            while upcoming and upcoming[-1][1].serial_numbers.start < serial:
                number, call = upcoming.pop()
                name = self._module_names.get(id(call.module()), "")
                stack = (*stack, ModuleCall(name, call.kind, number))
            yield stack

    def _name_modules(self, variables: list[tuple[str, object]]) -> list[tuple[str, Tensor]]:
        """Name the modules that were called, and return the names of their parameters."""
        called = {id(m): m for call in self._calls if (m := call.module()) is not None}
        held = {id(m): (name, m) for name, m in reversed(variables) if isinstance(m, Module)}
        candidates = [*held.values(), *(("", m) for key, m in called.items() if key not in held)]
        inner = {id(m) for _, module in candidates for m in module.modules() if m is not module}
        outermost = [(name, module) for name, module in candidates if id(module) not in inner]
        models = [
            module
            for _, module in outermost
            if any(id(m) in called for m in module.modules()) and list(module.parameters())
        ]

        parameters: list[tuple[str, Tensor]] = []
        for variable, module in outermost:
            # With one model, its own name would only be noise before each of its layers.
            stands_alone = len(models) == 1 and module is models[0] and list(module.children())
            prefix = "" if stands_alone else variable
            self._module_names.setdefault(id(module), variable)
            for name, child in module.named_modules(prefix=prefix):
                self._module_names.setdefault(id(child), name)
            parameters += module.named_parameters(prefix=prefix)
        return parameters


def variables_in_scope(function: object = None) -> list[tuple[str, Any]]:
    """What the caller of `record` can name, nearest scope first, and then `function`'s globals."""
    frame, _ = user_frame()
    scopes = [_locals_of(frame), frame.f_globals, vars(sys.modules["__main__"])]
    if inspect.isfunction(function):
        scopes.append(function.__globals__)
    return [
        (name, value)
        for scope in {id(scope): scope for scope in scopes}.values()
        for name, value in list(scope.items())
        if isinstance(name, str) and not name.startswith("_") and name not in ("In", "Out")
    ]


def _variables(function: object) -> Iterator[tuple[str, object]]:
    """The tensors and modules in scope, and those one level into lists and dicts."""
    named = variables_in_scope(function)
    # By type, since isinstance would ask each object for its __class__, and wake lazy proxies.
    yield from (each for each in named if issubclass(type(each[1]), Tensor | Module))
    for name, value in named:
        if type(value) in (list, tuple, dict):
            items = value.items() if isinstance(value, dict) else enumerate(value)
            for key, item in itertools.islice(items, MOST_ITEMS):
                if issubclass(type(item), Tensor | Module):
                    yield f"{name}[{key!r}]", item


def _locals_of(frame: FrameType) -> dict[str, Any]:
    snapshot = frame.f_locals
    copy = dict(snapshot)
    # Before Python 3.13 a function keeps that snapshot, and with it whatever it goes on to delete.
    is_function = frame.f_code.co_flags & inspect.CO_OPTIMIZED
    if is_function and isinstance(snapshot, dict) and frame.f_trace is None:
        snapshot.clear()
    return copy


def _assigned(graph: Sequence[GradFn]) -> dict[GradFn, str]:
    """Names that were assigned to results, even in a function that has since returned."""
    ops = [node for node in graph if not isinstance(node, AccumulateGrad)]
    stores: dict[int, dict[int, str]] = {}
    names: dict[GradFn, str] = {}
    # One call can make many nodes, and only the last of them is its result.
    for _, run in itertools.groupby(ops, lambda node: _identity(node._call_site)):
        *_, result = run
        code, offset = result._call_site
        if id(code) not in stores:
            stores[id(code)] = _stores(code)
        if name := stores[id(code)].get(offset):
            names[result] = name
    return names


def _identity(site: CallSite) -> tuple[int, int]:
    return id(site[0]), site[1]  # Comparing code objects would compare all that is in them.


def _stores(code: CodeType) -> dict[int, str]:
    """For each offset in an instruction whose result goes straight into a variable, its name."""
    instructions = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
    stores: dict[int, str] = {}
    for at, (this, following) in enumerate(itertools.pairwise(instructions)):
        targets = [following]
        if following.opname == "UNPACK_SEQUENCE":
            targets = instructions[at + 2 : at + 2 + following.argval]
        if all(each.opname.startswith(_STORES) for each in targets):
            # From Python 3.13, a store can be fused with the next instruction, and names both.
            names = [each.argrepr.partition(",")[0] for each in targets]
            if not all(name.startswith("_") for name in names):
                stores |= dict.fromkeys(range(this.offset, following.offset), ", ".join(names))
    return stores

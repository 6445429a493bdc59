"""Finding the tensors, modules and generators that a function reaches without being given them."""

import dis
import random
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from types import CellType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from workbench.checks.subjects.isolation import registers_of
from workbench.checks.subjects.libraries import Library
from workbench.checks.subjects.nesting import leaves_of
from workbench.tensors.generator import Generator

# A function may name something huge, such as a data set. What is not found simply stays as it is.
MOST_OBJECTS = 20_000
LONGEST_CONTAINER = 1000
_LIBRARIES = frozenset({"workbench", "torch", "jax", "numpy", *sys.stdlib_module_names})


class Slot(NamedTuple):
    """A variable, attribute or item, and what it held when it was found."""

    name: str
    value: Any
    assign: Callable[[Any], None] | None  # None where the value cannot be replaced.


class Surroundings(NamedTuple):
    slots: list[Slot]  # Each can be assigned, and holds a tensor or a tuple with some.
    modules: list[Any]
    generators: list[Any]


def surroundings_of(roots: Sequence[Any], library: Library) -> Surroundings:
    """Search breadth first through closures, globals, defaults, attributes and containers."""
    found, seen = Surroundings([], [], []), dict[int, object]()
    waiting = deque(Slot("", root, None) for root in roots)
    while waiting:
        slot = waiting.popleft()
        value = slot.value
        if library.needs_stand_in(value) or _is_tuple_of_tensors(value, library):
            if slot.assign:
                found.slots.append(slot)
        elif id(value) not in seen and (len(seen) < MOST_OBJECTS or library.is_module(value)):
            seen[id(value)] = value  # Held, so that nothing else can take its id.
            if library.is_module(value):
                found.modules.append(value)
                for register in registers_of(value):
                    seen[id(register)] = register
                    waiting += _entries(register)
                waiting.append(Slot("", type(value), None))
            elif _is_generator(value):
                found.generators.append(value)
            else:
                waiting += _slots_in(value)
    return found


def _is_tuple_of_tensors(value: object, library: Library) -> bool:
    """A tuple's items cannot be assigned, so it is replaced as a whole."""
    return (
        isinstance(value, tuple)
        and 0 < len(value) <= LONGEST_CONTAINER
        and any(map(library.needs_stand_in, value))
        and not any(isinstance(item, dict | list) or callable(item) for item in leaves_of(value))
    )


def _is_generator(value: object) -> bool:
    torch = sys.modules.get("torch")
    kinds = (Generator, np.random.Generator, np.random.RandomState, random.Random)
    is_stateless = isinstance(value, random.SystemRandom)
    return isinstance(value, (*kinds, torch.Generator) if torch else kinds) and not is_stateless


def _slots_in(value: Any) -> Iterator[Slot]:
    if isinstance(value, dict | list | tuple) and len(value) > LONGEST_CONTAINER:
        return
    if isinstance(value, dict):
        yield from _entries(value)
    elif isinstance(value, list):
        yield from (Slot(str(i), x, partial(_set_item, value, i)) for i, x in enumerate(value))
    elif isinstance(value, FunctionType):
        yield from _variables(value)
    else:
        yield from (Slot("", part, None) for part in _parts(value))


def _parts(value: Any) -> Sequence[Any]:
    if isinstance(value, tuple):
        return value
    if isinstance(value, MethodType):
        return value.__self__, value.__func__
    if isinstance(value, staticmethod | classmethod):
        return (value.__func__,)
    if isinstance(value, partial):
        return value.func, value.args, value.keywords
    if isinstance(value, type):
        return [*vars(value).values(), *value.__bases__] if _is_users(value) else ()
    if isinstance(value, SimpleNamespace):
        return (vars(value),)
    if _is_users(type(value)) and not isinstance(value, ModuleType):
        return getattr(value, "__dict__", None), type(value)
    return ()


def _entries(mapping: dict[Any, Any]) -> list[Slot]:
    return [Slot(str(key), x, partial(mapping.__setitem__, key)) for key, x in mapping.items()]


def _set_item(items: list[Any], position: int, value: Any) -> None:
    if position < len(items):  # The function may have shortened the list.
        items[position] = value


def _variables(function: FunctionType) -> Iterator[Slot]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        if cell != CellType():  # A variable that has no value yet equals an empty cell.
            yield Slot(name, cell.cell_contents, partial(setattr, cell, "cell_contents"))
    if _is_users(function):
        yield Slot("default", function.__defaults__, partial(setattr, function, "__defaults__"))
        yield Slot("", function.__kwdefaults__, None)
        scope = function.__globals__
        for name in dict.fromkeys(_global_names(function.__code__)):
            if name in scope:
                yield Slot(name, scope[name], partial(scope.__setitem__, name))


def _global_names(code: CodeType) -> Iterator[str]:
    yield from (step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _global_names(constant)


def _is_users(definition: FunctionType | type) -> bool:
    """Whether a function or class is not from a library, whose insides are best left alone."""
    module = str(definition.__module__)
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    is_installed = "site-packages" in file or "dist-packages" in file
    return module == "__main__" or not (module.partition(".")[0] in _LIBRARIES or is_installed)

"""Telling a student's code from the libraries that it calls."""

import inspect
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import CodeType, ModuleType, TracebackType
from typing import Any

_LIBRARIES = tuple(f"{x}{os.sep}" for x in (Path(__file__).parents[1], Path(os.__file__).parent))


def is_own(code: CodeType) -> bool:
    file = code.co_filename
    return not file.startswith((*_LIBRARIES, "<frozen ")) and "-packages" not in file


def own_entries(error: Exception) -> list[TracebackType]:
    """The part of the traceback that is in the student's code, outermost first."""
    entries, entry = [], error.__traceback__
    while entry:
        if is_own(entry.tb_frame.f_code):
            entries.append(entry)
        entry = entry.tb_next
    return entries


def names_read_by(code: CodeType) -> set[str]:
    """Globals, attributes and imports, those of its inner functions included."""
    inner = (names_read_by(each) for each in code.co_consts if isinstance(each, CodeType))
    return set(code.co_names).union(*inner)


def uses(answer: Any, *packages: str) -> bool:
    """Whether the answer, or a helper of the student's that it calls, refers to such a package."""
    waiting, seen = [answer], dict[int, Any]()  # What is kept alive keeps its id.
    while waiting:
        if id(thing := waiting.pop()) in seen:
            continue
        seen[id(thing)] = thing
        if inspect.isfunction(thing) and is_own(thing.__code__):
            names = names_read_by(thing.__code__)
            if any(name.partition(".")[0] in packages for name in names):
                return True
            waiting += _read_by(thing, names)
        elif any(home.partition(".")[0] in packages for home in _homes(thing)):
            return True
        elif isinstance(thing, partial):
            waiting.append(thing.func)
        elif isinstance(thing, tuple) and thing is answer:
            waiting += thing
        elif isinstance(thing, type) and thing is answer:
            waiting += [getattr(thing, name) for base in thing.__mro__ for name in vars(base)]
    return False


def _read_by(function: Any, names: set[str]) -> Iterator[Any]:
    found = [function.__globals__[name] for name in names if name in function.__globals__]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # It is still empty.
            found.append(cell.cell_contents)
    for each in found:
        yield each
        if isinstance(each, ModuleType):  # As in helpers.sigmoid(x).
            yield from (vars(each)[name] for name in names & vars(each).keys())


def _homes(thing: Any) -> list[str]:
    if isinstance(thing, ModuleType):
        return [thing.__name__]
    if inspect.isfunction(thing):  # A wrapper takes the __module__ of what it wraps.
        return [str(thing.__globals__.get("__name__"))]
    return [type(thing).__module__]

"""Where in the user's program a step was taken: on which line, and inside which modules."""

import inspect
import linecache
import os
import sys
import textwrap
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from types import CodeType, FrameType, ModuleType
from typing import Any, NamedTuple, Self

from workbench.autograd.source import CallSite, locate


class Source(NamedTuple):
    """Some code, and where it starts."""

    file: str
    line: int
    text: str

    @classmethod
    def at(cls, file: str, line: int) -> Self:
        return cls(file, line, linecache.getline(file, line).strip())


def source_of(*functions: Any) -> Source | None:
    try:
        found = [inspect.getsourcelines(function) for function in functions]
        file = inspect.unwrap(functions[0]).__code__.co_filename
    except (OSError, TypeError, IndexError, AttributeError):  # As for code typed at a prompt.
        return None
    text = "\n".join(textwrap.dedent("".join(lines)) for lines, _ in found)
    return Source(file, found[0][1], text.rstrip())


@dataclass(frozen=True, eq=False, slots=True)
class Visit:
    """One call of a module."""

    module: Any  # None once it is gone.
    kind: str
    path: str | None = None  # Only where a module knows its own.


class Place(NamedTuple):
    site: CallSite | None = None
    visits: tuple[Visit, ...] = ()  # Outermost first.
    is_inside: bool = True  # False if no line of the user's is within the traced call.
    site_in_module: CallSite | None = None  # The innermost module's own line, whoever wrote it.

    @property
    def source(self) -> Source:
        return Source.at(*locate(self.site)) if self.site else Source("", 0, "")


class Locator:
    """Reads a step's place off Python's stack. That needs no hook in any module."""

    def __init__(
        self, libraries: Iterable[ModuleType], visit: Callable[[Any], Visit | None]
    ) -> None:
        """Lines in the `libraries` are not the user's. `visit` is asked about each `self`."""
        files = [each.__file__ or "" for each in (*libraries, sys.modules["workbench"])]
        self._folders = tuple(os.path.dirname(file) + os.sep for file in files)
        self._visit = visit
        self._visits: dict[FrameType, Visit | None] = {}  # For the methods under way.
        self.entry: FrameType | None = None  # The frame that made the traced call.

    def is_users(self, file: str) -> bool:
        return not file.startswith(self._folders)

    def here(self) -> Place:
        site, methods, is_inside = None, [], True
        frame: FrameType | None = sys._getframe(1)
        while frame is not None:
            code = frame.f_code
            is_inside = is_inside and frame is not self.entry
            if site is None and self.is_users(code.co_filename) and not _is_standard(frame):
                site, found_inside = (code, frame.f_lasti), is_inside
            if is_inside and _is_a_method(code):
                methods.append(frame)
            frame = frame.f_back if is_inside or site is None else None
        self._visits = {
            each: self._visits[each] if each in self._visits else self._visit_in(each)
            for each in reversed(methods)
        }
        visits: list[Visit] = []
        for visit in filter(None, self._visits.values()):
            if not visits or visit.module is not visits[-1].module:  # As __call__, then forward.
                visits.append(visit)
        own = next(((f.f_code, f.f_lasti) for f in methods if self._visits[f]), None)
        return Place(site, tuple(visits), site is not None and found_inside, own)

    def _visit_in(self, frame: FrameType) -> Visit | None:
        return self._visit(frame.f_locals.get(frame.f_code.co_varnames[0]))

    def forget_frames(self) -> None:
        self._visits, self.entry = {}, None


def _is_a_method(code: CodeType) -> bool:
    """Reading a frame's variables is slow, so only those of likely methods are read."""
    is_a_call = code.co_name in ("forward", "__call__")
    return code.co_argcount > 0 and (is_a_call or code.co_varnames[0] == "self")


def _is_standard(frame: FrameType) -> bool:
    """Such as the wrapper that contextlib puts around a decorated function."""
    return frame.f_globals.get("__name__") in ("contextlib", "functools")

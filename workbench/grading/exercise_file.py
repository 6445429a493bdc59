"""Loading the instructor's exercises, and keeping the modules beside them from students."""

import builtins
import importlib.util
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from workbench.grading.task import ExerciseError, Task


class ExerciseFile:
    """`helpers` may be one module to the instructor's code, and another to a student's."""

    def __init__(self, path: Path, other_folders: Sequence[Path] = ()) -> None:
        """`other_folders` hold the instructor's modules too."""
        self._folders = [path.parent, *other_folders]
        self._modules: dict[str, ModuleType] = {}  # The instructor's, while they are out of sight.
        self._desk: Sequence[Path] = ()  # Where a student's modules are found.
        self._is_in_sight = False
        name = path.stem if path.stem not in sys.modules else f"_exercises_{path.stem}"
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None
        assert spec.loader is not None
        self.module = self._modules[name] = importlib.util.module_from_spec(spec)
        with self._in_sight():
            spec.loader.exec_module(self.module)
        self.exercises = _exercises_in(self.module)

    def serve_late_imports(self, desk: Sequence[Path]) -> None:
        """For the rest of this process: a reference may import a helper only when it is called."""
        usual, self._desk = builtins.__import__, desk

        def importing(name: str, globals: Any = None, *rest: Any, **options: Any) -> Any:
            module = self._modules.get(globals.get("__name__", "")) if globals else None
            if self._is_in_sight or module is None or vars(module) is not globals:
                return usual(name, globals, *rest, **options)
            with self._in_sight():
                return usual(name, globals, *rest, **options)

        builtins.__import__ = importing

    def holds(self, answer: object) -> bool:
        """`from exercises import *` may bring the exercise, or its solution, under that name."""
        module = self._modules.get(getattr(answer, "__module__", None) or "")
        if module is None:
            return isinstance(answer, Task)
        is_its_function = getattr(answer, "__globals__", None) is vars(module)
        return is_its_function or any(each is answer for each in vars(module).values())

    @contextmanager
    def _in_sight(self) -> Iterator[None]:
        students = {x for x, found in sys.modules.copy().items() if _home_of(found) in self._desk}
        students -= {"__main__"}
        hidden = {
            x: sys.modules.pop(x) for x in list(sys.modules) if x.partition(".")[0] in students
        }
        hidden |= {x: sys.modules.pop(x) for x in self._modules if x in sys.modules}
        before, path = set(sys.modules), list(sys.path)
        sys.modules.update(self._modules)
        sys.path[:] = [x for x in path if Path(x) not in self._desk]
        sys.path += map(str, self._folders)
        self._is_in_sight = True
        try:
            yield
        finally:
            self._is_in_sight = False
            added = [x for x in sys.path if x not in path and Path(x) not in self._folders]
            new = set(sys.modules) - before
            own = {
                x for x in new if _home_of(sys.modules[x]) in (*self._folders, *map(Path, added))
            }
            own.add(self.module.__name__)
            self._folders += map(Path, added)  # As after sys.path.append("solutions").
            self._modules |= {x: sys.modules.pop(x) for x in new if x.partition(".")[0] in own}
            sys.modules.update(hidden)
            sys.path[:] = path


def _home_of(module: object) -> Path | None:
    """The folder on `sys.path` in which a top-level module or package was found."""
    known = getattr(module, "__dict__", {})
    if "." in known.get("__name__", "."):
        return None
    place = next(iter(known.get("__path__") or ()), None) or known.get("__file__")
    return Path(place).parent if place else None


def _exercises_in(module: ModuleType) -> dict[str, Task]:
    """Those at the top level, or in a list or dict there."""
    found: dict[str, Task] = {}
    for value in vars(module).values():
        members = value.values() if isinstance(value, dict) else value
        for each in members if isinstance(value, dict | list | tuple) else [value]:
            if isinstance(each, Task) and found.setdefault(each.name, each) is not each:
                raise ExerciseError(f"two exercises are named {each.name}; rename one")
    return found

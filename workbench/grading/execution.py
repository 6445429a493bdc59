"""Running a submission from top to bottom, with no kernel, for the names that it defines."""

import __future__

import ast
import importlib
import inspect
import linecache
import shlex
import sys
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from workbench.checks.side_effects import describe
from workbench.grading.cells import Cell, read_cells

# These wrap code that may define something. Others but %run and %pylab are passed over, as is `!`.
_RUN_THEIR_CODE = ("time", "capture", "prun")
_PYLAB = "from numpy import *; from numpy.linalg import *; from numpy.random import *\n" + (
    "import numpy, numpy as np; from builtins import bool, max, min, round"
)


class Mishap(NamedTuple):
    mistake: str
    message: str
    source: str  # The code that did not run to its end.


class SubmissionRun:
    """A statement that raises costs only itself: a missing data file must not hide an answer."""

    def __init__(self, path: Path, may_run: Callable[[str, str], bool]) -> None:
        """`may_run` is told each top-level statement's place and text, and can pass it over."""
        self.mishaps: list[Mishap] = []
        self._path, self._may_run = path, may_run
        self._flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        self._cell = Cell(None, "")
        self.names: dict[str, Any] = {}

    def run(self, cells: list[Cell], package: str = "") -> None:
        """`package` is the one that a script is part of."""
        # A script is as if imported, so what it keeps under `if __name__ == ...` does not run.
        is_script = any(cell.number is None for cell in cells)
        name = "submission" if is_script else "__main__"
        if package and is_script:
            name = f"{package}.{self._path.stem}"
            self._import(package)
            if name in sys.modules:  # Run again, its classes would not be those that others hold.
                self.names = vars(sys.modules[name])
                return
        module = ModuleType(name)
        module.__package__ = package or None
        sys.modules[module.__name__] = module
        self.names = vars(module)
        self.names.update(
            __file__=str(self._path),
            get_ipython=lambda: _Shell(self),
            display=lambda *values, **options: None,
        )
        for self._cell in cells:
            try:
                self.run_source(self._cell.source)
            except SystemExit:
                continue

    def _import(self, package: str) -> None:
        if self._may_run(f"the import of {package}", ""):
            try:
                importlib.import_module(package)
            except MemoryError:
                raise
            except (Exception, SystemExit):  # A relative import meets it again, and is noted.
                return

    def run_source(self, source: str) -> None:
        file = self._path.name if self._cell.number is None else f"<cell {self._cell.number}>"
        try:
            source, tree = _parsed(source, file)
        except (SyntaxError, ValueError, RecursionError) as error:
            what = f"{type(error).__name__}: {getattr(error, 'msg', error)}"
            where = self._place(getattr(error, "lineno", None) or 1)
            self.mishaps.append(Mishap("syntax error", f"{what} ({where})", source))
            return
        lines = source.split("\n")
        linecache.cache[file] = (len(source), None, [f"{line}\n" for line in lines], file)
        for statement in tree.body:
            text = "\n".join(lines[statement.lineno - 1 : statement.end_lineno])
            if not self._may_run(where := self._place(statement.lineno), text):
                continue
            try:
                self._run_statement(statement, file)
            except MemoryError:
                raise
            except SystemExit:
                rest = "\n".join(lines[statement.lineno - 1 :])
                self.mishaps.append(Mishap("exits", f"It calls exit() ({where})", rest))
                raise
            except BaseException as error:
                kind = type(error).__name__
                what = describe(error) if isinstance(error, Exception) else kind
                self.mishaps.append(Mishap(f"raises {kind}", f"{what:.200} ({where})", text))

    def _run_statement(self, statement: ast.stmt, file: str) -> None:
        code = compile(ast.Module([statement], []), file, "exec", self._flags, dont_inherit=True)
        self._flags |= code.co_flags & __future__.annotations.compiler_flag
        result = eval(code, self.names)
        if code.co_flags & inspect.CO_COROUTINE:
            self._loop.run_until_complete(result)

    @cached_property
    def _loop(self) -> Any:
        import asyncio

        return asyncio.new_event_loop()

    def _place(self, line: int) -> str:
        number = self._cell.number
        return f"line {line}" if number is None else f"code cell {number}, line {line}"


def _parsed(source: str, file: str) -> tuple[str, ast.Module]:
    try:
        return source, ast.parse(source, file)
    except SyntaxError:
        from IPython.core import inputtransformer2  # Slow to import, and seldom needed.

        manager: Any = inputtransformer2.TransformerManager
        source = manager().transform_cell(source)
        return source, ast.parse(source, file)


class _Shell:
    """Stands in for IPython, to which each magic and shell escape has become a call."""

    def __init__(self, execution: SubmissionRun) -> None:
        self._execution = execution

    def run_line_magic(self, name: str, line: str) -> Any:
        if name == "pylab":
            self._execution.run_source(_PYLAB)
        elif name == "run":
            file = Path(next(word for word in shlex.split(line) if not word.startswith("-")))
            for cell in read_cells(file if file.suffix else file.with_suffix(".py")):
                self._execution.run_source(cell.source)
        if name != "time":
            return None
        try:
            expression = compile(line, "<time>", "eval")
        except SyntaxError:
            return self._execution.run_source(line)
        return eval(expression, self._execution.names)

    def run_cell_magic(self, name: str, line: str, cell: str) -> None:
        if name in _RUN_THEIR_CODE:
            self._execution.run_source(cell)
        elif name in ("writefile", "file"):  # A module that a later cell imports.
            *flags, target = shlex.split(line)
            with open(Path(target).name, "a" if flags else "w", encoding="utf-8") as stream:
                stream.write(cell)

    def __getattr__(self, name: str) -> Callable[..., None]:
        return lambda *values, **options: None

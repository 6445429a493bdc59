"""Finding the submissions in a folder, as a learning platform's download leaves them."""

import os
import re
import unicodedata
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from workbench.grading.cells import SUFFIXES, UnreadableError, defines, read_cells

_CLUTTER = {"__MACOSX", "__pycache__", "node_modules", "site-packages", "Thumbs.db", "desktop.ini"}
MOST_NAMED = 5  # Of a student's files, so that a note stays short.


class Submission(NamedTuple):
    student: str  # The name of the file or folder that stands directly in the class's folder.
    file: str  # Its path from there.
    path: Path
    exercises: tuple[str, ...]  # The names of those to grade in it.
    problem: str = ""  # Why there is nothing to run.
    notes: str = ""


def find_submissions(
    folder: Path, exercises: Collection[str], skip: Collection[Path] = ()
) -> list[Submission]:
    """Every student gets a result for every exercise, even one who handed in no code."""
    entries, found = _entries(folder, set(map(os.path.realpath, skip))), []
    loose_code = [entry.name for entry in entries if _is_code(entry)]
    for entry in entries:
        files = list(files_in(entry))
        student = _text(entry.name if entry.is_dir() else entry.stem)
        if code := list(filter(_is_code, files)):
            chosen = _where_to_look(code, exercises)
            others = _names([path for path in code if path not in chosen])
            notes = f"Not graded, since no answer is defined there: {others}." if others else ""
            for path, names in chosen.items():
                file = _text(path.relative_to(entry.parent).as_posix())
                found.append(Submission(student, file, path, tuple(names), notes=notes))
        # A report in PDF, or a platform's receipt, bears the name of the code that it came with.
        elif entry.is_dir() or not any(
            name.startswith((f"{entry.stem}.", f"{entry.stem}_")) for name in loose_code
        ):
            problem = _no_code(files)
            found.append(Submission(student, _text(entry.name), entry, tuple(exercises), problem))
    return found


def _entries(folder: Path, skip: Collection[str]) -> list[Path]:
    """Unpacking an archive often leaves the whole class inside one more folder."""
    entries = [
        x for x in folder.iterdir() if not _is_clutter(x) and os.path.realpath(x) not in skip
    ]
    if len(entries) == 1 and entries[0].is_dir() and not entries[0].is_symlink():
        inner = _entries(entries[0], skip)
        entries = inner if len(inner) > 1 else entries
    return sorted(entries, key=lambda path: (_text(path.name).casefold(), path))


def _is_code(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not path.is_dir()


def files_in(entry: Path) -> Iterator[Path]:
    if not entry.is_dir():
        yield entry
    for parent, folders, names in os.walk(entry):
        folders[:] = sorted(name for name in folders if not _is_clutter(Path(parent, name)))
        yield from (x for name in sorted(names) if not _is_clutter(x := Path(parent, name)))


def _is_clutter(path: Path) -> bool:
    is_environment = any(os.path.exists(path / mark) for mark in ("pyvenv.cfg", "conda-meta"))
    return path.name.startswith((".", "~$")) or path.name in _CLUTTER or is_environment


def _where_to_look(files: list[Path], exercises: Collection[str]) -> dict[Path, list[str]]:
    """Of one student's files, each that defines an answer is graded. The rest may be helpers."""
    if len(files) == 1:
        return {files[0]: list(exercises)}
    sources = {path: _source_of(path) for path in files}
    chosen: dict[Path, list[str]] = {}
    for name in exercises:
        defining = [path for path, source in sources.items() if defines(source or "", name)]
        unreadable = [path for path, source in sources.items() if source is None]
        word = re.compile(rf"\b{re.escape(name)}\b")
        likeliest = max(files, key=lambda path: bool(word.search(sources[path] or "")))
        for path in defining or unreadable or [likeliest]:
            chosen.setdefault(path, []).append(name)
    return dict(sorted(chosen.items()))


def _source_of(path: Path) -> str | None:
    try:
        return "\n".join(cell.source for cell in read_cells(path))
    except UnreadableError:
        return None


def _no_code(files: list[Path]) -> str:
    names = _names(files) or "an empty folder"
    is_packed = any(path.suffix.lower() in (".zip", ".gz", ".tar", ".rar", ".7z") for path in files)
    return f"There is no .py or .ipynb file, only {names}.{' Unpack it.' if is_packed else ''}"


def _names(files: list[Path]) -> str:
    more = f" and {len(files) - MOST_NAMED} more" if len(files) > MOST_NAMED else ""
    return ", ".join(_text(path.name) for path in files[:MOST_NAMED]) + more


def _text(name: str) -> str:
    """macOS stores an accent apart from its letter, and an old archive's names may not be UTF-8."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="replace"))

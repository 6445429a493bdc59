"""Walking and copying what was handed in, without the clutter that comes with it."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_CLUTTER = {
    *("__MACOSX", "__pycache__", "node_modules", "site-packages", "Thumbs.db", "desktop.ini"),
    "submission_metadata.yml",  # Gradescope's.
}
# Only these parts of an environment are passed over, since students keep their work beside them.
_ENVIRONMENT = {
    "bin",
    "conda-meta",
    "etc",
    "include",
    "lib",
    "lib64",
    "library",
    "scripts",
    "share",
}
MOST_BYTES_COPIED = 100 * 2**20  # A heuristic: modules and small data, but no whole data set.


def is_clutter(name: str) -> bool:
    return name.startswith((".", "~$")) or name in _CLUTTER


def is_environment(folder: Path) -> bool:
    return any(os.path.exists(folder / mark) for mark in ("pyvenv.cfg", "conda-meta"))


def files_in(entry: Path) -> Iterator[Path]:
    if not entry.is_dir():
        yield entry
    for parent, folders, names in os.walk(entry):
        installed = _ENVIRONMENT if is_environment(Path(parent)) else ()
        folders[:] = sorted(x for x in folders if not is_clutter(x) and x.lower() not in installed)
        yield from (Path(parent, name) for name in sorted(names) if not is_clutter(name))


def copy_missing(entry: Path, target: Path, room: float = float("inf")) -> list[Path]:
    """Copy a file or folder, smallest files first while there is room. Gives the new files."""
    sizes = {path: path.stat().st_size for path in files_in(entry) if os.path.isfile(path)}
    copies = []
    for path in sorted(sizes, key=sizes.__getitem__):
        copy = target / path.relative_to(entry)
        if (room := room - sizes[path]) >= 0 and not os.path.exists(copy):
            with suppress(OSError):
                copy.parent.mkdir(parents=True, exist_ok=True)
                copies.append(Path(shutil.copyfile(path, copy)))
    return copies

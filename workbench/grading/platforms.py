"""What the names in a learning platform's download say."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

from workbench.grading.text import readable

Platform: TypeAlias = Literal["Canvas", "Moodle"]

_MOODLE = re.compile(r"((?P<name>.+?)_(?P<id>\d+)_assignsubmission_[a-z]+)_?(?P<file>.*)")
_CANVAS = re.compile(
    r"(?P<early>LATE_)?(?:(?P<anon>anon)_(?:(?P<middle>LATE)_)?(?P<code>[A-Za-z0-9]+)"
    r"|(?P<name>[^A-Z]+?)_(?:(?P<late>LATE|late)_)?(?P<id>\d+))"
    r"_(?:(?P<upload>\d+)_(?P<file>.+)|(?P<typed>(?:text|link)\.html))"
)
# Canvas numbers a name that was handed in before. Two digits leave a year or an id alone.
_REPEAT = re.compile(r"-[1-9]\d?(?=\.\w+$)")


class Identity(NamedTuple):
    label: str  # As in the CSV's column `student`.
    name: str
    platform: Platform | None = None
    id: str = ""  # The platform's, unless it hides who the student is.


class Upload(NamedTuple):
    """One entry of a download."""

    path: Path
    student: Identity
    file: str  # The name that the student gave it. Empty for a folder of the student's files.
    number: int = 0  # Higher for a later one.
    is_late: bool = False


def from_moodle(path: Path) -> Upload | None:
    if not (found := _MOODLE.fullmatch(name := readable(path.name))):
        return None
    label = found[1] if found["file"] else name
    return Upload(path, Identity(label, found["name"], "Moodle", found["id"]), found["file"])


def from_canvas(paths: Sequence[Path]) -> dict[Path, Upload]:
    """None at all, if the names only look alike, as hw_1_2_alice.py and hw_1_2_bob.py do."""
    matches = {x: m for x in paths if (m := _CANVAS.fullmatch(readable(x.name))) and not x.is_dir()}
    numbers = [found["upload"] for found in matches.values() if found["upload"]]
    if len(set(numbers)) < len(numbers):
        return {}
    uploads = {}
    for path, found in matches.items():
        name = found["name"] or found["anon"]
        label = f"{name}_{found['id'] or found['code']}"
        student = Identity(label, found["name"] or label, "Canvas", found["id"] or "")
        file = _REPEAT.sub("", found["file"] or found["typed"])
        is_late = any(found.group("early", "middle", "late"))
        uploads[path] = Upload(path, student, file, int(found["upload"] or 0), is_late)
    return uploads

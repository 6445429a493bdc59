"""Sorting a download into students, each with their files as they named them."""

import os
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

from workbench.grading.archives import ArchiveError, Unpacker, is_zip
from workbench.grading.folders import copy_missing, files_in, is_clutter, is_environment
from workbench.grading.platforms import Identity, Upload, from_canvas, from_moodle
from workbench.grading.text import readable

LoneFolder: TypeAlias = Literal["class", "student"]
UNPACK_MEGABYTES = 4096  # A heuristic: hundreds of students, with notebooks full of pictures.
STUDENTS_SHARE = 8  # One student's archives get this part of the limit, so that none fills a disk.
DEEPEST_ARCHIVE = 3  # Within a student's files. An archive can be made to hold itself.


@dataclass(eq=False)
class Student:
    identity: Identity
    root: Path  # A folder with all their files, or their only file.
    is_late: bool = False
    origins: dict[Path, str] = field(default_factory=dict)  # Each part's name in the download.
    older: list[Path] = field(default_factory=list)  # Parts that count only if no other does.
    problems: list[str] = field(default_factory=list)  # Archives that were refused.

    def origin_of(self, path: Path) -> str:
        part = next(each for each in (path, *path.parents) if each in self.origins)
        return readable(Path(self.origins[part], path.relative_to(part)).as_posix())


class Download(NamedTuple):
    students: list[Student]
    remarks: list[str]  # How it was read, where it could have been read otherwise.


def read_download(
    source: Path,
    scratch: Path,
    skip: Collection[Path] = (),
    *,
    lone_folder: LoneFolder = "class",
    is_one_student: bool = False,
    megabytes: float = UNPACK_MEGABYTES,
) -> Download:
    """What must be unpacked or renamed goes into `scratch`, and `source` stays as it is."""
    remarks: list[str] = []
    if is_one_student:
        source = source.resolve()
        uploads = [_plain(source)]
    else:
        if not source.is_dir():
            Unpacker(megabytes).unpack(source, source := scratch / "download")
        skipped = set(map(os.path.realpath, skip))
        uploads = _uploads(_entries(source, skipped, lone_folder, remarks))
    grouped = defaultdict(list)
    for each in uploads:
        who = each.student
        grouped[(who.platform, who.id) if who.id else who.label].append(each)
    students = [
        _gather(own, scratch / str(number), Unpacker(megabytes / STUDENTS_SHARE))
        for number, own in enumerate(grouped.values())
    ]
    for platform in sorted({each.student.platform for each in uploads if each.student.platform}):
        remarks.append(f"Students are told apart by the names that {platform} gives to files.")
    return Download(students, remarks)


def _entries(folder: Path, skip: set[str], lone: LoneFolder, remarks: list[str]) -> list[Path]:
    """Unpacking an archive often leaves the whole class inside one more folder."""
    entries = [
        x
        for x in folder.iterdir()
        if not is_clutter(x.name) and os.path.realpath(x) not in skip
        if not (x.name in ("venv", "env") and is_environment(x))  # The instructor's own.
    ]
    if len(entries) == 1 and entries[0].is_dir() and not from_moodle(only := entries[0]):
        may_wrap = lone == "class" and not only.is_symlink()
        inner = _entries(only, skip, lone, []) if may_wrap else []
        name = readable(only.name)
        if len(inner) > 1 or any(map(from_moodle, inner)) or from_canvas(inner):
            entries = inner
            remarks.append(
                f"The lone folder {name} is read as holding the class. If it is one student's, "
                "add --lone-folder student."
            )
        else:
            remarks.append(f"The lone folder {name} is read as one student's.")
    return sorted(entries, key=lambda path: (readable(path.name).casefold(), path))


def _plain(entry: Path) -> Upload:
    name = readable(entry.name if entry.is_dir() else entry.stem)
    return Upload(entry, Identity(name, name), "" if entry.is_dir() else entry.name)


def _uploads(entries: Sequence[Path]) -> list[Upload]:
    canvas = from_canvas(entries)
    uploads = [from_moodle(x) or canvas.get(x) or _plain(x) for x in entries]
    names = [each.path.name for each in uploads]

    def is_receipt(path: Path) -> bool:
        """Blackboard's, whose name begins those of the files that came with it."""
        is_alike = path.suffix == ".txt" and "_attempt" in path.stem
        return is_alike and any(name.startswith(f"{path.stem}_") for name in names)

    return [each for each in uploads if not is_receipt(each.path)]


def _gather(uploads: Sequence[Upload], folder: Path, unpacker: Unpacker) -> Student:
    first, is_late = uploads[0], any(each.is_late for each in uploads)
    is_as_named = len(uploads) == 1 and first.file in ("", first.path.name)
    if is_as_named and not any(map(is_zip, files_in(first.path))):
        return Student(first.student, first.path, is_late, {first.path: first.path.name})

    student = Student(first.student, folder, is_late, {folder: first.path.name})
    folder.mkdir(parents=True)
    for each in sorted(uploads, key=lambda upload: -upload.number):
        part = folder / (each.file or (each.path.name if len(uploads) > 1 else ""))
        if each.file and part.exists():  # A later upload has taken its name.
            student.older.append(part := folder / each.path.name)
        copy_missing(each.path, part)
        student.origins[part] = each.path.name
    _unpack_within(student, folder, unpacker, DEEPEST_ARCHIVE)
    return student


def _unpack_within(student: Student, folder: Path, unpacker: Unpacker, depth: int) -> None:
    for archive in list(filter(is_zip, files_in(folder))):
        target = archive.with_suffix("")
        is_outdated = archive in student.older or target.exists()
        while target.exists():  # The student has kept what they packed, and may have gone on.
            target = target.with_name(f"{target.name}_")
        try:
            if not depth:
                raise ArchiveError(f"lies within {DEEPEST_ARCHIVE} other archives; unpack it")
            unpacker.unpack(archive, target)
        except ArchiveError as error:
            student.problems.append(f"{student.origin_of(archive)} {error}.")
            continue
        student.origins[target] = student.origin_of(archive)
        student.older += [target] * is_outdated
        _unpack_within(student, target, unpacker, depth - 1)

"""Unpacking zip files within limits."""

import lzma
import shutil
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path, PureWindowsPath

from workbench.grading.folders import is_clutter

MOST_FILES = 100_000  # A heuristic: several times what a large class hands in.
_NAME_IS_UTF8 = 0x800  # A flag of the zip format.


class ArchiveError(Exception):
    """An archive is refused. The message follows its name, and says why."""


def is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and path.is_file()


class Unpacker:
    """All the archives that one of these unpacks share its limits."""

    def __init__(self, megabytes: float) -> None:
        self._megabytes, self._bytes, self._files = megabytes, 0, 0

    def unpack(self, archive: Path, folder: Path) -> None:
        """Nothing is written unless all of it may be. A link becomes a plain file."""
        try:
            with zipfile.ZipFile(archive) as opened:
                members = self._admitted(opened.infolist())
                folder.mkdir(parents=True, exist_ok=True)
                for parts, member in members.items():
                    path = folder.joinpath(*parts)
                    (path if member.is_dir() else path.parent).mkdir(parents=True, exist_ok=True)
                    if not member.is_dir():
                        # zipfile reads no more than the size that the archive states.
                        with opened.open(member) as source, path.open("wb") as target:
                            shutil.copyfileobj(source, target)
        except (
            *(zipfile.BadZipFile, zlib.error, lzma.LZMAError),
            *(EOFError, OSError, RuntimeError, ValueError),  # RuntimeError is for a password.
        ) as error:
            shutil.rmtree(folder, ignore_errors=True)
            raise ArchiveError(f"cannot be unpacked ({error!s:.200}); get a new copy") from error

    def _admitted(self, members: list[zipfile.ZipInfo]) -> dict[tuple[str, ...], zipfile.ZipInfo]:
        kept = {}
        for member in members:
            path = PureWindowsPath(_name_of(member))  # It takes either slash, and knows drives.
            if path.anchor or ".." in path.parts:
                raise ArchiveError(
                    f"would unpack {member.filename!r:.80} outside its folder; pack it again"
                )
            if path.parts and not any(map(is_clutter, path.parts)):
                kept[path.parts] = member
        size = self._bytes + sum(member.file_size for member in kept.values())
        if size > self._megabytes * 2**20:
            raise ArchiveError(
                f"would unpack to more than {self._megabytes:g} MB; raise --unpack-limit"
            )
        if self._files + len(kept) > MOST_FILES:
            raise ArchiveError(f"holds more than {MOST_FILES:,} files; pack only the work")
        self._bytes, self._files = size, self._files + len(kept)
        return kept


def _name_of(member: zipfile.ZipInfo) -> str:
    """macOS writes names in UTF-8 without saying so."""
    if not member.flag_bits & _NAME_IS_UTF8:
        with suppress(UnicodeError):
            return member.filename.encode("cp437").decode()
    return member.filename

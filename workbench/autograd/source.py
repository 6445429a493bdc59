"""Where in the user's code a node was made."""

import os
import sys
import warnings
from types import CodeType, FrameType
from typing import NamedTuple

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_MOST_FILES = 10_000  # A heuristic: more than a program imports.

# A code object and an instruction offset. A frame would keep all of its variables alive, and
# finding the line number is put off until somebody asks.
CallSite = tuple[CodeType, int]


class Source(NamedTuple):
    file: str
    line: int


class _Inside(dict[str, bool]):
    """Whether a file is one of the package's own."""

    def __missing__(self, file: str) -> bool:
        if len(self) > _MOST_FILES:  # A notebook makes a new file name for every cell that it runs.
            self.clear()
        self[file] = inside = file.startswith(_PACKAGE)
        return inside


_INSIDE = _Inside()


def user_frame() -> tuple[FrameType, int]:
    frame, depth = sys._getframe(1), 0
    while _INSIDE[frame.f_code.co_filename] and frame.f_back is not None:
        frame, depth = frame.f_back, depth + 1
    return frame, depth


def call_site(skip: int = 0) -> CallSite:
    """Visiting a frame has a cost, so `skip` those, the caller's included, that are surely ours."""
    try:
        frame = sys._getframe(skip + 1)
    except ValueError:  # A program that embeds Python may call us with no frame of its own.
        frame = sys._getframe(skip)
    while _INSIDE[(code := frame.f_code).co_filename] and frame.f_back is not None:
        frame = frame.f_back
    return code, frame.f_lasti


def locate(site: CallSite) -> Source:
    code, offset = site
    lines = (line for start, end, line in code.co_lines() if start <= offset < end)
    return Source(code.co_filename, next(lines, None) or code.co_firstlineno)


def warn(message: str) -> None:
    """Warn at the user's own line, however deep in the package the cause was found."""
    warnings.warn(message, UserWarning, stacklevel=user_frame()[1] + 1)

"""Output that any terminal can show."""

import sys


def print_anywhere(text: str) -> None:
    """A driver's or a folder's name may hold characters that this terminal lacks."""
    encoding = sys.stdout.encoding or "ascii"
    print(text.encode(encoding, "replace").decode(encoding))

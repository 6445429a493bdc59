"""Text from the bytes of a file, and from its name."""

import os
import re
import unicodedata
from importlib.util import decode_source


def decoded(data: bytes) -> str | None:
    """As Python reads source, or else as Notepad, PowerShell or Excel may have saved it.

    Detection cannot come first: it takes a short UTF-8 file such as `x=1 # ∂L/∂x` for another
    encoding. None means that the bytes are not text.
    """
    try:
        if b"\0" not in data:
            return decode_source(data)
    except (SyntaxError, UnicodeError):
        pass
    from charset_normalizer import from_bytes

    text = from_bytes(data).best()
    return None if text is None else re.sub("\r\n?", "\n", str(text))


def readable(name: str) -> str:
    """macOS stores an accent apart from its letter, and an old archive's names may not be UTF-8."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="replace"))

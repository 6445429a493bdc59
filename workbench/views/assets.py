"""The JavaScript and CSS that widgets/ builds."""

import sys
from pathlib import Path

STATIC = Path(__file__).with_name("static")


class AssetsMissingError(RuntimeError):
    """This is a source tree whose front end has not been built."""


def read_asset(name: str) -> str:
    try:
        # Interned, so that all widgets share one copy, and yet a new build is picked up.
        return sys.intern((STATIC / name).read_text(encoding="utf-8"))
    except FileNotFoundError:
        raise AssetsMissingError(
            f"the views are not built ({STATIC / name} is missing). In the source tree run "
            "`make lab`, or `npm ci && npm run build` inside widgets/"
        ) from None

"""The places where the one shared test suite runs."""

from collections.abc import Callable
from dataclasses import dataclass

FLOATS = ("float16", "float32", "float64")


@dataclass(frozen=True)
class Target:
    """A backend under test. `open` builds it once, or skips with the reason why it cannot."""

    id: str
    open: Callable
    floats: tuple[str, ...] = FLOATS
    # Such a target runs only the tests marked `statistics`.
    statistics_only: bool = False

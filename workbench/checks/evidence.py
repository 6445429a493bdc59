"""What a diagnosis rests on, as plain data for a view to draw."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from workbench.checks.arrays import Floats

MOST_POINTS = 400  # A heuristic: more would only overlap in the picture.


@dataclass(frozen=True, eq=False)
class Scatter:
    """One point for each element. They would all lie on the diagonal if nothing were wrong."""

    caption: str
    expected: Floats
    found: Floats
    slope: float | None = None  # Of the line that they follow instead, if there is one.
    axes: tuple[str, str] = ("finite differences", "backward pass")


@dataclass(frozen=True, eq=False)
class Tables:
    """Small matrices of one shape, to be compared by eye."""

    caption: str
    columns: tuple[str, ...]
    rows: tuple[str, ...]
    tables: dict[str, Floats]


Evidence: TypeAlias = Scatter | Tables


def sample_points(expected: Floats, found: Floats) -> tuple[Floats, Floats]:
    """The finite pairs, thinned out evenly from the best to the worst."""
    usable = np.isfinite(expected) & np.isfinite(found)
    expected, found = expected[usable], found[usable]
    ranks = np.linspace(expected.size - 1, 0, min(expected.size, MOST_POINTS)).astype(int)
    chosen = np.argsort(np.abs(found - expected))[ranks]
    return expected[chosen], found[chosen]

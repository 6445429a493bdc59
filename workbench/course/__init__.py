"""What the lessons import. The answers are in `exercises/`, so students should look away."""

from workbench.course.checking import check, progress
from workbench.course.plots import plot

__all__ = ["check", "plot", "progress"]

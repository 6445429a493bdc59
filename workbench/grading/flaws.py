"""What all judging of answers shares, in an exercise or in a lesson's question."""

from typing import Any

import numpy as np

from workbench.grading.arrays import listed

FILL_IN = "Replace the ... with your code."
CLOSE = 1e-5  # Some tens of float32 roundings.


class Flaw(Exception):
    """Something wrong with an answer that takes no finite differences to see."""

    def __init__(self, hint: str, mistake: str = "") -> None:
        super().__init__(hint)
        self.mistake = mistake


def require(condition: object, hint: str) -> None:
    if not condition:
        raise Flaw(hint)


def filled_in(result: Any) -> Any:
    if any(value is ... or value is NotImplemented for value in listed(result)):
        raise NotImplementedError(FILL_IN)
    return result


def returned(subject: str, result: Any) -> Any:
    if all(value is None for value in listed(filled_in(result))):
        raise NotImplementedError(f"{subject} returns None. Is a `return` missing, or its value?")
    return result


def close(found: Any, expected: Any, tolerance: float = CLOSE, of_each: float = 0) -> bool:
    """Of one shape, and within `tolerance` of the largest value plus `of_each` of its own."""
    found, expected = np.asarray(found, float), np.asarray(expected, float)
    allowed = tolerance * np.abs(expected[np.isfinite(expected)]).max(initial=0)
    return found.shape == expected.shape and np.allclose(found, expected, of_each, allowed, True)


def is_about(kind: type, error: Exception) -> bool:
    """Whether a value of this type stood in the wrong place. Python tells only by its name."""
    return kind.__name__.lower() in str(error).lower()

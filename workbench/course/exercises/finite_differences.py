"""Lesson 4: finite differences."""

from collections.abc import Callable
from typing import Any

import numpy as np

from workbench.course.questions import formula, numbers


def _cubic(x: Any) -> Any:
    return np.sum(x**3) + np.prod(x)


def _rise(f: Callable[[Any], Any], x: Any, up: float, down: float) -> Any:
    return np.array([f(x + up * unit) - f(x - down * unit) for unit in np.eye(len(x))])


NUMERIC_GRADIENT = formula(
    lambda f, x, h: _rise(f, x, h, h) / (2 * h),
    # The steps are large, so that each scheme has a truncation error of its own.
    lambda: [(_cubic, np.array([1.0, -2, 0.5]), 0.25), (_cubic, np.array([3.0, 0.7]), 0.1)],
    [
        (
            lambda f, x, h: _rise(f, x, h, h) / h,
            "It is twice too large. How far apart are the points?",
        ),
        (lambda f, x, h: _rise(f, x, h, h) / 2 * h, "`/ 2 * h` multiplies by h. Add brackets."),
        (lambda f, x, h: _rise(f, x, h, 0) / h, "That is the forward difference. Step both ways."),
        (
            lambda f, x, h: _rise(f, x, h, 0) / (2 * h),
            "One point is x itself. After adding h, subtracting h only takes you back.",
        ),
        (
            lambda f, x, h: (f(x + h) - f(x - h)) / (2 * h),
            "x + h moves every element at once. Move one at a time.",
        ),
    ],
    "Element i needs two calls of f, on copies of x in which only x[i] has moved.",
)

BEST_FORWARD_STEP = formula(
    lambda u: 2 * u**0.5,
    lambda: [(2.0**-24,), (2.0**-53,)],
    [
        (
            lambda u: (3 * u) ** (1 / 3),
            "That is the central difference's. Here truncation is h / 2.",
        ),
        (lambda u: (2 * u) ** 0.5, "Nearly. Two errors of u are divided by h, and not by 2h."),
        (lambda u: u**0.5, "That is the right power of u. Now keep track of the factors of 2."),
    ],
    "Write E(h) as truncation plus rounding, and set its derivative to 0.",
)

STEP_REALLY_TAKEN = numbers(
    2**-10 / 0.0006,
    {
        1: "That would be so if x + h could be stored. Which float32 is nearest to it?",
        0: "h is less than one spacing, but more than half of one. Does x move?",
        2**-11 / 0.0006: "Both points move, one up and one down.",
        2**-9 / 0.0006: "The divisor is 2h.",
    },
    "Round x + h and x − h to multiples of 2⁻¹⁰, subtract, and divide by 0.0012.",
    tolerance=5e-3,
)

EXTRAPOLATE = formula(
    lambda coarse, fine: (4 * fine - coarse) / 3,
    lambda: [(1.7, 1.2), (-0.3, 0.9)],
    [
        (
            lambda coarse, fine: 2 * fine - coarse,
            "That cancels a term in h. What does h² shrink by?",
        ),
        (lambda coarse, fine: (4 * coarse - fine) / 3, "Swapped: the fine step is the better one."),
        (lambda coarse, fine: 4 * fine - coarse, "The h² term is gone, but how many f' are left?"),
        (
            lambda coarse, fine: (coarse + fine) / 2,
            "Both err on the same side, so the mean does too.",
        ),
    ],
    "coarse = f' + c·h² and fine = f' + c·(h/2)². Eliminate c, and solve for f'.",
)

EXERCISES = [NUMERIC_GRADIENT, BEST_FORWARD_STEP, STEP_REALLY_TAKEN, EXTRAPOLATE]

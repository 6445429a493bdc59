"""Checking an exercise by its number, and keeping the score."""

import dataclasses
import importlib
from collections.abc import Mapping
from typing import Any

from workbench.course.questions import Question
from workbench.grading import Exercise, Feedback
from workbench.grading.exercise import already_tested

# The modules of `exercises/`, in the order of the lessons.
LESSONS = (
    "tour",
    "chain_rule",
    "statistics",
    "finite_differences",
    "own_op",
    "memory",
    "second_derivatives",
    "training",
    "devices",
    "kernels",
)

_latest: dict[str, Feedback] = {}


def exercises_of(lesson: int | str) -> Mapping[str, Exercise | Question]:
    """A lesson's exercises, by numbers such as "2.1"."""
    modules = {str(number): name for number, name in enumerate(LESSONS, 1)}
    if str(lesson) not in modules:
        raise ValueError(f"there is no lesson {lesson!r}: they run from 1 to {len(LESSONS)}")
    with already_tested():  # Our test suite does that, and a student need not wait for it.
        module = importlib.import_module(f"workbench.course.exercises.{modules[str(lesson)]}")
    return {f"{lesson}.{number}": each for number, each in enumerate(module.EXERCISES, 1)}


def check(number: str, answer: Any) -> Feedback:
    """Judge the answer to an exercise such as "2.1". The result displays its verdict and a hint."""
    number = str(number)
    exercises = exercises_of(number.partition(".")[0])
    if number not in exercises:
        raise ValueError(f"there is no exercise {number!r}: use one of {', '.join(exercises)}")
    feedback = dataclasses.replace(exercises[number].check(answer), exercise=f"Exercise {number}")
    _latest[number] = feedback
    return feedback


def progress(lesson: int) -> None:
    """Print how many of a lesson's exercises were right when they were last checked."""
    numbers = list(exercises_of(lesson))
    left = [n for n in numbers if n not in _latest or _latest[n].verdict != "pass"]
    score = f"{len(numbers) - len(left)} of {len(numbers)} exercises solved."
    print(
        f"{score} Still open: {', '.join(left)}. Run this cell again to count." if left else score
    )

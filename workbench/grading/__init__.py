"""Exercises that check themselves, and the grading of a class.

One answer goes through `exercise`, `forms`, `answers` and `judging`. A class's download goes
through `students`, `submissions`, `batch`, `supervisor`, `worker`, `gradebook` and `totals`.
"""

from workbench.grading.accepted import Layer
from workbench.grading.exercise import Exercise
from workbench.grading.feedback import Feedback
from workbench.grading.inputs import Setting
from workbench.grading.scalar_autograd import ScalarAutograd
from workbench.grading.task import ExerciseError
from workbench.grading.variables import GradientVariable

__all__ = [
    "Exercise",
    "ExerciseError",
    "Feedback",
    "GradientVariable",
    "Layer",
    "ScalarAutograd",
    "Setting",
]

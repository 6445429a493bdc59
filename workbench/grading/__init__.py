"""Exercises that check themselves, and the grading of a class.

One answer goes through `exercise`, `answers` and `judging`. A folder of submissions goes through
`submissions`, `batch`, `supervisor`, `worker` and `gradebook`.
"""

from workbench.grading.exercise import Exercise, ExerciseError
from workbench.grading.feedback import Feedback

__all__ = ["Exercise", "ExerciseError", "Feedback"]

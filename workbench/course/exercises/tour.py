"""Lesson 1: the tour."""

from workbench.course.questions import numbers
from workbench.grading import Exercise

SIGMA_OF_COLUMN_2 = numbers(
    24.299,
    {
        4.301: "That is column 1. Counting from 0, column 2 is the third.",
        351.9: "That is column 3. Counting from 0, column 2 is the third.",
        122.8: "That is a value of the saved input, x. Look further down, at the output.",
        91.97: "That is the column's mean. StdBackward has its standard deviation.",
    },
    "Click the box StdBackward. Under its formula are two saved tensors, and output is σ.",
    tolerance=3e-3,
)

SAVED_BYTES = numbers(
    200_200,
    {
        200_000: "That is the input. What else does StdBackward save?",
        50_050: "That is the number of elements. Each takes 4 bytes.",
        204_000: "With dim=0 the rows are reduced. How many standard deviations are left?",
        200: "That is the output. The rule needs x − m as well.",
        400_000: "The output is much smaller than the input. What is its shape?",
    },
    "Find StdBackward in the list above. Which two tensors does it save, and how large are they?",
)

VARIANCE_BACKWARD = Exercise(
    "variance_backward",
    lambda x: x.var(dim=0),
    (5, 4),
    also=[[(3, 2)]],
    form="backward",
    forbid=["autograd"],
    wrong={
        "divides by N": (
            lambda x, upstream: upstream * 2 * (x - x.mean(0)) / len(x),
            "This is still the rule from above. What does var divide by?",
        ),
        "five rows only": (
            lambda x, upstream: upstream * 2 * (x - x.mean(0)) / 4,
            "That is right for five rows only. Use len(x).",
        ),
        "brackets": (
            lambda x, upstream: upstream * 2 * (x - x.mean(0)) / len(x) - 1,
            "Division comes before subtraction. Are brackets missing?",
        ),
    },
)

EXERCISES = [SIGMA_OF_COLUMN_2, SAVED_BYTES, VARIANCE_BACKWARD]

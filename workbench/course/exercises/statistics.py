"""Lesson 3: the gradients of sum, mean, var and std."""

from typing import Any

import numpy as np

from workbench.course.questions import Question, is_float32, numbers, require_without, result_of
from workbench.grading import Exercise
from workbench.grading.flaws import close, require
from workbench.tensors.tensor import Tensor

MEAN_BACKWARD = Exercise(
    "mean_backward",
    lambda x: x.mean(dim=1),
    (3, 5),
    also=[[(4, 2)]],
    form="backward",
    forbid=["autograd"],
    wrong={
        "sum": (
            lambda x, upstream: upstream[:, None].expand(x.shape),
            "That is the rule for a sum. What else does a mean do?",
        ),
        "rows": (
            lambda x, upstream: upstream[:, None].expand(x.shape) / len(x),
            "len(x) counts the rows. How many elements go into each mean?",
        ),
        "all elements": (
            lambda x, upstream: upstream[:, None].expand(x.shape) / x.numel(),
            "N is not the size of the whole matrix. How many elements go into each mean?",
        ),
    },
)


def _standardised(x: Tensor, correction: int = 0) -> Tensor:
    return (x - x.mean(1, keepdim=True)) / x.std(1, correction=correction, keepdim=True)


STD_BACKWARD = Exercise(
    "std_backward",
    lambda x: x.std(dim=1, correction=0),
    (3, 5),
    also=[[(4, 3)]],
    form="backward",
    forbid=["autograd"],
    wrong={
        "N − 1 in the rule": (
            lambda x, upstream: upstream[:, None] * _standardised(x) / (x.shape[1] - 1),
            "The correction is 0 here. What is N − c?",
        ),
        "N − 1 in σ": (
            lambda x, upstream: upstream[:, None] * _standardised(x, 1) / x.shape[1],
            "Your σ is not the one that forward computed: std has correction=1 unless told.",
        ),
        "N − 1 in both": (
            lambda x, upstream: upstream[:, None] * _standardised(x, 1) / (x.shape[1] - 1),
            "That is right for correction=1. Here it is 0, in the rule and in σ.",
        ),
        "kept the 2": (
            lambda x, upstream: upstream[:, None] * 2 * _standardised(x) / x.shape[1],
            "It is twice too large. What is the derivative of a square root?",
        ),
    },
)

HIDDEN_BUG = numbers(
    1000,
    {
        1001: "Nearly. Take the error relative to the true gradient, and count 0.1% as within.",
        999: "Nearly. What is the relative error at that N, exactly?",
        100: "There the error is 1%.",
        10: "0.1% is 0.001.",
    },
    "Divide the wrong gradient by the true one. How far from 1 is that, in terms of N?",
)


@Question
def careful_variance(answer: Any) -> None:
    sample = np.random.default_rng(0).normal(size=50)
    x = (1e6 + 3e5 * sample).astype(np.float32)  # So far apart that any method keeps its digits.
    found = result_of(answer, x.copy())
    require(not close(found, x.var()), "It divides by N. The correction is 1.")
    require(close(found, x.var(ddof=1)), "Even for values far apart, this is not the variance.")

    for offset in (1e6, 1e6 + 1.3):  # Two, since one mean may be rounded well by luck.
        x = (offset + sample).astype(np.float32)
        found, exact = result_of(answer, x.copy()), x.var(ddof=1, dtype=np.float64)
        require(
            is_float32(found),
            "The result is a float64. That works here, but many GPUs have none: stay in float32.",
        )
        require(
            close(found, exact, 0.1),
            f"It gives {found:.4g} for {exact:.4g}. The square of a million is 10¹², where "
            "float32 numbers are 65,536 apart. Are the numbers small before you square them?",
        )
        require(
            close(found, exact),
            f"Close: {found:.6g} for {exact:.6g}. A mean near a million is rounded to a multiple "
            "of 1/16. Is there something near it that you can subtract first, with no error?",
        )
    require_without(answer, "var", "std")


EXERCISES = [MEAN_BACKWARD, STD_BACKWARD, HIDDEN_BUG, careful_variance]

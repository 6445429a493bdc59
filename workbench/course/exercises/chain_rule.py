"""Lesson 2: the chain rule on a graph."""

from typing import Any

import numpy as np

import workbench as wb
from workbench.course.questions import Question, numbers, result_of
from workbench.grading import Exercise
from workbench.grading.flaws import Flaw, close, require

BY_HAND = numbers(
    (48, 28),
    {
        (28, 48): "The numbers are right, but swapped.",
        (42, 28): "b is right. But a is used twice: add what it gets from s = p + a.",
        (6, 28): "b is right. But a is used twice: add what it gets from p = ab.",
        (30, 16): "p feeds s as well as L. Add both terms before you pass its gradient on.",
        (24, 12): "p feeds L as well as s. Add both terms before you pass its gradient on.",
    },
    "Find p and s first. Then take s, p and the inputs in turn, with a term for each arrow out.",
)


@Question
def unbroadcast(answer: Any) -> None:
    upstream = wb.arange(24.0).reshape(2, 3, 4) ** 2
    for shape, hint in {
        (2, 3, 4): "There is nothing to sum. Beware that an empty list of dims means all of them.",
        (3, 4): "A dim that was put in front must be summed away.",
        (4,): "There may be several new dims in front, and all must go.",
        (2, 1, 4): "A dim that was stretched must be summed, and stay with length 1.",
        (1, 3, 1): "There may be several stretched dims.",
        (3, 1): "Shapes line up at the right, so remove the new dims first.",
        (): "A scalar was used for every element.",
    }.items():
        operand = wb.zeros(shape, requires_grad=True)
        (expected,) = wb.autograd.grad(operand.expand(2, 3, 4), operand, upstream)
        found = result_of(answer, upstream.clone(), shape)
        case = f"From (2, 3, 4) to {shape}"
        require(np.shape(found) == shape, f"{case}, it gives shape {np.shape(found)}. {hint}")
        averaged = expected * operand.numel() / upstream.numel()
        if not close(found, expected):
            require(not close(found, averaged), f"{case}, it averages. Arrows that meet are added.")
            raise Flaw(f"{case}, the shape is right but not the values. Every copy adds its share.")


MATMUL_BACKWARD = Exercise(
    "matmul_backward",
    lambda x, w: x @ w,
    (3, 3),
    (3, 3),
    also=[[(2, 3), (3, 4)]],
    form="backward",
    forbid=["autograd"],
    wrong={
        "no transpose": (
            lambda x, w, upstream: (upstream @ w, x @ upstream),
            "Which index of w does the sum run over? Try shapes (2, 3) and (3, 4) on paper.",
        ),
        "elementwise": (
            lambda x, w, upstream: (upstream * w, upstream * x),
            "That is the rule for x * w. Here each element is used many times, so it gets a sum.",
        ),
        "transposed": (
            lambda x, w, upstream: (upstream @ w.T, upstream.T @ x),
            "x's gradient is right, and w's is transposed. Its rows must go with j.",
        ),
        "swapped": (
            lambda x, w, upstream: (x.T @ upstream, upstream @ w.T),
            "Both are right, but swapped. Return x's gradient first.",
        ),
    },
)

FORGOTTEN_RESET = numbers(
    -1,
    {
        1: "That is what the loop meant to do. What does .grad still hold in the second round?",
        2: "That is w after one round. There are two.",
        -2: "The second gradient is taken at the new w.",
    },
    "Write down w and w.grad after each line. The gradient of w² is 2w.",
)

EXERCISES = [BY_HAND, unbroadcast, MATMUL_BACKWARD, FORGOTTEN_RESET]

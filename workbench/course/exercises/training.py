"""Lesson 8: training, vanishing gradients and NaNs."""

from typing import Any

import workbench as wb
from workbench.autograd.misuse import Misuse
from workbench.course.questions import Question, formula, hinting, require_without, tensor_from
from workbench.grading.flaws import close, filled_in, require
from workbench.tensors.tensor import Tensor


@Question
def descend(answer: Any) -> None:
    a, b = wb.tensor([4.0, -8.0], requires_grad=True), wb.tensor(2.0, requires_grad=True)

    def step() -> list[float]:
        recorded = "The update must not be recorded. Make it under wb.no_grad()."
        no_grad_yet = "A .grad is None until backward() has run. Call that before you use one."
        with hinting({Misuse.LEAF_RULE: recorded, type(None): no_grad_yet}):
            filled_in(answer([a, b], lambda: a.square().sum() + b.square(), 0.125))
        return [*a.tolist(), b.item()]

    found = step()
    require(found != [4, -8, 2], "Nothing moved. `p = p - ...` makes a new tensor: work in place.")
    require(found != [5, -10, 2.5], "That goes uphill. The gradient points to a larger loss.")
    require(found != [3, -6, 2], "Only the first parameter moved. Is the loop cut short?")
    require(close(found, [3, -6, 1.5]), "Each parameter should move by lr times its gradient.")
    require(
        close(step(), [2.25, -4.5, 1.125]),
        "The first step is right, and the second is not. What does .grad still hold by then?",
    )


WEIGHT_STD = formula(
    lambda n: (2 / n) ** 0.5,
    lambda: [(32,), (500,)],
    [
        (lambda n: 2 / n, "That is the variance, s². The question asks for s."),
        (lambda n: n**-0.5, "That would do if the slope were always 1. How often is relu's?"),
        (lambda n: 2 * n**-0.5, "Average the square of the slope. Do not square its average."),
        (lambda n: (0.5 / n) ** 0.5, "relu loses part of the gradient, so s must make up for it."),
    ],
    "relu's slope is 0 or 1. Find the average of its square, put that in r² = 1, and solve for s.",
)


def _finite_result(answer: Any, x: Tensor, advice: str) -> Tensor:
    result = tensor_from(answer, x.requires_grad_())
    require(result.shape == x.shape, f"It gives shape {result.shape} for an input of {x.shape}.")
    require(result.requires_grad, "The result has no graph, so no gradient can pass through it.")
    run = wb.record(answer, x)
    require(result.isfinite().all() and not run.explain(), f"{run.explain()}\n{advice}".strip())
    return result


@Question
def log_softmax(answer: Any) -> None:
    for rows, advice in [
        ([[1.0, 2, 4], [0, -1, 3], [2, 2, 1]], ""),
        ([[0.0, 500, 1000]], "Subtract c before any exp, and never take the log of p itself."),
        ([[1.0, 2, 4], [-3000, -3001, -2998]], "Each row needs a c of its own."),
    ]:
        scores = wb.tensor(rows)
        require(
            close(_finite_result(answer, scores, advice), scores.log_softmax(dim=1), 1e-4),
            f"For the scores {rows} that is not log p. Reduce along dim=1 with keepdim=True, "
            "subtract c in both places, and add no epsilon.",
        )
    require_without(answer, "log_softmax", "logsumexp")


@Question
def standardise(answer: Any) -> None:
    x = wb.tensor([[0.0, 1, 3], [0, 4, -2], [0, 9, 5], [0, 2, 2]])
    found = _finite_result(answer, x, "")[:, 1:]
    expected = ((x - x.mean(0)) / x.std(0))[:, 1:]
    require(close(found, expected, 1e-3), "Columns that vary must still get mean 0 and std 1.")
    weights = wb.arange(8.0).reshape(4, 2) ** 2
    ours, theirs = (wb.autograd.grad(y, x, weights)[0][:, 1:] for y in (found, expected))
    require(close(ours, theirs, 1e-2), "The gradient is finite, but wrong. Is a path detached?")


EXERCISES = [descend, WEIGHT_STD, log_softmax, standardise]

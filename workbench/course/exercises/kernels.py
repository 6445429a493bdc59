"""Lesson 10: checking a kernel."""

from typing import Any

import numpy as np

from workbench.course.questions import Question, formula, result_of
from workbench.grading import Exercise, Setting
from workbench.grading.flaws import require
from workbench.nn.functional import leaky_relu


def _read(memory: Any, shape: tuple[int, int], strides: tuple[int, int], offset: int) -> Any:
    rows, columns = np.indices(shape)
    return memory.take(offset + rows * strides[0] + columns * strides[1], mode="clip")


READ = formula(
    _read,
    lambda: [
        (np.arange(40.0) ** 2, (3, 4), strides, offset)
        for strides, offset in [((4, 1), 0), ((1, 3), 0), ((0, 1), 0), ((1, 0), 0), ((8, 2), 5)]
    ],
    [
        (
            lambda memory, shape, strides, offset: _read(memory, shape, (shape[1], 1), offset),
            "It reads the rows one after another. That is right only for a contiguous matrix.",
        ),
        (
            lambda memory, shape, strides, offset: _read(memory, shape, strides, 0),
            "A slice need not begin at the start of its memory. Where does offset come in?",
        ),
        (
            lambda memory, shape, strides, offset: _read(memory, shape, strides[::-1], offset),
            "The strides are the wrong way round: the first is the step from row to row.",
        ),
    ],
    "Element [i, j] lies i steps of strides[0] and j steps of strides[1] after the offset.",
)


@Question
def overwritten(answer: Any) -> None:
    def report(kernel: Any, first: float = 1.0) -> list[int]:
        arrays = [np.array([first, 2.0]), np.array([3.0, 4.0])]
        found = result_of(answer, kernel, *arrays)
        require(isinstance(found, list | tuple), "Return a list of positions, such as [1].")
        require(arrays[1][0] == 3, "The kernel has changed the caller's array. Give it copies.")
        return list(found)

    require(report(np.add) == [], "np.add changes neither input, so the list must be empty.")
    require(
        report(lambda a, b: np.multiply(a, b + 1, out=b)) == [1],
        "It misses a write to input 1. `before = array` is no copy: both names see the write.",
    )
    require(
        report(lambda a, b: np.add(b, 1e-9, out=b)) == [1],
        "It misses a small write. An input must stay exactly as it was, so allow no tolerance.",
    )
    require(
        report(np.add, np.nan) == [],
        "It blames a kernel for a NaN that was there before, since NaN != NaN.",
    )
    require(
        report(lambda a, b: a.put(0, np.nan), 0.0)
        == report(lambda a, b: a.put(0, 0), np.nan)
        == [0],
        "It misses a write that makes a NaN, or that replaces one.",
    )
    require(
        report(lambda a, b: a.sort(), 5.0) == [0],
        "It misses a write that only moves elements. Compare each element, and not a total.",
    )
    require(
        sorted(report(lambda a, b: (a.fill(0), b.fill(0)))) == [0, 1],
        "A kernel may write to several inputs: list them all.",
    )


def _worst(found: Any, exact: Any) -> Any:
    return np.abs(found - exact).max()


ERROR_RATIO = formula(
    lambda ours, plain, exact: _worst(ours, exact) / _worst(plain, exact),
    lambda: [tuple(np.random.default_rng(seed).normal(size=(3, 8))) for seed in range(4)],
    [
        (
            lambda ours, plain, exact: _worst(ours, plain) / _worst(plain, exact),
            "It takes plain for the truth, but that is rounded too. Measure both against exact.",
        ),
        (
            lambda ours, plain, exact: _worst(plain, exact) / _worst(ours, exact),
            "That is upside down: a worse kernel must give a larger number.",
        ),
        (
            lambda ours, plain, exact: np.abs((ours - exact) / (plain - exact)).max(),
            "Take each largest error first, and divide then: plain may be exact at some element.",
        ),
    ],
    "Find the largest absolute error of each against exact, and divide the kernel's by the other.",
)

LEAKY = Exercise(
    "Leaky",
    lambda x, slope: leaky_relu(x, slope),
    (3, 5),
    Setting(0.3),
    form="Function",
    forbid=["autograd"],
    wrong={
        f"slope of {fixed}": (
            lambda x, slope, upstream, fixed=fixed: upstream * np.where(x > 0, 1, fixed),
            f"Its backward uses a slope of {fixed}, whatever forward was given. Keep it in ctx.",
        )
        for fixed in (0.1, 0.2)
    },
)

EXERCISES = [READ, overwritten, ERROR_RATIO, LEAKY]

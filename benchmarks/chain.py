"""Chains of 1,500 ops on 8 values, forward plus backward, against PyTorch.

With so few values, this times the engine itself. Each node records its source line, as always.
Each chain is also timed without the engine's short ways, which stay only for as long as they pay.
"""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any
from unittest import mock

import numpy as np
import torch

import workbench as wb
from benchmarks.timing import exit_status, in_milliseconds, interleaved
from workbench.autograd import differentiate, engine
from workbench.backends.cpu.backend import CpuBackend

Link = Callable[[Any, Any], Any]  # Three ops on the value so far, y, and a weight, w.

# The target is set on the first. The others show what rules with more steps cost.
LINKS: dict[str, Link] = {
    "(y * w + 0.1).tanh()": lambda y, w: (y * w + 0.1).tanh(),
    "(y * 1.01 + 0.1).tanh()": lambda y, w: (y * 1.01 + 0.1).tanh(),
    "(y * w + w).sin()": lambda y, w: (y * w + w).sin(),
    "(2 * y**2).sigmoid()": lambda y, w: (2 * y**2).sigmoid(),
    "(y * w + 1).relu()": lambda y, w: (y * w + 1).relu(),
}


def chain(library: Any, link: Link, links: int = 500) -> Callable[[], list[Any]]:
    x, w = (library.full((8,), value, requires_grad=True) for value in (1.0, 0.5))

    def step() -> list[Any]:
        x.grad = w.grad = None
        y = x
        for _ in range(links):
            y = link(y, w)
        y.sum().backward()
        return [each.detach().numpy() for each in (y, x.grad, w.grad) if each is not None]

    return step


def watched_walk(*args: Any, **options: Any) -> Any:
    return engine.walk(*args, **options | {"unwatched": False})


WITHOUT = {
    "bare_backward.py": mock.patch.object(differentiate, "walk", watched_walk),
    "that or shortcuts.py": mock.patch.object(CpuBackend, "bare_dtypes", frozenset()),
}


def under(patch: AbstractContextManager[Any], step: Callable[[], Any]) -> Callable[[], Any]:
    def run() -> Any:
        with patch:
            return step()

    return run


def main() -> int:
    speedups = []
    for name, link in LINKS.items():
        for links in (5, 500):  # After 500 links, nothing is left of the gradient of x.
            steps = {"workbench": chain(wb, link, links), "PyTorch": chain(torch, link, links)}
            results = [step() for step in steps.values()]
            np.testing.assert_allclose(*results, rtol=1e-4, atol=1e-30)
        slower = {part: under(patch, steps["workbench"]) for part, patch in WITHOUT.items()}
        seconds = interleaved(steps | slower, rounds=15)
        costs = {part: seconds.pop(part) / seconds["workbench"] for part in WITHOUT}
        speedup = seconds["PyTorch"] / seconds["workbench"]
        print(f"{name:24} {in_milliseconds(seconds)}  {speedup:.2f}x", flush=True)
        for part, cost in costs.items():
            print(f"    without {part}: {cost:.2f} times as long")
        speedups.append(speedup)
    return exit_status({f"1.25 times PyTorch's speed ({speedups[0]:.2f}x)": speedups[0] >= 1.25})


if __name__ == "__main__":
    sys.exit(main())

"""Chains of 1,500 ops on 8 values, forward plus backward, against PyTorch.

With so few values, this times the engine itself. Each node records its source line, as always.
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

import workbench as wb
from benchmarks.timing import exit_status, in_milliseconds, interleaved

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


def main() -> int:
    speedups = []
    for name, link in LINKS.items():
        for links in (5, 500):  # After 500 links, nothing is left of the gradient of x.
            steps = {"workbench": chain(wb, link, links), "PyTorch": chain(torch, link, links)}
            results = [step() for step in steps.values()]
            np.testing.assert_allclose(*results, rtol=1e-4, atol=1e-30)
        seconds = interleaved(steps, rounds=15)
        speedup = seconds["PyTorch"] / seconds["workbench"]
        print(f"{name:24} {in_milliseconds(seconds)}  {speedup:.2f}x", flush=True)
        speedups.append(speedup)
    return exit_status({f"1.25 times PyTorch's speed ({speedups[0]:.2f}x)": speedups[0] >= 1.25})


if __name__ == "__main__":
    sys.exit(main())

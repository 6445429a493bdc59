"""Seconds from a finished forward pass to the first picture: python -m benchmarks.first_picture

That covers what `wb.show` does in the kernel: recording with its backward pass, folding, layout,
the scene as JSON, and the saved SVG. It leaves out the browser, which gets a few dozen boxes.
"""

import json
import os
import statistics
import time
from collections.abc import Callable

import workbench as wb
from workbench.views.display import presenter_for

SIZES = (500, 10_000, 100_000)
REPEATS = 3


def chain(nodes: int) -> wb.Tensor:
    state = wb.ones(8, requires_grad=True)
    for _ in range(nodes - 2):
        state = state.tanh()
    return state.sum()


def shared_weight(nodes: int) -> wb.Tensor:
    weight, state = wb.eye(8, requires_grad=True), wb.ones(4, 8)
    for _ in range(nodes // 2 - 1):
        state = (state @ weight).tanh()
    return state.sum()


def layers(nodes: int) -> wb.Tensor:
    blocks = [wb.nn.Sequential(wb.nn.Linear(8, 8), wb.nn.Tanh()) for _ in range(nodes // 4)]
    return wb.nn.Sequential(*blocks)(wb.ones(4, 8)).sum()


def processor_seconds() -> float:
    """Those of Graphviz's process too. They say more than the clock does on a busy machine."""
    return sum(os.times()[:4])


def first_picture(build: Callable[[int], wb.Tensor], nodes: int) -> tuple[float, float, int]:
    """Seconds by the clock, seconds of processor time, and the bytes sent to the browser."""
    loss = build(nodes)
    start, used = time.perf_counter(), processor_seconds()
    presenter = presenter_for(loss)
    sent = len(json.dumps(presenter.scene)) + len(presenter.picture())
    return time.perf_counter() - start, processor_seconds() - used, sent


def main() -> None:
    print(f"{'graph':<16}{'nodes':>9}{'clock s':>10}{'processor s':>13}{'kB sent':>9}")
    for build in (chain, shared_weight, layers):
        for size in SIZES:
            runs = [first_picture(build, size) for _ in range(REPEATS)]
            clock, processor, sent = map(statistics.median, zip(*runs, strict=True))
            figures = f"{clock:>10.2f}{processor:>13.2f}{sent / 1000:>9.0f}"
            print(f"{build.__name__:<16}{size:>9,}{figures}", flush=True)


if __name__ == "__main__":
    main()

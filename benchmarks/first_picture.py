"""Seconds from a finished forward pass to the first picture: python -m benchmarks.first_picture

That covers what `wb.show` does in the kernel: recording with its backward pass, folding, layout,
the scene as JSON, and the saved SVG. It leaves out the browser, which gets a few dozen boxes.
"""

import json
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


def first_picture(build: Callable[[int], wb.Tensor], nodes: int) -> tuple[float, int, int]:
    """The seconds, the number of nodes, and the bytes sent to the browser."""
    loss = build(nodes)
    start = time.perf_counter()
    presenter = presenter_for(loss)
    sent = len(json.dumps(presenter.scene)) + len(presenter.picture())
    return time.perf_counter() - start, presenter.scene["node_count"], sent


def main() -> None:
    print(f"{'graph':<16}{'nodes':>9}{'median s':>10}{'slowest s':>11}{'kB sent':>9}")
    for build in (chain, shared_weight, layers):
        for size in SIZES:
            runs = [first_picture(build, size) for _ in range(REPEATS)]
            seconds, (_, nodes, sent) = [run[0] for run in runs], runs[0]
            times = f"{statistics.median(seconds):>10.2f}{max(seconds):>11.2f}"
            print(f"{build.__name__:<16}{nodes:>9,}{times}{sent / 1000:>9.0f}", flush=True)


if __name__ == "__main__":
    main()

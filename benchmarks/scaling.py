"""How time and peak memory grow with ten times the values, and with ten times the nodes.

Values that fit the processor's cache are quick for everyone, so time is set against a peer that
does the same work at both sizes: a plain copy, or PyTorch. Memory is as tracemalloc counts it.
"""

import gc
import sys
import tracemalloc
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

import workbench as wb
from benchmarks.chain import LINKS, chain
from benchmarks.timing import exit_status, in_milliseconds, interleaved
from benchmarks.var_std import Dims, eager_step

Steps = dict[str, Callable[[], Any]]
SLACK = 1.5  # For noise. Quadratic growth would give 10.


def statistic(dims: Dims, scale: int) -> Steps:
    data = np.random.default_rng(0).standard_normal((64 * scale, 64, 32, 32), np.float32)
    upstream = np.ones_like(data.sum(dims))
    return {"workbench": eager_step(wb, "cpu", "std", data, dims, upstream), "copy": data.copy}


def nodes(scale: int) -> Steps:
    link = next(iter(LINKS.values()))
    return {"workbench": chain(wb, link, 500 * scale), "PyTorch": chain(torch, link, 500 * scale)}


CASES: dict[str, Callable[[int], Steps]] = {
    "std of 4 million over (2, 3)": lambda scale: statistic((2, 3), scale),
    "std of 4 million over (0,)": lambda scale: statistic((0,), scale),
    "std of 4 million over all": lambda scale: statistic((0, 1, 2, 3), scale),
    "std of 4 million over (0, 2, 3)": lambda scale: statistic((0, 2, 3), scale),
    "a chain of 1,500 ops": nodes,
}


def peak_bytes(step: Callable[[], Any]) -> int:
    gc.collect()  # This empties Python's free lists, whose use tracemalloc does not see.
    tracemalloc.start()
    step()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


def main() -> int:
    gc.freeze()  # Or a long graph's collections would also go through all that PyTorch imported.
    targets = {}
    for name, build in CASES.items():
        found = []
        for scale in (1, 10):
            steps = build(scale)
            seconds = interleaved(steps, rounds=5)
            peak = peak_bytes(steps["workbench"])
            found.append([*seconds.values(), peak])
            print(
                f"{name:32} × {scale:2}  {in_milliseconds(seconds)}  peak {peak / 2**20:6.1f} MiB"
            )
        ours, peer, memory = np.divide(found[1], found[0])
        growth = f"time × {ours:.1f}, the peer's × {peer:.1f}, memory × {memory:.1f}"
        targets[f"{name} grows linearly ({growth})"] = ours <= SLACK * max(peer, 10) and memory < 11
    return exit_status(targets)


if __name__ == "__main__":
    sys.exit(main())

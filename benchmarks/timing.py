"""Timing several contenders fairly in one run."""

import statistics
import time
from collections.abc import Callable, Mapping

# Thread pools spin for a while after their work, and would take cores from whoever runs next.
SETTLE_SECONDS = 0.02


def interleaved(
    contenders: Mapping[str, Callable[[], object]], rounds: int, repeats: int = 5
) -> dict[str, float]:
    """Each contender's median seconds per call. They take turns, so a slow spell hits them all."""
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, run in contenders.items():
            time.sleep(SETTLE_SECONDS)
            run()
            for _ in range(repeats):
                start = time.perf_counter()
                run()
                samples[name].append(time.perf_counter() - start)
    return {name: statistics.median(times) for name, times in samples.items()}

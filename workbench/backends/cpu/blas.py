"""Whether BLAS's threads still hold the cores.

They spin for a while after a product, and so do numba's after a loop. A model that alternates the
two pools has each wait for the other to be descheduled, so beside BLAS numba uses one thread.
"""

import time

SPIN_SECONDS = 0.05  # A heuristic for how long BLAS's idle threads spin.

spinning_until = 0.0


def note_product() -> None:
    global spinning_until
    spinning_until = time.perf_counter() + SPIN_SECONDS

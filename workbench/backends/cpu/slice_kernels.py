"""The numba loops over slices, which come before and after the loops over elements.

A pass over a large array leaves the caches cold, and then each NumPy call costs several
microseconds. One compiled loop stands in for a dozen of them. A summary here is a table with a
column for each slice, and three rows: centre, residual and Σ(x − m)².
"""

import numpy as np

from workbench.backends.cpu.compilation import compiled
from workbench.backends.cpu.statistics import Floats

ROOMY = 1e25  # A heuristic: sizes up to this, or down to its reciprocal, are far inside float32.


@compiled()
def recentre(parts: Floats, count: int, summary: Floats, tolerance: float) -> int:
    """Turn each part's Σd and Σd² about summary[0] into a new summary.

    Σ(x − m)² = Σd² − (Σd)² / N about any centre, but the subtraction cancels if the centre is far
    from m. Returns the number of slices where what cancelled is over `tolerance` times what is
    left, or −1 if some sum is not finite.
    """
    firsts, seconds = parts[0, 0], parts[0, 1]
    for part in parts[1:]:
        for k in range(firsts.size):
            firsts[k] += part[0, k]
            seconds[k] += part[1, k]
    centres, residuals, squares = summary[0], summary[1], summary[2]
    spoilt = doubtful = 0
    for k in range(firsts.size):
        shift = firsts[k] / count
        cancelled = firsts[k] * shift
        left = max(seconds[k] - cancelled, 0.0)
        spoilt += not seconds[k] < np.inf
        doubtful += cancelled > tolerance * left
        # Knuth's two-sum finds exactly what moving the centre rounds away.
        centre = centres[k] + shift
        moved = centre - centres[k]
        residuals[k] = (centres[k] - (centre - moved)) + (shift - moved)
        centres[k], squares[k] = centre, left
    return -1 if spoilt else doubtful


@compiled()
def report(summary: Floats, divisor: float, root: bool, spread: Floats, mean: Floats) -> None:
    for k in range(spread.size):
        variance = summary[2, k] / divisor
        spread[k], mean[k] = np.sqrt(variance) if root else variance, summary[0, k]


@compiled()
def draw_line(upstream: Floats, summary: Floats, divisor: float, root: bool, line: Floats) -> bool:
    """The gradient is (x − centre − residual) · slope. Put those three in the rows of `line`.

    Returns whether float32 has the range for that product.
    """
    too_wide = 0
    for k in range(upstream.size):
        centre, squares = summary[0, k], summary[2, k]
        if root:  # (N − c) · std is √((N − c) · Σ(x − m)²).
            slope = upstream[k] / np.sqrt(squares * divisor) if squares else 0.0
        else:
            slope = upstream[k] * (2 / divisor)
        too_wide += (squares != 0) & (not ROOMY**-2 < squares < ROOMY**2)
        too_wide += (slope != 0) & (not 1 / ROOMY < abs(slope) < ROOMY)
        line[0, k] = centre
        line[1, k] = centre - line[0, k] + summary[1, k]  # It takes up what the centre has lost.
        line[2, k] = slope
    return not too_wide

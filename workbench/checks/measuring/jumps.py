"""Finding jumps that lie too close together for a finite difference to fit between them.

Near 1e6, float32 has 16 values from one integer to the next. There floor(x) + x looks like 2x with
some noise, although its derivative is 1. Only a walk in short strides shows the stairs.
"""

import numpy as np

from workbench.backends.protocol import HostDType
from workbench.checks.arrays import Floats
from workbench.checks.measuring.probes import exact_step, leaning_signs
from workbench.checks.scales import finite, norm, spacing
from workbench.checks.subjects.subject import Subject

COARSE = 2.0**-12  # Where floats lie closer than this, the ladder has rungs to spare below a stair.
STRIDE = 1 / 32  # A heuristic: many strides to a stair, so that a jump stands alone.
MOST_STRIDES = 36  # Enough to pass an integer.
FEWEST_STRIDES = 6  # Among many elements, some are about to pass one.


def slope_from_jumps(
    subject: Subject, position: int, upstream: Floats, dtype: HostDType, rng: np.random.Generator
) -> float:
    """What jumps, too large for roundings in `dtype`, add to a measured gradient: an L2 norm."""
    x = subject.inputs[position]
    grid = spacing(x.values, dtype)
    if grid.max() < COARSE:
        return 0.0
    stride = exact_step(x.magnitudes, np.maximum(grid, STRIDE), x.dtype) * (grid >= COARSE)
    count = int(np.clip(2**20 // max(grid.size, upstream.size), FEWEST_STRIDES, MOST_STRIDES))
    # If most go one way, a sum has a trend, beside which its rounding does not stand out.
    walk = np.arange(count + 1)[:, None, None] * (stride * leaning_signs(grid.shape, 0.85, rng))
    changes = finite(np.diff(subject.outputs_at({position: x.values + walk}), axis=0))

    before, here, after = changes[:-2], changes[1:-1], changes[2:]
    jump = np.abs(here - (before + after) / 2)
    is_isolated = np.abs(here) > 2.5 * np.maximum(np.abs(before), np.abs(after))  # A heuristic.
    is_more_than_rounding = jump >= 3 * spacing(subject.output, dtype)  # A heuristic.
    climbed = (jump * (is_isolated & is_more_than_rounding)).sum(0)
    return float(norm(upstream * climbed) / (len(jump) * np.median(stride[stride > 0])))

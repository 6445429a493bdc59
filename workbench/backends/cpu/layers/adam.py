"""Adam's update in NumPy. It is plain arithmetic, so `large_adam.py` compiles it as it stands."""

import numpy as np

from workbench.backends.cpu.statistics import Floats
from workbench.backends.protocol import AdamRates


def update(
    p: Floats, g: Floats, m: Floats, v: Floats, rates: AdamRates
) -> tuple[Floats, Floats, Floats]:
    m = m * rates.beta1
    m += g * rates.gain1
    square = g * rates.gain2
    square *= g
    v = v * rates.beta2
    v += square
    root = np.sqrt(v)
    root += rates.eps
    step = m / root
    step *= rates.step_size
    return (p if rates.kept == 1 else p * rates.kept) - step, m, v

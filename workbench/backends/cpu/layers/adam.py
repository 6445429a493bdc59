"""Adam's update in NumPy, with no temporaries beyond its three results."""

import numpy as np

from workbench.backends.cpu.statistics import Floats
from workbench.backends.fused import AdamRates

Arrays = tuple[Floats, ...]


def update(p: Floats, g: Floats, m: Floats, v: Floats, rates: AdamRates) -> Arrays:
    beta1, gain1, beta2, gain2, kept, step_size, eps = rates
    term = g * gain1
    m = m * beta1
    m += term
    np.multiply(g, gain2, out=term)
    term *= g
    v = v * beta2
    v += term
    np.sqrt(v, out=term)
    term += eps
    np.divide(m, term, out=term)
    term *= step_size
    return np.subtract(p if kept == 1 else p * kept, term, out=term), m, v

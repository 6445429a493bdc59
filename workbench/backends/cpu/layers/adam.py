"""Adam's update in NumPy, with no temporaries beyond its three results."""

import numpy as np

from workbench.backends.cpu.statistics import Floats
from workbench.backends.fused import AdamRates

Arrays = tuple[Floats, ...]

# Parameters up to this size are updated together: each NumPy call would cost more than its work.
SMALL = 4096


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


def update_together(each: list[Arrays], rates: AdamRates) -> list[Arrays]:
    """`update` for several (p, g, m, v) of one dtype, laid end to end."""
    p, g, m, v = (np.concatenate(arrays, axis=None) for arrays in zip(*each, strict=True))
    (p, m, v), start, results = update(p, g, m, v, rates), 0, list[Arrays]()
    for old, *_ in each:
        part, shape = slice(start, start := start + old.size), old.shape
        # A copy, or a graph that saved one parameter would seem to hold the memory of all.
        results.append(
            (p[part].reshape(shape).copy(), m[part].reshape(shape), v[part].reshape(shape))
        )
    return results

"""Adam's update in one pass over memory. It rounds exactly as the NumPy one does."""

import numpy as np

from workbench.backends.array_module import SINGLE
from workbench.backends.cpu.compilation import compiled
from workbench.backends.cpu.layers import adam
from workbench.backends.cpu.statistics import Floats
from workbench.backends.protocol import AdamRates

_update_one = compiled()(adam.update)


@compiled()
def _update(
    p: Floats, g: Floats, m: Floats, v: Floats, rates: AdamRates, new: tuple[Floats, ...]
) -> None:
    new_p, new_m, new_v = new
    for i in range(p.size):
        new_p[i], new_m[i], new_v[i] = _update_one(p[i], g[i], m[i], v[i], rates)


def update(
    p: Floats, g: Floats, m: Floats, v: Floats, rates: AdamRates
) -> tuple[Floats, Floats, Floats]:
    new = np.empty(p.shape, SINGLE), np.empty(p.shape, SINGLE), np.empty(p.shape, SINGLE)
    narrow = AdamRates(*np.array(rates, SINGLE))
    _update(*map(np.ravel, (p, g, m, v)), narrow, tuple(map(np.ravel, new)))
    return new

"""Keeping a check from leaving traces."""

import random
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from workbench.generator import default_generator


@contextmanager
def isolated() -> Iterator[None]:
    """Silence the warnings that probes provoke, and afterwards put the random state back."""
    ours = default_generator.get_state()
    numpys, pythons = np.random.get_state(), random.getstate()  # noqa: NPY002
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            yield
    finally:
        default_generator.set_state(ours)
        np.random.set_state(numpys)  # noqa: NPY002
        random.setstate(pythons)

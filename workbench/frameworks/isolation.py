"""Keeping a check from moving any random state."""

import pickle
import random
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from workbench.frameworks import imported


class RandomSource(NamedTuple):
    get_state: Callable[[], Any]
    set_state: Callable[[Any], Any]


@contextmanager
def isolated(generators: Sequence[Any] = ()) -> Iterator[None]:
    """Silence the warnings that probes provoke, and afterwards put the random state back."""
    with ExitStack() as afterwards:
        for source in _random_sources(generators):
            afterwards.callback(source.set_state, source.get_state())
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            yield


def random_state(generators: Sequence[Any] = ()) -> bytes:
    """Something that changes whenever a random number is drawn."""
    states = [source.get_state() for source in _random_sources(generators)]
    return pickle.dumps([state.numpy() if hasattr(state, "numpy") else state for state in states])


def _random_sources(generators: Sequence[Any]) -> list[RandomSource]:
    """Each library's own, and those given. JAX has none: its keys are ordinary values."""
    own = [generator for framework in imported() for generator in framework.generators()]
    return list(map(_source, [*own, np.random, random, *generators]))


def _source(generator: Any) -> RandomSource:
    if isinstance(generator, np.random.Generator):
        bits = generator.bit_generator
        return RandomSource(partial(getattr, bits, "state"), partial(setattr, bits, "state"))
    if hasattr(generator, "getstate"):
        return RandomSource(generator.getstate, generator.setstate)
    return RandomSource(generator.get_state, generator.set_state)

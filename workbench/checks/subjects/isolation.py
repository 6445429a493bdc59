"""Keeping a check from leaving traces."""

import pickle
import random
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from workbench.tensors.generator import default_generator


class RandomSource(NamedTuple):
    get_state: Callable[[], Any]
    set_state: Callable[[Any], Any]


class ModuleState:
    """What some modules hold: members, attributes such as `training`, and their own collections."""

    def __init__(self, modules: Sequence[Any]) -> None:
        # The private collections are the library's, and mostly hold hooks.
        public = [x for each in modules for name, x in vars(each).items() if name[0] != "_"]
        mappings = [register for each in modules for register in registers_of(each)]
        mappings += [x for x in public if isinstance(x, dict)]
        self._mappings = [(mapping, dict(mapping.items())) for mapping in mappings]
        self._lists = [(x, list(x)) for x in public if isinstance(x, list)]

    def restore(self) -> None:
        for items, saved_items in self._lists:
            items[:] = saved_items
        for mapping, saved in self._mappings:
            # Never emptied first, so that an interrupt at any point leaves a module that works.
            for name, value in saved.items():
                if name not in mapping or mapping[name] is not value:
                    mapping[name] = value
            if len(mapping) > len(saved):
                for name in mapping.keys() - saved.keys():
                    del mapping[name]


def registers_of(module: Any) -> tuple[Any, ...]:
    """Where a module keeps things, in workbench and in PyTorch alike."""
    return vars(module), module._parameters, module._buffers, module._modules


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
    sources = list(map(_source, [default_generator, np.random, random, *generators]))
    if torch := sys.modules.get("torch"):
        sources.append(_source(torch.default_generator))
        if torch.cuda.is_initialized():
            sources += map(_source, torch.cuda.default_generators)
        if torch.backends.mps.is_available():
            sources.append(RandomSource(torch.mps.get_rng_state, torch.mps.set_rng_state))
    return sources


def _source(generator: Any) -> RandomSource:
    if isinstance(generator, np.random.Generator):
        bits = generator.bit_generator
        return RandomSource(partial(getattr, bits, "state"), partial(setattr, bits, "state"))
    if hasattr(generator, "getstate"):
        return RandomSource(generator.getstate, generator.setstate)
    return RandomSource(generator.get_state, generator.set_state)

"""The format of an op's extra cases, which the generic tests make beside its entry's call:

    Extras(
        "cumsum",
        [Call(Values(), 0), Call(Values(5), dim=0, dtype=wb.float64)],
        bad=[Bad(Call(Values(3), 0.5), "0.5")],
    )

A workbench dtype among the arguments is translated for PyTorch.
"""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np

from workbench.checks.op_catalogue import Call


class Input:
    """Stands for a tensor among a call's arguments, or inside a list or tuple there."""

    dtype = None  # None for the dtype under test.
    grad = False

    def draw(self, rng, taken):
        """The values, as a NumPy array. Floats in `taken` are in use elsewhere in the call."""
        raise NotImplementedError


class Values(Input):
    """Random numbers from `low` to `high`, or what the NumPy function `then` makes of them.

    float16 holds them exactly, so one float64 reference serves every dtype. They differ from each
    other and from the multiples of 1/8, which keeps them clear of ties and kinks.
    """

    def __init__(self, *shape, low=-2.0, high=2.0, then=None, dtype=None, grad=True):
        self.shape, self.low, self.high, self.then = shape, low, high, then
        self.dtype, self.grad = dtype, grad

    def draw(self, rng, taken):
        grid = np.unique(np.linspace(self.low, self.high, 2003).astype(np.float16)).astype(float)
        grid = grid[(grid * 8 % 1 != 0) & ~np.isin(grid, list(taken))]
        values = np.asarray(rng.choice(grid, self.shape, replace=np.prod(self.shape) > len(grid)))
        if values.size < 100:
            taken.update(values.flat)
        return values if self.then is None else self.then(values).astype(np.float16).astype(float)

    def __repr__(self):
        return f"Values{self.shape}"


class Exactly(Input):
    """These values. Floats take the dtype under test; integers are int64, and bools stay bools."""

    def __init__(self, data, dtype=None, grad=True):
        self.data, self.grad = np.array(data), grad
        self.dtype = dtype or (None if self.data.dtype.kind == "f" else self.data.dtype.name)

    def draw(self, rng, taken):
        return self.data

    def __repr__(self):
        return f"Exactly({self.data.tolist()})"


class Indices(Input):
    """Random positions from 0 to `below` − 1, which may repeat."""

    def __init__(self, *shape, below, dtype="int64"):
        self.shape, self.below, self.dtype = shape, below, dtype

    def draw(self, rng, taken):
        return np.asarray(rng.integers(self.below, size=self.shape))

    def __repr__(self):
        return f"Indices{self.shape}"


class Mask(Input):
    """Random bools, half of them True."""

    dtype = "bool"

    def __init__(self, *shape):
        self.shape = shape

    def draw(self, rng, taken):
        return rng.permutation(np.arange(np.prod(self.shape)) % 2 == 0).reshape(self.shape)

    def __repr__(self):
        return f"Mask{self.shape}"


class Bad:
    """A call that must raise, with a message that names the op and holds each of `mentions`."""

    def __init__(self, call, *mentions):
        self.call, self.mentions = call, mentions


@dataclass(eq=False)
class Extras:
    """More calls of the op whose entry has this `path`."""

    path: str
    calls: Sequence[Call] = ()
    _: KW_ONLY
    # Calls at ties, kinks, NaN or Inf: compared with PyTorch, but not with finite differences.
    kinks: Sequence[Call] = ()
    bad: Sequence[Bad] = ()
    # Keeps what is well defined of the result, where these calls leave open more than the entry's.
    after: Callable | None = None

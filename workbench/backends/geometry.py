"""The one 4-D form to which every reduction is brought, so that a kernel needs no other."""

import math
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby

from workbench.backends.protocol import Dims, Shape

# For small facts that follow from shapes. The size is a heuristic: more shapes than a model has.
shape_cache = lru_cache(maxsize=4096)


@dataclass(frozen=True)
class Folding:
    """A C-ordered array seen as (batch, outer, kept, inner), to be reduced over outer and inner.

    Last dim: (1, 1, K, R). First dim: (1, R, K, 1). Dims (0, 2, 3) of NCHW: (1, N, C, H·W).
    Where kept and reduced dims alternate too often for that, permute by `order` first.
    """

    batch: int
    outer: int
    kept: int
    inner: int
    order: Dims | None = None

    @property
    def shape(self) -> tuple[int, int, int, int]:
        return self.batch, self.outer, self.kept, self.inner

    @property
    def slices(self) -> int:
        """How many results there are. They come in C order."""
        return self.batch * self.kept

    @property
    def count(self) -> int:
        """How many elements go into each result."""
        return self.outer * self.inner


@shape_cache
def fold(shape: Shape, dims: Dims) -> Folding:
    """Merge neighbouring dims that are both reduced, or both kept."""
    sized = [dim for dim, size in enumerate(shape) if size != 1]
    runs = [
        (reduced, math.prod(shape[dim] for dim in run))
        for reduced, run in groupby(sized, key=lambda dim: dim in dims)
    ]
    sizes = [1, 1, 1, 1]
    for slot in reversed(range(4)):
        if runs and runs[-1][0] == (slot % 2 == 1):
            sizes[slot] = runs.pop()[1]
    if not runs:
        return Folding(sizes[0], sizes[1], sizes[2], sizes[3])
    others = tuple(dim for dim in range(len(shape)) if dim not in dims)
    slices = math.prod(shape[dim] for dim in others)
    return Folding(1, 1, slices, count_along(shape, dims), order=others + dims)


@shape_cache
def count_along(shape: Shape, dims: Dims) -> int:
    """N: the number of elements in one slice."""
    return math.prod([shape[dim] for dim in dims])


@shape_cache
def keepdim_shape(shape: Shape, dims: Dims) -> Shape:
    return tuple([1 if dim in dims else size for dim, size in enumerate(shape)])


def inverse_order(order: Dims) -> Dims:
    """The permutation that undoes `order`."""
    return tuple(sorted(range(len(order)), key=order.__getitem__))

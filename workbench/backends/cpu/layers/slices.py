"""Seeing an array as (outer, length, inner) around one dim, and summing it quickly."""

import math
from functools import lru_cache

import numpy as np

from workbench.backends.array_module import DOUBLE
from workbench.backends.cpu.statistics import Floats
from workbench.backends.geometry import inverse_order
from workbench.backends.protocol import HostDType

# The most terms that BLAS is given at once. Along a row it keeps many totals, one for each place in
# a vector, and down a column only one.
ALONG_A_ROW, DOWN_A_COLUMN = 4096, 256
SHORTEST_DOT = 16  # A heuristic: for fewer terms, a BLAS call per row costs more than a product.


class Around:
    """The dims before `dim` in the memory of `x` become one, and so do those after it."""

    def __init__(self, x: Floats, dim: int) -> None:
        self.order, self.shape = None, x.shape
        if not x.flags.c_contiguous and 0 not in x.strides:
            self.order = tuple(sorted(range(x.ndim), key=lambda each: -abs(x.strides[each])))
            self.shape, dim = tuple(x.shape[each] for each in self.order), self.order.index(dim)
        self.folded = math.prod(self.shape[:dim]), self.shape[dim], math.prod(self.shape[dim + 1 :])

    def fold(self, x: Floats) -> Floats:
        """Any array of the same shape, copied only if it lies otherwise in memory."""
        ordered = x if self.order is None else x.transpose(self.order)
        return np.ascontiguousarray(ordered).reshape(self.folded)

    def unfold(self, folded: Floats) -> Floats:
        ordered = folded.reshape(self.shape)
        return ordered if self.order is None else ordered.transpose(inverse_order(self.order))


@lru_cache(maxsize=64)  # Few, since these are arrays.
def _ones(count: int, dtype: HostDType) -> Floats:
    return np.ones(count, dtype)


def sums(a: Floats, b: Floats | None = None) -> Floats:
    """Σ a, or Σ a · b, along the last dim. BLAS adds several times as fast as NumPy's own sum."""
    count, is_row = a.shape[-1], a.strides[-1] == a.itemsize
    if b is not None and b.ndim > 1 and (count < SHORTEST_DOT or not is_row):
        a, b = a * b, None
    run = ALONG_A_ROW if is_row else DOWN_A_COLUMN
    if count <= run:
        return _dot(a, b)

    whole = count - count % run
    operands = (a,) if b is None else (a, np.broadcast_to(b, a.shape))
    runs = [x[..., :whole].reshape(*x.shape[:-1], -1, run).swapaxes(-2, -3) for x in operands]
    total: Floats = _dot(*runs).sum(axis=-2, dtype=DOUBLE)
    if whole < count:
        total += _dot(*[x[..., whole:] for x in operands])
    return total.astype(a.dtype)


def _dot(a: Floats, b: Floats | None = None) -> Floats:
    if b is None:
        b = _ones(a.shape[-1], a.dtype)
    product: Floats = a @ b if b.ndim == 1 else np.vecdot(a, b)
    return product

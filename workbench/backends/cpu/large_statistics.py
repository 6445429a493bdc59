"""The statistics of large tensors: laying the work out for the numba kernels."""

import math
from itertools import pairwise

import numpy as np

from workbench.backends.array_module import DOUBLE, HALF, SINGLE
from workbench.backends.cpu import kernels, slice_kernels, threads
from workbench.backends.cpu.memory import aligned_empty
from workbench.backends.cpu.statistics import Floats
from workbench.backends.geometry import fold, inverse_order, keepdim_shape, shape_cache
from workbench.backends.protocol import Dims, Moments, Shape

SHORTEST_RUN = 32  # Below this, vector instructions do better across slices than along one.
NARROWEST_ROW = 256  # A heuristic: enough columns to repay the start of a vector loop.
SHORTEST_SHARE = 8  # A heuristic: with this many steps each, threads get nearly equal work.
SPARE_BITS, MOST_PASSES = 20, 3  # See `summarise`. The second is a heuristic.
# Squares of float64 deviations near this would underflow. The NumPy path scales such data.
TINY = 2.0**-400


class Plan:
    """How the row kernels or the column kernels see a shape, and how threads share it.

    A lane is a row or column for which a kernel keeps totals of its own. A slice may have several.
    """

    def __init__(self, shape: Shape, dims: Dims) -> None:
        self.folding = fold(shape, dims)
        self.slices, self.count = self.folding.slices, self.folding.count
        self.kept_shape = keepdim_shape(shape, dims)
        batch, outer, kept, inner = self.folding.shape
        self.by_rows = inner >= SHORTEST_RUN or outer == 1
        if self.by_rows:
            self.lanes = (batch, 1, kept, 1)
            self.boxes, self.parts = _cut(self.folding.shape)
        else:
            # Narrow rows, such as the three colours of a pixel, are taken several at a time.
            group = max(1, min(NARROWEST_ROW // (kept * inner), outer // kernels.ROWS_AT_ONCE))
            self.lanes = (batch, group, kept, inner)
            extents = (batch, math.ceil(outer / group), group * kept * inner)
            self.boxes, self.parts = _cut(extents)
        self.one_lane_each = math.prod(self.lanes) == self.slices

    def arrange(self, x: Floats) -> Floats:
        """`x` as the kernels take it. numba has no float16."""
        if self.folding.order is not None:
            x = x.transpose(self.folding.order)
        x = np.ascontiguousarray(x, SINGLE if x.dtype == HALF else None)
        return x.reshape(self.folding.shape if self.by_rows else (self.folding.batch, -1))

    def per_lane(self, table: Floats) -> Floats:
        """Rows of one value per slice, as rows of one value per lane."""
        rows, (batch, _, kept, _) = len(table), self.lanes
        if not self.one_lane_each:
            repeated = np.broadcast_to(table.reshape(rows, batch, 1, kept, 1), (rows, *self.lanes))
            table = repeated.copy()
        return table.reshape(rows, batch, -1)

    def sums(self, arranged: Floats, centre: Floats) -> Floats:
        """For each part, two rows: Σd and Σd² for each slice, where d = x − centre."""
        kernel = kernels.row_sums if self.by_rows else kernels.column_sums
        centres = self.per_lane(centre[None])[0]
        parts = np.zeros((self.parts, 2, *centres.shape))
        threads.run(kernel, arranged, centres, parts, self.boxes)
        if not self.one_lane_each:
            side_by_side = parts.reshape(-1, *self.lanes).swapaxes(2, 3)
            parts = side_by_side.reshape(-1, centre.size, self.lanes[1] * self.lanes[3]).sum(axis=2)
        return parts.reshape(self.parts, 2, -1)


_plan = shape_cache(Plan)


def _cut(extents: tuple[int, ...]) -> tuple[kernels.Box, int]:
    """One box for each thread, and into how many parts that splits each slice."""
    workers = threads.thread_count()
    long_enough = (
        axis for axis, extent in enumerate(extents) if extent >= SHORTEST_SHARE * workers
    )
    axis = next(long_enough, extents.index(max(extents)))
    pieces = min(workers, extents[axis])
    edges = [extents[axis] * piece // pieces for piece in range(pieces + 1)]
    whole = [(0, extent) for extent in extents]
    boxes = [(*whole[:axis], span, *whole[axis + 1 :]) for span in pairwise(edges)]
    is_reduced = axis % 2 == 1
    return np.array(boxes, np.int64), pieces if is_reduced else 1


def summarise(x: Floats, dims: Dims) -> Floats | None:
    """The table that slice_kernels.py describes. None if the data is not finite, or needs scaling.

    One pass about 0 is enough, unless too many digits cancel. Then the pass is repeated about the
    mean just found. float32 data can spare 20 of float64's 29 extra bits, so for it that happens
    only where the mean is over 1,000 times the standard deviation.
    """
    plan = _plan(x.shape, dims)
    arranged, is_double = plan.arrange(x), x.dtype == DOUBLE
    summary, tolerance = np.zeros((3, plan.slices)), 1.0 if is_double else 2.0**SPARE_BITS
    for _ in range(MOST_PASSES):
        parts = plan.sums(arranged, summary[0])
        doubtful = slice_kernels.recentre(parts, plan.count, summary, tolerance)
        if doubtful < 0:
            return None
        if not doubtful:
            break
    if is_double:
        near_zero = (np.abs(summary[0]) < TINY) & (summary[2] < TINY**2)
        if near_zero.any() and (near_zero & x.any(axis=dims).ravel()).any():
            return None
    return summary


def moments(x: Floats, dims: Dims, divisor: float, root: bool) -> Moments | None:
    if (summary := summarise(x, dims)) is None:
        return None
    shape, dtype = _plan(x.shape, dims).kept_shape, DOUBLE if x.dtype == HALF else x.dtype
    spread, mean = np.empty(shape, dtype), np.empty(shape, dtype)
    slice_kernels.report(summary, float(divisor), root, spread.ravel(), mean.ravel())
    return Moments(spread.astype(x.dtype, copy=False), mean.astype(x.dtype, copy=False), summary)


def mean(x: Floats, dims: Dims) -> Floats | None:
    """The mean of float16 or float32 data. None if it is not finite."""
    plan = _plan(x.shape, dims)
    total: Floats = plan.sums(plan.arrange(x), np.zeros(plan.slices))[:, 0].sum(axis=0)
    return total.reshape(plan.kept_shape) / plan.count if np.isfinite(total).all() else None


def gradient(
    upstream: Floats, x: Floats, summary: Floats, dims: Dims, divisor: float, root: bool
) -> Floats:
    plan = _plan(x.shape, dims)
    arranged = plan.arrange(x)
    weights = upstream.astype(DOUBLE, order="C").ravel()
    # In float32 if it has the range, since twice as many elements then fit in a vector.
    for dtype in (arranged.dtype, DOUBLE):
        # The column kernel loads the line as often as it loads x.
        line = (np.empty if plan.by_rows else aligned_empty)((3, plan.slices), dtype)
        if slice_kernels.draw_line(weights, summary, float(divisor), root, line):
            break

    kernel = kernels.row_gradient if plan.by_rows else kernels.column_gradient
    line, out = plan.per_lane(line), aligned_empty(arranged.shape, arranged.dtype, arranged)
    threads.run(kernel, arranged, line, out, plan.boxes)
    if (order := plan.folding.order) is None:
        return out.reshape(x.shape)
    return out.reshape([x.shape[dim] for dim in order]).transpose(inverse_order(order))

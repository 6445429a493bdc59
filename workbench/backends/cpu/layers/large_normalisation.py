"""The functions of `normalisation.py` as numba loops. Sums along a slice are taken in float64.

Threads share blocks of `height` rows. The blocks depend on the shape alone, and so do the results.
"""

import math

import numpy as np

from workbench.backends.array_module import DOUBLE, SINGLE
from workbench.backends.cpu import large_statistics, threads
from workbench.backends.cpu.compilation import compiled, each
from workbench.backends.cpu.layers.normalisation import Gradients, Scores, is_in_range
from workbench.backends.cpu.memory import aligned_empty
from workbench.backends.cpu.statistics import Floats

TALLEST_BLOCK = 256  # Sums down a block's columns are taken in float32.
SHORTEST_RUN, NARROWEST_ROW = 128, 512


def _blocks(rows: int) -> tuple[int, int]:
    """How many blocks there are, and their height. Each has totals of its own, so few are flat."""
    height = min(TALLEST_BLOCK, max(math.ceil(rows / 16), min(16, math.ceil(rows / 2))))
    return math.ceil(rows / height), height


def _or_all(value: float, given: Floats | None, count: int) -> Floats:
    return np.full(count, value, SINGLE) if given is None else given


# These two stand alone so that no regrouping can add up the values before subtracting.


@compiled()
def _minus(value: float, centre: float) -> float:
    return np.float64(value) - np.float64(centre)


@compiled()
def _score(value: float, centre: float, residual: float, scale: float) -> float:
    return (value - centre - residual) * scale


# Rows. table[:, i] holds the four Scores of row i.


@compiled(reorder=True)
def _moments(x: Floats, i: int, origin: float) -> tuple[float, float]:
    first = second = 0.0
    for j in range(x.shape[1]):
        d = _minus(x[i, j], origin)
        first += d
        second += d * d
    return first / x.shape[1], second / x.shape[1]


@compiled()
def _rows_block(
    x: Floats, weight: Floats, bias: Floats, eps: float, centred: bool, table: Floats, y: Floats
) -> None:
    for i in range(len(x)):
        # The first element is at most √N deviations from the mean, so few digits cancel.
        origin = x[i, 0] if centred else np.float32(0)
        shift, square = _moments(x, i, origin)
        shift = shift if centred else 0.0
        variance = square - shift * shift
        centre = np.float32(origin + shift)
        residual = np.float32(_minus(origin, centre) + shift)
        scale = np.float32(1 / np.sqrt(variance + eps))
        table[0, i], table[1, i], table[2, i], table[3, i] = centre, residual, scale, variance
        for j in range(x.shape[1]):
            y[i, j] = _score(x[i, j], centre, residual, scale) * weight[j] + bias[j]


@compiled(threaded=True)
def _rows(
    x: Floats, weight: Floats, bias: Floats, eps: float, centred: bool, table: Floats, y: Floats,
    height: int,
) -> None:  # fmt: skip
    for block in each(-(-len(x) // height)):
        a, b = block * height, (block + 1) * height
        _rows_block(x[a:b], weight, bias, eps, centred, table[:, a:b], y[a:b])


def rows(
    x: Floats, weight: Floats | None, bias: Floats | None, eps: float, centred: bool
) -> tuple[Floats, Scores] | None:
    count, width = x.shape
    y, table = aligned_empty(x.shape, SINGLE, x), np.empty((4, count), SINGLE)
    affine = _or_all(1, weight, width), _or_all(0, bias, width)
    threads.run(_rows, x, *affine, float(eps), centred, table, y, _blocks(count)[1])
    return (y, Scores(*table)) if is_in_range(table[3], eps) else None


@compiled(reorder=True)
def _rows_backward_block(
    x: Floats, g: Floats, weight: Floats, centred: bool, table: Floats, out: Floats, sums: Floats
) -> None:
    width, of_weight, of_bias = x.shape[1], sums[0], sums[1]
    for i in range(len(x)):
        centre, residual, scale = table[0, i], table[1, i], table[2, i]
        plain = scored = 0.0
        for j in range(width):
            term = g[i, j] * _score(x[i, j], centre, residual, scale)
            plain += g[i, j] * weight[j]
            scored += term * weight[j]
            of_weight[j] += term
            of_bias[j] += g[i, j]
        mean, slope = np.float32(plain / width if centred else 0), np.float32(scored / width)
        for j in range(width):
            z = _score(x[i, j], centre, residual, scale)
            out[i, j] = _score(g[i, j] * weight[j], mean, z * slope, scale)


@compiled(threaded=True)
def _rows_backward(
    x: Floats, g: Floats, weight: Floats, centred: bool, table: Floats, out: Floats, sums: Floats,
    height: int,
) -> None:  # fmt: skip
    for block in each(len(sums)):
        a, b = block * height, (block + 1) * height
        _rows_backward_block(x[a:b], g[a:b], weight, centred, table[:, a:b], out[a:b], sums[block])


def rows_backward(
    g: Floats, x: Floats, weight: Floats | None, scores: Scores, centred: bool
) -> Gradients:
    (blocks, height), width = _blocks(len(x)), x.shape[1]
    out, sums = aligned_empty(x.shape, SINGLE, x), np.zeros((blocks, 2, width), SINGLE)
    weight, table = _or_all(1, weight, width), np.array(scores[:3])
    threads.run(_rows_backward, x, g, weight, centred, table, out, sums, height)
    of_weight, of_bias = sums.sum(axis=0, dtype=DOUBLE).astype(SINGLE)
    return out, of_weight, of_bias


# Channels. x is flat, and cut into rows of `width`. Either a row is a run of one channel, and they
# take turns in the columns of `table`; or else table[:, j] serves column j, and the last row may be
# short.


class _Layout:
    def __init__(self, outer: int, channels: int, inner: int) -> None:
        self.channels, self.inner, self.by_runs = channels, inner, inner >= SHORTEST_RUN
        group = math.ceil(NARROWEST_ROW / (channels * inner))
        self.width = inner if self.by_runs else group * channels * inner
        self.blocks, height = _blocks(math.ceil(outer * channels * inner / self.width))
        self.cuts = self.by_runs, self.width, height

    def table(self, *per_channel: Floats | None) -> Floats:
        table = np.array(per_channel, SINGLE)
        if self.by_runs or self.width == self.channels:
            return table
        return np.tile(table.repeat(self.inner, axis=1), self.width // self.channels // self.inner)


@compiled()
def _line_block(
    x: Floats, g: Floats | None, table: Floats, out: Floats, by_runs: bool, width: int, first: int
) -> None:
    """out = z · slope + shift + g · gain, where the table holds the Scores and then those three."""
    centre, residual, scale = table[0], table[1], table[2]
    slope, shift, gain = table[3], table[4], table[5]
    for i in range(-(-x.size // width)):
        k, start = (first + i) % centre.size, np.uint64(i * width)  # Unsigned: it cannot wrap.
        if by_runs:
            c, r, s, a, b, h = centre[k], residual[k], scale[k], slope[k], shift[k], gain[k]
            for at in range(start, start + np.uint64(width)):
                value = _score(x[at], c, r, s) * a + b
                out[at] = value if g is None else value + g[at] * h
        else:
            for j in range(np.uint64(min(width, x.size - i * width))):
                value = _score(x[start + j], centre[j], residual[j], scale[j]) * slope[j] + shift[j]
                out[start + j] = value if g is None else value + g[start + j] * gain[j]


@compiled(threaded=True)
def _line(x: Floats, table: Floats, out: Floats, by_runs: bool, width: int, height: int) -> None:
    for block in each(-(-x.size // (width * height))):
        a, b = block * height * width, (block + 1) * height * width
        _line_block(x[a:b], None, table, out[a:b], by_runs, width, block * height)


@compiled(threaded=True)
def _line_with_upstream(
    x: Floats, g: Floats, table: Floats, out: Floats, by_runs: bool, width: int, height: int
) -> None:
    for block in each(-(-x.size // (width * height))):
        a, b = block * height * width, (block + 1) * height * width
        _line_block(x[a:b], g[a:b], table, out[a:b], by_runs, width, block * height)


def channels(
    x: Floats, weight: Floats | None, bias: Floats | None, eps: float
) -> tuple[Floats, Scores] | None:
    if (summary := large_statistics.summarise(x, (0, 2))) is None:
        return None
    mean, variance = summary[0], summary[2] / (len(x) * x.shape[2])
    centre = mean.astype(SINGLE)
    residual = mean - centre + summary[1]
    scores = Scores(centre, *np.array([residual, (variance + eps) ** -0.5, variance], SINGLE))
    if not is_in_range(scores.variance, eps):
        return None
    layout, y = _Layout(*x.shape), aligned_empty(x.shape, SINGLE, x)
    weight, bias = _or_all(1, weight, centre.size), _or_all(0, bias, centre.size)
    table = layout.table(*scores[:3], weight, bias, bias)
    threads.run(_line, x.ravel(), table, y.ravel(), *layout.cuts)
    return y, scores


@compiled(reorder=True)
def _sums_block(
    x: Floats, g: Floats, table: Floats, sums: Floats, by_runs: bool, width: int, first: int
) -> None:
    """Σ g · z and Σ g, for each column of the table."""
    centre, residual, scale, of_weight, of_bias = table[0], table[1], table[2], sums[0], sums[1]
    for i in range(-(-x.size // width)):
        k, start = (first + i) % centre.size, np.uint64(i * width)
        if by_runs:
            c, r, s, scored, plain = centre[k], residual[k], scale[k], 0.0, 0.0
            for at in range(start, start + np.uint64(width)):
                scored += g[at] * _score(x[at], c, r, s)
                plain += g[at]
            of_weight[k] += scored
            of_bias[k] += plain
        else:
            for j in range(np.uint64(min(width, x.size - i * width))):
                z = _score(x[start + j], centre[j], residual[j], scale[j])
                of_weight[j] += g[start + j] * z
                of_bias[j] += g[start + j]


@compiled(threaded=True)
def _sums(
    x: Floats, g: Floats, table: Floats, sums: Floats, by_runs: bool, width: int, height: int
) -> None:
    for block in each(len(sums)):
        a, b = block * height * width, (block + 1) * height * width
        _sums_block(x[a:b], g[a:b], table, sums[block], by_runs, width, block * height)


def channels_backward(g: Floats, x: Floats, weight: Floats | None, scores: Scores) -> Gradients:
    layout, flat = _Layout(*x.shape), (x.ravel(), g.ravel())
    table = layout.table(*scores[:3])
    parts = np.zeros((layout.blocks, 2, table.shape[1]), SINGLE)
    threads.run(_sums, *flat, table, parts, *layout.cuts)
    sums = parts.sum(axis=0, dtype=DOUBLE)
    if table.shape[1] != layout.channels:
        sums = sums.reshape(2, -1, layout.channels, layout.inner).sum(axis=(1, 3))

    gain = scores.scale if weight is None else scores.scale * weight
    table = layout.table(*scores[:3], *(sums * gain / -(len(x) * x.shape[2])), gain)
    out = aligned_empty(x.shape, SINGLE, x)
    threads.run(_line_with_upstream, *flat, table, out.ravel(), *layout.cuts)
    of_weight, of_bias = sums.astype(SINGLE)
    return out, of_weight, of_bias

"""The functions of `normalisation.py` as numba loops.

Threads share blocks of `height` rows. The blocks depend on the shape alone, and so do the results.
"""

import math
from typing import Any

import numpy as np

from workbench.backends.array_module import DOUBLE, SINGLE
from workbench.backends.cpu import large_statistics, threads
from workbench.backends.cpu.compilation import compiled, each
from workbench.backends.cpu.layers.normalisation import Gradients, Scores, is_in_range
from workbench.backends.cpu.memory import aligned_empty
from workbench.backends.cpu.statistics import Floats
from workbench.backends.geometry import shape_cache

TALLEST_BLOCK, LONGEST_RUN = 256, 4096  # The most terms in a float32 sum, down and along.
SHORTEST_RUN, NARROWEST_ROW = 128, 512  # Heuristics: shorter vector loops cost more to start.
LOWEST_BLOCK = 16  # A heuristic: with fewer rows, a block's own totals are much of its work.


def _blocks(rows: int) -> tuple[int, int]:
    """How many blocks there are, and their height. Each has totals of its own, so few are flat."""
    share = math.ceil(rows / threads.MOST_THREADS)
    height = min(TALLEST_BLOCK, max(share, min(LOWEST_BLOCK, math.ceil(rows / 2))))
    return math.ceil(rows / height), height


def _zeros(*shape: int) -> Floats:
    zeros = aligned_empty(shape, SINGLE)
    zeros.fill(0)
    return zeros


def _or_all(value: float, given: Floats | None, count: int) -> Floats:
    return np.full(count, value, SINGLE) if given is None else given


# These two stand alone so that no regrouping can add up the values before subtracting.


@compiled()
def _minus(value: float, centre: float) -> float:
    return value - centre


@compiled()
def _score(value: Any, centre: Any, residual: Any, scale: Any) -> Any:
    return (value - centre - residual) * scale


# Rows. table[:, i] holds the four Scores of row i.


@compiled(reorder=True)
def _moments(x: Floats, i: int, origin: float) -> tuple[float, float]:
    first = second = 0.0
    for j in range(x.shape[1]):
        d = _minus(np.float64(x[i, j]), origin)
        first += d
        second += d * d
    return first / x.shape[1], second / x.shape[1]


@compiled()
def _rows_block(
    x: Floats, weight: Floats, bias: Floats, eps: float, centred: bool, table: Floats, y: Floats
) -> None:
    for i in range(len(x)):
        # The first element is at most √N deviations from the mean, so few digits cancel.
        origin = np.float64(x[i, 0]) if centred else 0.0
        shift, square = _moments(x, i, origin)
        shift = shift if centred else 0.0
        variance = square - shift * shift
        centre = np.float32(origin + shift)
        residual = np.float32(origin - centre + shift)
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
        for start in range(0, width, LONGEST_RUN):
            run_plain = run_scored = np.float32(0)
            for j in range(np.uint64(start), np.uint64(min(start + LONGEST_RUN, width))):
                h = g[i, j] * weight[j]
                run_plain += h
                run_scored += h * _score(x[i, j], centre, residual, scale)
            plain, scored = plain + np.float64(run_plain), scored + np.float64(run_scored)
        mean, slope = np.float32(plain / width if centred else 0), np.float32(scored / width)
        for j in range(width):
            upstream, z = g[i, j], _score(x[i, j], centre, residual, scale)
            out[i, j] = _score(upstream * weight[j], mean, z * slope, scale)
            of_weight[j] += upstream * z
            of_bias[j] += upstream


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
    out, sums = aligned_empty(x.shape, SINGLE, x), _zeros(blocks, 2, width)
    weight, table = _or_all(1, weight, width), np.array(scores[:3])
    threads.run(_rows_backward, x, g, weight, centred, table, out, sums, height)
    of_weight, of_bias = sums.sum(axis=0, dtype=DOUBLE).astype(SINGLE)
    return out, of_weight, of_bias


# Channels. x is flat, and cut into rows of `width`. Either a row is a run of one channel, and they
# take turns in the columns of `table`; or else table[:, j] serves column j, and the last row may be
# short.


class _Lanes:
    def __init__(self, outer: int, channels: int, inner: int) -> None:
        self.by_runs = inner >= SHORTEST_RUN
        group = math.ceil(NARROWEST_ROW / (channels * inner))
        self.lanes = (1, channels, 1) if self.by_runs else (group, channels, inner)
        width = inner if self.by_runs else math.prod(self.lanes)
        self.blocks, height = _blocks(math.ceil(outer * channels * inner / width))
        self.cuts = self.by_runs, width, height

    def table(self, *per_channel: Floats) -> Floats:
        table = aligned_empty((len(per_channel), *self.lanes), SINGLE)
        table[...] = np.array(per_channel)[:, None, :, None]
        return table.reshape(len(table), -1)


_layout = shape_cache(_Lanes)


@compiled()
def _line_block(
    x: Floats, g: Floats, table: Floats, out: Floats, by_runs: bool, width: int, first: int
) -> None:
    """out = (x − centre) · slope + shift + g · gain, with those four in the table, or else no g."""
    centre, slope, shift, gain, has_g = table[0], table[1], table[2], table[-1], len(table) == 4
    for i in range(-(-x.size // width)):
        k, start = (first + i) % centre.size, np.uint64(i * width)  # Unsigned: it cannot wrap.
        if by_runs:
            c, a, b, h = centre[k], slope[k], shift[k], gain[k]
            for at in range(start, start + np.uint64(width)):
                value = (x[at] - c) * a + b
                out[at] = value + g[at] * h if has_g else value
        else:
            for j in range(np.uint64(min(width, x.size - i * width))):
                value = (x[start + j] - centre[j]) * slope[j] + shift[j]
                out[start + j] = value + g[start + j] * gain[j] if has_g else value


@compiled(threaded=True)
def _line(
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
    centre, scale = mean.astype(SINGLE), 1 / np.sqrt(variance + eps)
    residual = mean - centre + summary[1]
    scores = Scores(*np.array([centre, residual, scale, variance], SINGLE))
    if not is_in_range(scores.variance, eps):
        return None
    slope = scale if weight is None else scale * weight
    shift = (0 if bias is None else bias) - residual * slope
    layout, flat, y = _layout(*x.shape), x.ravel(), aligned_empty(x.shape, SINGLE, x)
    threads.run(_line, flat, flat, layout.table(centre, slope, shift), y.ravel(), *layout.cuts)
    return y, scores


@compiled(reorder=True)
def _sums_block(
    x: Floats, g: Floats, centre: Floats, sums: Floats, by_runs: bool, width: int, first: int
) -> None:
    """Σ g · (x − centre) and Σ g, for each of the centres."""
    products, totals = sums[0], sums[1]
    for i in range(-(-x.size // width)):
        k, start = (first + i) % centre.size, np.uint64(i * width)
        if by_runs:
            c, product, total = centre[k], 0.0, 0.0
            for at in range(start, start + np.uint64(width)):
                product += g[at] * _minus(x[at], c)
                total += g[at]
            products[k] += product
            totals[k] += total
        else:
            for j in range(np.uint64(min(width, x.size - i * width))):
                products[j] += g[start + j] * _minus(x[start + j], centre[j])
                totals[j] += g[start + j]


@compiled(threaded=True)
def _sums(
    x: Floats, g: Floats, centre: Floats, sums: Floats, by_runs: bool, width: int, height: int
) -> None:
    for block in each(len(sums)):
        a, b = block * height * width, (block + 1) * height * width
        _sums_block(x[a:b], g[a:b], centre, sums[block], by_runs, width, block * height)


def channels_backward(g: Floats, x: Floats, weight: Floats | None, scores: Scores) -> Gradients:
    layout, flat, count = _layout(*x.shape), (x.ravel(), g.ravel()), len(x) * x.shape[2]
    centre, residual, scale = np.array(scores[:3], DOUBLE)
    centres = layout.table(centre)[0]
    parts = _zeros(layout.blocks, 2, centres.size)
    threads.run(_sums, *flat, centres, parts, *layout.cuts)
    sums = parts.sum(axis=0, dtype=DOUBLE)
    if centres.size > centre.size:
        sums = sums.reshape(2, *layout.lanes).sum(axis=1).sum(axis=2)
    of_weight, of_bias = (sums[0] - residual * sums[1]) * scale, sums[1]

    gain = scale if weight is None else scale * weight
    slope = of_weight * gain * scale / -count
    shift = of_bias * gain / -count - residual * slope
    table, out = layout.table(centre, slope, shift, gain), aligned_empty(x.shape, SINGLE, x)
    threads.run(_line, *flat, table, out.ravel(), *layout.cuts)
    return out, of_weight.astype(SINGLE), of_bias.astype(SINGLE)

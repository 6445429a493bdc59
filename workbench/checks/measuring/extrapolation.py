"""From differences on a ladder of steps to one slope with an error bar.

A large step suffers from the function's bending, and a small one from its rounding. Each rung gets
an error bar that covers both, and the rung with the smallest bar gives the slope. The margins
and thresholds in this file are heuristics.
"""

from typing import NamedTuple

import numpy as np

from workbench.checks.arrays import Floats, Mask
from workbench.checks.scales import finite, rms

RATIO = 4  # Of each step to the next.


class Ladder(NamedTuple):
    """Arrays of (rungs, probes, slices), largest step first. NaN on a rung that was not tried."""

    steps: Floats
    ahead: Floats  # L(x + step) − L(x)
    behind: Floats  # L(x − step) − L(x)
    noise: Floats  # The standard deviation of the rounding in one value of L.

    @property
    def central(self) -> Floats:
        return (self.ahead - self.behind) / (2 * self.steps)


class Estimate(NamedTuple):
    """Arrays of (probes, slices)."""

    slope: Floats
    error_bar: Floats  # Inf where no rung could be used.
    kink: Mask


class Lengths(NamedTuple):
    """What a step along each probe is long or short compared with."""

    scale: Floats  # The spread of the data.
    grid: Floats | float  # The spacing of the input's values.
    hidden_grid: Floats | float  # The largest step that a rounding inside might swallow.
    hidden_noise: float = 1.0  # How many times its measured noise a wholly flat function may hide.


def extrapolate(
    ladder: Ladder, lengths: Lengths, claimed: Floats | float, alike: bool = False
) -> Estimate:
    """The slope along each probe.

    The `claimed` slope only ever chooses between two that the function itself gave, when small
    steps and large steps tell different stories. Probes that are `alike`, as random directions
    are, share what they learn about each rung.
    """
    large, small = ladder.steps[:-1], ladder.steps[1:]
    central = ladder.central
    # Richardson: the error of a central difference grows as step², so two rungs can cancel it.
    slopes = central[1:] + (central[1:] - central[:-1]) / ((large / small) ** 2 - 1)
    # The one-sided slopes differ by curvature · step, which cancels likewise, and by any kink.
    sides = (ladder.ahead + ladder.behind) / ladder.steps
    gaps = sides[1:] + (sides[1:] - sides[:-1]) / (large / small - 1)

    to_next = np.abs(slopes - _next_rung(slopes))
    bars = _error_bars(to_next, gaps, small, ladder.noise[1:])
    if alike:  # Among many kinks, the rungs of one probe can agree by chance.
        bars = np.maximum(bars, rms(finite(bars), 1)[:, None])
    # Noise was measured on short lines. A longer step redoes more of the roundings in a long sum.
    most_noise = 4 * ladder.noise[1:] * np.clip(np.sqrt(small / (256 * lengths.grid)), 1, 16)
    unexplained = np.where(to_next > most_noise / _next_rung(small), to_next, 0)
    # Curvature makes the sides part as the step grows. If they close again, the step has passed
    # a bend, beyond which a function such as LayerNorm is flat whatever its slope was.
    closing = np.abs(sides[1:]) - np.abs(sides[:-1])
    passed_a_bend = (closing > 3 * most_noise / small) & (large > lengths.scale)
    unexplained = np.maximum(unexplained, np.where(passed_a_bend, closing, 0))
    doubt, swallowed = _doubts(slopes, bars, unexplained, small)
    slope, bar = _sharpest(slopes, bars + doubt)

    # In exp(x) − 1 + x, a tiny step is swallowed by the first term, and the slope reads a clean 1.
    typical = np.maximum(np.abs(slopes), rms(finite(slopes), 1)[:, None])
    coarse_bars = bars + 4 * swallowed / small
    is_flat = ((ladder.ahead == 0) & (ladder.behind == 0)).any(0)
    hidden = lengths.hidden_grid * typical + is_flat * lengths.hidden_noise * ladder.noise[1:]
    tenable = (doubt > 0) & (swallowed <= hidden) & (coarse_bars < typical / 4)
    coarse_slope, coarse_bar = _sharpest(slopes, np.where(tenable, coarse_bars, np.inf))
    off, coarse_off = np.abs(slope - claimed), np.abs(coarse_slope - claimed)
    settles_dispute = (off > bar) & (coarse_bar < off / 2) & (coarse_off < off / 2)
    coarse = settles_dispute | (coarse_bar < bar / 4) & (coarse_off <= coarse_bar)
    slope, bar = np.where(coarse, coarse_slope, slope), np.where(coarse, coarse_bar, bar)
    # Steps that are long enough to make light of one jump may have passed many others.
    jump = _is_jump(ladder) & ~coarse
    kink = _is_corner(ladder, gaps, lengths.scale, bar) | jump
    return Estimate(np.where(jump, np.nan, slope), np.where(jump, np.inf, bar), kink)


def _next_rung(x: Floats) -> Floats:
    return np.concatenate([x[1:], np.full_like(x[:1], np.nan)])


def _error_bars(to_next: Floats, gaps: Floats, steps: Floats, noise: Floats) -> Floats:
    to_previous = np.roll(to_next, 1, axis=0)
    bending = np.fmin(2 * to_previous, 8 * to_next)
    # Whatever scatter the smaller steps show may be rounding that this one suffers as well.
    scatter = to_next * _next_rung(steps)
    rounding = np.fmax(6 * noise, 4 * np.fmax.accumulate(scatter[::-1], axis=0)[::-1]) / steps
    # At a kink, every slope between the left one and the right one is as good as another.
    kink = np.fmin(np.abs(gaps), np.abs(_next_rung(gaps)))
    bars = bending + rounding + kink
    return np.where(np.isfinite(bars), bars, np.inf)


def _doubts(
    slopes: Floats, bars: Floats, unexplained: Floats, steps: Floats
) -> tuple[Floats, Floats]:
    """The doubt that smaller steps cast on each rung, as a slope and as a change in L.

    Steps far longer than a sine wave agree nicely on a slope of 0. Only smaller ones can tell.
    """
    doubt, swallowed = np.zeros_like(slopes), np.zeros_like(slopes)
    for rung in range(1, len(slopes)):
        distance = np.abs(slopes[:rung] - slopes[rung])
        conflict = np.where(distance > bars[rung] + bars[:rung], distance, 0)
        found = np.maximum(conflict, unexplained[rung - 1])
        doubt[:rung] = np.maximum(doubt[:rung], 2 * found)
        swallowed[:rung] = np.fmax(swallowed[:rung], found * steps[rung])
    return doubt, swallowed


def _sharpest(slopes: Floats, bars: Floats) -> tuple[Floats, Floats]:
    best = bars.argmin(0)[None]
    bar = np.take_along_axis(bars, best, 0)[0]
    return np.where(np.isfinite(bar), np.take_along_axis(slopes, best, 0)[0], np.nan), bar


def _is_corner(ladder: Ladder, gaps: Floats, scale: Floats, bar: Floats) -> Mask:
    """The one-sided slopes keep their distance as the step shrinks, and no step got past that."""
    steps, size = ladder.steps[1:], np.abs(gaps)
    steady = np.abs(gaps - _next_rung(gaps)) < size / 3  # The margins here are heuristics.
    clear = _next_rung(size * steps) > 12 * ladder.noise[1:]
    return np.asarray((steady & clear & (steps < scale / 8) & (bar > size / 20)).any(0))


def _is_jump(ladder: Ladder) -> Mask:
    """On the last rungs, L changes by far too much for the step: a jump, a pole or a cusp."""
    change = np.fmax(np.abs(ladder.ahead), np.abs(ladder.behind))
    last = len(change) - 1 - np.isfinite(change)[::-1].argmax(0)[None]
    lowest, above, noise = (
        np.take_along_axis(values, np.maximum(rung, 0), 0)[0]
        for values, rung in ((change, last), (change, last - 2), (ladder.noise, last))
    )
    # Both margins are heuristics. Over two rungs, a smooth change shrinks by RATIO².
    found: Mask = (last[0] >= 2) & (lowest > 30 * noise) & (lowest > 3 * above / RATIO**2)
    return found

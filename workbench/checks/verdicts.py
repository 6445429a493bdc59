"""Judging one input's gradient against one set of finite differences."""

from typing import NamedTuple

import numpy as np

from workbench.backends.protocol import HostDType
from workbench.checks.differences import Measurement, Slopes
from workbench.checks.noise import Gradient
from workbench.checks.probes import Directions, Elements
from workbench.checks.report import Comparison, Floats, Verdict
from workbench.checks.scales import finite, norm, rms
from workbench.checks.subject import Subject

SHARP = 0.05  # The coarsest resolution that earns a pass.
# An error this many times the tolerance slips past all the random directions once in 50,000 checks.
RANDOM_MARGIN = 3


class Sizes(NamedTuple):
    """L2 norms over the elements that were judged."""

    numeric: float
    difference: float
    undetectable: float  # Of the largest error that might not have failed.


class Outcome(NamedTuple):
    verdict: Verdict
    reason: str = ""
    advice: str = ""


def compare(
    subject: Subject,
    position: int,
    gradient: Gradient,
    measurement: Measurement,
    *,
    relative: float | None = None,
    yardstick: float = 0.0,
) -> Comparison:
    """Fail if any probe differs by more than its error bar plus the gradient's own rounding.

    `relative` replaces the relative rounding that the gradient's dtype allows. A gradient that is
    0 has no size for an error to be relative to, and takes `yardstick` for the size of an element.
    """
    x, elements = subject.inputs[position], measurement.elements
    assert isinstance(elements.probes, Elements)
    numeric, error_bar, allowance = np.full((3, *x.values.shape), np.nan)
    at = (slice(None), elements.probes.indices)
    numeric[at], error_bar[at] = elements.estimate.slope.T, elements.estimate.error_bar.T
    allowance[at] = gradient.allowance(elements.probes, relative).T
    measured, kinks = np.isfinite(numeric), measurement.set_aside
    broken = ~np.isfinite(gradient.given) & np.isfinite(x.values)
    judged = ~kinks & ~broken & np.isfinite(x.values)

    difference = np.where(judged & measured, gradient.values - numeric, 0)
    wrong = bool((np.abs(difference) > error_bar + allowance).any())
    least_difference, random = norm(difference), []
    for slopes in measurement.directions:
        assert isinstance(slopes.probes, Directions)
        off, tolerance = _along(slopes, gradient, relative, broken)
        wrong |= bool((np.abs(off) > tolerance).any())
        if slopes.probes.is_random:
            random.append([finite(slopes.estimate.slope), off, (RANDOM_MARGIN + 1) * tolerance])
        elif (np.abs(off) > tolerance).any():
            lengths = norm(slopes.probes.vectors * slopes.probes.band, 2)
            least_difference = max(least_difference, norm(finite(off / lengths)))
    if random:  # The mean square of the slopes along random directions is the squared norm.
        sizes = Sizes(*(_norm(each) / len(each[0]) ** 0.5 for each in np.swapaxes(random, 0, 1)))
    else:
        reach = np.where(measured, 2 * error_bar + allowance, np.inf)
        sizes = Sizes(norm(finite(numeric[judged])), norm(difference), _norm(reach[judged]))
    sizes = sizes._replace(difference=max(sizes.difference, least_difference))

    analytic_size = norm(gradient.values[judged])
    size = analytic_size if sizes.difference < analytic_size / 4 else sizes.numeric or analytic_size
    is_zero = not wrong and max(analytic_size, sizes.numeric) <= sizes.undetectable
    if is_zero and sizes.undetectable < 1e-6 * yardstick * judged.sum() ** 0.5:
        size = yardstick * judged.sum() ** 0.5
    error, resolution = _ratio(sizes.difference, size), _ratio(sizes.undetectable, size)

    if wrong:
        outcome = Outcome(
            "fail",
            f"the gradient for {x.name} is off by {percent(error)} of its size, which is more "
            "than rounding can explain",
            "Compare the row's analytic and numeric values",
        )
    elif broken.any():
        outcome = Outcome(
            "inconclusive",
            f"the backward pass gave NaN or Inf for {broken.sum()} of {broken.size} elements of "
            f"{x.name}",
            "Look for an overflow, 0 / 0 or 0 * Inf in it; wb.record(f, *inputs) shows each node",
        )
    elif not judged.any():
        error, resolution = np.nan, np.inf
        outcome = Outcome(
            "inconclusive",
            f"every element of {x.name} lies on a kink, where there is no derivative",
            "Move the input off ties, zeros and constant slices, by adding a little noise",
        )
    elif resolution <= SHARP:
        outcome = Outcome("pass")
    else:
        outcome = _too_blunt(x.name, gradient.precision, resolution, sizes, is_zero)

    def shaped(values: Floats) -> Floats:
        return subject.shaped_as_input(position, values)

    return Comparison(
        x.name,
        *outcome,
        error,
        resolution,
        shaped(gradient.given),
        shaped(numeric),
        shaped(np.where(measured, error_bar, np.nan)),
        subject.shaped_as_input(position, measured),
        subject.shaped_as_input(position, kinks),
        *_error_against_step(measurement, gradient),
    )


def _along(
    slopes: Slopes, gradient: Gradient, relative: float | None, broken: Floats
) -> tuple[Floats, Floats]:
    """The difference along each direction, and the tolerance for it."""
    probes, estimate = slopes
    tolerance = estimate.error_bar + gradient.allowance(probes, relative)
    tolerance = np.where(probes.largest(broken * 1.0) > 0, np.inf, tolerance)
    # A slice in which nothing moves, such as a constant one for std, has nothing to be unsure of.
    moves = probes.largest(np.ones(broken.shape)) > 0
    return finite(probes.slopes(gradient.values) - estimate.slope), np.where(moves, tolerance, 0)


def _too_blunt(
    name: str, precision: HostDType, resolution: float, sizes: Sizes, is_zero: bool
) -> Outcome:
    wider = "" if precision == np.float64 else ", or check in a wider dtype"
    if not np.isfinite(sizes.undetectable):
        return Outcome(
            "inconclusive",
            f"the function is not finite, or raises, on one side of some elements of {name}",
            "Move the input away from the edge of the function's domain",
        )
    if is_zero:
        return Outcome(
            "inconclusive",
            f"the gradient for {name} cannot be told from 0 in {precision}",
            f"Choose inputs at which the function is not flat or saturated{wider}",
        )
    return Outcome(
        "inconclusive",
        f"{precision} is too coarse here: an error of {percent(resolution)} in the gradient for "
        f"{name} could hide in the rounding",
        f"Centre and scale the input, or use fewer elements{wider}",
    )


def _error_against_step(measurement: Measurement, gradient: Gradient) -> tuple[Floats, Floats]:
    ladder, claimed = measurement.ladder, measurement.plotted.slopes(gradient.values)
    steps, errors = [], []
    for step, central in zip(ladder.steps, ladder.central, strict=True):
        tried = np.isfinite(central) & (
            measurement.plotted.largest(~measurement.set_aside * 1.0) > 0
        )
        if tried.any():
            steps.append(np.median(step[tried]))
            size = rms(claimed[tried]) or rms(central[tried])
            errors.append(_ratio(rms((central - claimed)[tried]), size))
    # Slices run out of rungs at different steps, which can leave the medians out of order.
    order = np.argsort(steps)[::-1]
    return np.array(steps)[order], np.array(errors)[order]


def _norm(x: Floats) -> float:
    return float(norm(x)) if np.isfinite(x).all() else np.inf


def _ratio(part: float, whole: float) -> float:
    return 0.0 if part == 0 else float(part / whole) if whole else np.inf


def percent(share: float) -> str:
    return f"{100 * share:.3g}%" if share < 9.99 else f"{share:.2g} times"

"""Columns of the true Jacobian: how every output moves with one element of an input.

The verdict needed the slope of one weighted sum. Whole columns cost the same few calls each, and
give the true gradient for any upstream gradient at all.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from workbench.checks.arrays import Floats, Indices
from workbench.checks.scales import epsilon, finite, norm, spacing
from workbench.checks.subjects.subject import Subject

BATCH_ELEMENTS = 2**19  # A heuristic: 4 MiB of float64 for each stack of points.
PILOTS = 3  # Columns on which each step is tried. A heuristic: one alone may be untypical.


class Columns(NamedTuple):
    """Arrays of (elements, outputs)."""

    slopes: Floats
    bars: Floats


class Neighbourhood:
    """The function and its backward pass near one point, with everything flattened."""

    def __init__(self, subject: Subject, position: int, shrink: float = 1.0) -> None:
        self.subject, self.position, self.input = subject, position, subject.inputs[position]
        self.point = {
            i: (x.values * shrink).astype(x.dtype).astype(np.float64)
            for i, x in enumerate(subject.inputs)
        }
        self.values = self.point[position].ravel()
        self.output = subject.outputs_at(self._stacked(1)).ravel()
        self._batch = max(BATCH_ELEMENTS // max(self.values.size, self.output.size), 1)

    def _stacked(self, count: int) -> Mapping[int, Floats]:
        return {i: np.broadcast_to(x, (count, *x.shape)) for i, x in self.point.items()}

    def gradients(self, upstreams: Floats) -> list[Floats]:
        """For each input, what the backward pass gives for each upstream gradient."""
        parts = [
            self.subject.gradients_at(
                self._stacked(len(batch)), batch.reshape(-1, *self.subject.output.shape)
            )
            for batch in np.split(upstreams, range(self._batch, len(upstreams), self._batch))
        ]
        return [
            np.concatenate(each).reshape(len(upstreams), -1) for each in zip(*parts, strict=True)
        ]

    def best_step(self, elements: Indices) -> float:
        """The step, as a share of each element's scale, that gives the tightest error bars."""
        usual = epsilon(self.subject.precision) ** (1 / 3)
        shares = usual * 8.0 ** np.arange(-5, 7)  # A heuristic range around the usual step.
        shares = shares[(shares > usual**2) & (shares < 1)]
        scores = np.abs(np.log(shares / usual)) / 100  # This settles ties.
        for rung, share in enumerate(shares):
            slopes, bars = self.columns(elements[:PILOTS], share)
            # A column of zeros counts as bad, since the step may be too small to move anything.
            blur = np.fmin(norm(bars, 1) / norm(slopes, 1), 1)
            scores[rung] += np.log(np.maximum(blur, 30 * usual**2)).sum()  # 30: a heuristic floor.
        return float(shares[scores.argmin()])

    def moved_together(self, elements: Indices, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """A small random shift of these elements, and the change that it makes to the outputs."""
        scales = np.minimum(self.input.scales.ravel()[elements], 1)
        # The power is a heuristic: a little short of the best step for one element.
        shift = epsilon(self.subject.precision) ** 0.4 * scales * rng.choice([-1, 1], len(elements))
        stack = np.repeat(self.values[None], 2, 0)
        stack[:, elements] += [shift, -shift]
        stack = stack.astype(self.input.dtype).astype(np.float64)
        ahead, behind = self._outputs_at(stack)
        return (stack[0] - stack[1])[elements], finite(ahead - behind)

    def _outputs_at(self, stack: Floats) -> Floats:
        shaped = stack.reshape(-1, *self.input.values.shape)
        points = {**self._stacked(len(stack)), self.position: shaped}
        return self.subject.outputs_at(points).reshape(len(stack), -1)

    def columns(self, elements: Indices, share: float) -> Columns:
        batches = np.split(elements, range(self._batch, len(elements), self._batch))
        parts = [self._columns(batch, share) for batch in batches]
        return Columns(*map(np.concatenate, zip(*parts, strict=True)))

    def _columns(self, elements: Indices, share: float) -> Columns:
        start, precision = self.values[elements], self.subject.precision
        # A power of two, and no finer than the floats there, is all but always an exact step.
        step = np.maximum(self.input.scales.ravel()[elements] * share, spacing(start, precision))
        step = 2.0 ** np.ceil(np.log2(step))
        (far, far_step), (near, near_step), (back, back_step), (far_back, far_back_step) = (
            self._change(elements, count * step) for count in (2, 1, -1, -2)
        )
        wide = (far - far_back) / (far_step - far_back_step)
        narrow = (near - back) / (near_step - back_step)
        # The one-sided slopes differ in proportion to the step, unless there is a kink.
        kink = 2 * (near / near_step - back / back_step) - (far + far_back) / far_step
        moved = (far != 0) | (far_back != 0)
        level = np.abs(self.output) + np.mean(np.abs(finite(self.output)) * moved, 1, keepdims=True)
        rounding = 4 * epsilon(precision) * level / near_step  # A heuristic margin.
        # An output that stayed put may have swallowed a slope, but is far more likely out of reach.
        rounding *= moved | ~moved.any(1, keepdims=True)
        bars = np.abs(wide - narrow) + np.abs(kink) + rounding
        return Columns(narrow + (narrow - wide) / 3, bars)  # Richardson, for steps in the ratio 2.

    def _change(self, elements: Indices, step: Floats) -> tuple[Floats, Floats]:
        """How the outputs change as each element moves, and how far it really moved."""
        moved = (self.values[elements] + step).astype(self.input.dtype)
        stack = np.repeat(self.values[None], len(elements), 0)
        stack[np.arange(len(elements)), elements] = moved
        change = self._outputs_at(stack) - self.output
        change[:, ~np.isfinite(self.output)] = 0
        return change, (moved - self.values[elements])[:, None]

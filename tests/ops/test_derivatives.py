"""Derivatives against finite differences, and forward mode against reverse mode.

A call is turned into one number, L(x, w) = Σ w · op(x). The weights w are inputs too, so the second
derivative of L also tests how each backward rule depends on its upstream gradient. Differences are
taken once, in float64 on the cpu, and every target and dtype is held to them.
"""

import functools

import numpy as np
import pytest

import workbench as wb
from tests.ops.evaluation import (
    REFUSALS,
    Faults,
    arrays_for,
    assert_close,
    calls_for,
    float_outputs,
    gradients,
    invoke,
    like,
    pattern,
    tensors_for,
    tolerance_of,
)
from tests.ops.forms import first_forms
from tests.targets import FLOATS

pytestmark = pytest.mark.not_on_portable

STEP = 1e-6
ERROR_OF_DIFFERENCES = 2e-8


class Probe:
    """A call as a function of those inputs that have gradients."""

    def __init__(self, form, call, device, dtype):
        self.form, self.call = form, call
        self.arrays = arrays_for(call, dtype)
        self.tensors = tensors_for(wb, call, self.arrays, device)
        self.inputs = [x for x in self.tensors if x.requires_grad]

    def outputs(self, *inputs):
        if self.form.entry.before:
            inputs = [self.form.entry.before(inputs[0]), *inputs[1:]]
        given = iter(inputs)
        tensors = [next(given) if x.requires_grad else x.clone() for x in self.tensors]
        return float_outputs(wb, invoke(self.form, wb, self.call, tensors))

    def weights(self):
        outputs = enumerate(self.outputs(*self.inputs))
        return [like(wb, pattern(y.shape, n), y).requires_grad_() for n, y in outputs]

    def gradient(self, point, create_graph=False):
        """∂L/∂x and ∂L/∂w, at a point that lists the inputs and then the weights."""
        inputs, weights = point[: len(self.inputs)], point[len(self.inputs) :]
        outputs = self.outputs(*inputs)
        return gradients(wb, outputs, weights, inputs, create_graph) + outputs


def share_of_calls(form, backend, dtype):
    """Software GPUs are slow, so there the three dtypes divide the calls among themselves."""
    calls = calls_for(form, backend, smooth_only=True)
    return calls[FLOATS.index(dtype) % max(len(calls), 1) :: 3] if backend.is_software else calls


def directions(point):
    return [like(wb, pattern(x.shape, 100 + n), x) for n, x in enumerate(point)]


def central_difference(function, point, direction):
    pairs = list(zip(point, direction, strict=True))
    ahead, behind = (
        function([wb.tensor(x.numpy() + step * v, requires_grad=True) for x, v in pairs])
        for step in (STEP, -STEP)
    )
    return [(a.numpy() - b.numpy()) / (2 * STEP) for a, b in zip(ahead, behind, strict=True)]


@functools.cache
def takes(form, call, dtype):
    """Whether an op may refuse float16 is settled in comparison.py."""
    try:
        Probe(form, call, "cpu", dtype).weights()
    except REFUSALS:
        if dtype != "float16":
            raise
        return False
    return True


@functools.cache
def can_be_differenced(form, call):
    """Not if it rounds to a narrower float on the way: the step would be lost."""
    probe = Probe(form, call, "cpu", "float64")
    point = probe.inputs + probe.weights()
    return 0 < len(probe.inputs) < len(point) and all(x.dtype is wb.float64 for x in point)


@functools.cache
def by_differences(form, call):
    """The gradient of L from values alone, and how it changes along `directions`."""
    probe = Probe(form, call, "cpu", "float64")
    inputs, weights = probe.inputs, probe.weights()
    gradient = [np.zeros(x.shape) for x in inputs]
    for which, slope in enumerate(gradient):
        for position in np.ndindex(slope.shape):
            unit = [np.zeros(x.shape) for x in inputs]
            unit[which][position] = 1
            changes = central_difference(lambda moved: probe.outputs(*moved), inputs, unit)
            slope[position] = inner(changes, [w.numpy() for w in weights])
    point = inputs + weights
    along = [v.numpy() for v in directions(point)]
    return gradient, central_difference(probe.gradient, point, along)


def inner(these, those):
    return sum(np.sum(a * b, dtype=float) for a, b in zip(these, those, strict=True))


def test_first_and_second_derivatives_match_finite_differences(entries, backend, dtype):
    faults = Faults()
    for form in first_forms(entries):
        for call in share_of_calls(form, backend, dtype):
            with faults.of(form, call):
                if takes(form, call, dtype) and can_be_differenced(form, call):
                    compare_with_differences(Probe(form, call, backend.name, dtype))
    faults.report()


def compare_with_differences(probe):
    point = probe.inputs + probe.weights()
    first = probe.gradient(point, create_graph=True)
    second = gradients(wb, first, directions(point), point)
    tolerance = 2 * tolerance_of(probe.arrays) + ERROR_OF_DIFFERENCES
    expected_first, expected_second = by_differences(probe.form, probe.call)
    for found, expected in zip(first[: len(probe.inputs)], expected_first, strict=True):
        assert_close("first derivative", found.numpy(), expected, tolerance)
    for found, expected in zip(second, expected_second, strict=True):
        assert_close("second derivative", found.numpy(), expected, tolerance)


def test_forward_mode_matches_reverse_mode(entries, backend, dtype):
    faults = Faults()
    for form in first_forms(entries):
        for call in share_of_calls(form, backend, dtype):
            with faults.of(form, call):
                if takes(form, call, dtype) and is_differentiable(form, call):
                    compare_modes(Probe(form, call, backend.name, dtype))
    faults.report()


@functools.cache
def is_differentiable(form, call):
    probe = Probe(form, call, "cpu", "float64")
    return bool(probe.inputs and probe.weights())


@functools.cache
def pushed_by_reverse_mode(form, call):
    """Jv, with each row of J from a backward pass of its own."""
    probe = Probe(form, call, "cpu", "float64")
    along = [v.numpy() for v in directions(probe.inputs)]
    outputs = probe.outputs(*probe.inputs)
    results = [np.zeros(y.shape) for y in outputs]
    for y, result in zip(outputs, results, strict=True):
        for position in np.ndindex(y.shape) if y.requires_grad else ():
            row = wb.autograd.grad(y[position], probe.inputs, retain_graph=True, allow_unused=True)
            result[position] = inner([0 if g is None else g.numpy() for g in row], along)
    return results


def compare_modes(probe):
    along = tuple(directions(probe.inputs))
    outputs, tangents = wb.func.jvp(probe.outputs, tuple(probe.inputs), along)
    rows = zip(outputs, tangents, pushed_by_reverse_mode(probe.form, probe.call), strict=True)
    for y, found, expected in rows:
        assert (found.dtype, found.device) == (y.dtype, y.device), f"a tangent in {found.dtype}"
        tolerance = 2 * tolerance_of([*probe.arrays, found.numpy()])
        assert_close("tangent", found.numpy(), expected, tolerance)

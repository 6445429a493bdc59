"""Every device, dtype, layout and spelling of a call agrees with the function on the cpu.

Floats are held to float64 there. None of this needs PyTorch.
"""

import numpy as np
import pytest

import workbench as wb
from tests.ops.comparison import compare, result_in
from tests.ops.evaluation import (
    Faults,
    arrays_for,
    assert_close,
    calls_for,
    invoke,
    leaves,
    strided,
    tensors_for,
    to_numpy,
    tolerance_of,
    weighted_gradients,
)
from tests.ops.forms import first_forms, forms_of
from workbench.checks.op_catalogue import NOT_FLOATS

NEED_CONTIGUITY = ("Tensor.view", "Tensor.view_as")


def test_floats(entries, backend, dtype):
    faults = Faults()
    for form in first_forms(entries):
        for call in calls_for(form, backend):
            with faults.of(form, call):
                compare(wb, form, call, backend.name, dtype)
    faults.report()


@pytest.mark.not_on_portable
def test_integers_and_bools(entries, backend):
    faults = Faults()
    for form in first_forms(entries):
        for call in calls_for(form, backend):
            for dtype in NOT_FLOATS:
                with faults.of(form, call, dtype):
                    compare(wb, form, call, backend.name, dtype)
    faults.report()


@pytest.mark.not_on_portable
def test_inputs_that_are_not_contiguous(entries, backend):
    faults = Faults()
    for form in first_forms(entry for entry in entries if entry.path not in NEED_CONTIGUITY):
        for call in calls_for(form, backend, smooth_only=True):
            with faults.of(form, call):
                compare(wb, form, call, backend.name, "float32", strided)
    faults.report()


def values_and_gradients(form, call):
    tensors = tensors_for(wb, call, arrays_for(call, "float64"))
    result = invoke(form, wb, call, tensors)
    return [to_numpy(y) for y in (*leaves(result), *weighted_gradients(wb, result, tensors))]


def function_for(form):
    """The entry's first form, taking its operands in the order that this form does."""
    first = forms_of(form.entry)[0]
    return (lambda library, a, b: first(library, b, a)) if form.is_reflected else first


def suits(form, call):
    """Swapped operands may not fit each other, and a tensor cannot hold every result in place."""
    result = result_in(wb, function_for(form), call, "float64")
    if form.in_place:
        written = arrays_for(call, "float64")[0]
        return (result.shape, result.dtype.name) == (written.shape, written.dtype.name)
    return result is not None or not form.is_reflected


def test_methods_operators_and_in_place_forms(entries):
    """They share the function's code on every device, so one device is enough."""
    faults = Faults()
    for form in [form for entry in entries for form in forms_of(entry)[1:]]:
        made = [call for call in form.calls() if suits(form, call)]
        assert made, f"none of the calls can be made as {form.path}"
        for call in made:
            with faults.of(form, call):
                found = values_and_gradients(form, call)
                expected = values_and_gradients(function_for(form), call)
                for x, y in zip(found, expected, strict=True):
                    assert x.dtype == y.dtype, f"{x.dtype}, not {y.dtype}"
                    assert_close("value or gradient", x, y, tolerance_of(expected))
    faults.report()


def test_no_op_changes_its_inputs_unless_it_says_so(entries):
    faults = Faults()
    for form in first_forms(entry for entry in entries if "batch_norm" not in entry.path):
        for call in [call for call in form.calls() if not call.kwargs.get("inplace")]:
            with faults.of(form, call):
                arrays = arrays_for(call, "float64")
                tensors = tensors_for(wb, call, arrays)
                invoke(form, wb, call, tensors)
                for x, before in zip(tensors, arrays, strict=True):
                    np.testing.assert_array_equal(x.numpy(), before)
    faults.report()

"""Each catalogued call gives PyTorch's values, dtypes and gradients."""

import functools
import re

import numpy as np
import pytest
import torch

import workbench as wb
from tests.ops.evaluation import (
    REFUSALS,
    Faults,
    arrays_for,
    assert_close,
    calls_for,
    in_pytorch,
    invoke,
    leaves,
    strided,
    tensors_for,
    to_numpy,
    tolerance_of,
    weighted_gradients,
)
from tests.ops.forms import first_forms, forms_of

NEED_CONTIGUITY = ("Tensor.view", "Tensor.view_as")


@functools.cache
def pytorch_result(form, call, dtype):
    """What PyTorch returns in this very dtype, or None if it refuses."""
    try:
        result, _ = in_pytorch(form, call, arrays_for(call, dtype))
    except REFUSALS:
        return None
    return result


def takes(form, call):
    """Calls are written for an entry's first form. PyTorch says which of them suit the others."""
    try:
        return form.path == form.entry.name or bool(exact_result(form, call, "float64"))
    except REFUSALS:
        return False


def may_refuse(form, call, dtype):
    if form.path == form.entry.name and dtype == "float64":
        return False
    arrays = arrays_for(call, dtype)
    if any(x.size == 0 for x in arrays) or all(x.ndim == 0 for x in arrays):
        call = form.calls()[0]  # With nothing to compute, PyTorch overlooks the dtype.
    return dtype in form.entry.refuses or pytorch_result(form, call, dtype) is None


@functools.cache
def exact_result(form, call, dtype):
    """PyTorch's values and gradients for the same numbers, held as float64."""
    arrays = arrays_for(call, "float64" if dtype.startswith("float") else dtype)
    arrays = [
        x.astype(wide.dtype) for x, wide in zip(arrays, arrays_for(call, "float64"), strict=True)
    ]
    result, tensors = in_pytorch(form, call, arrays)
    return leaves(result), weighted_gradients(torch, result, tensors)


def compare(form, call, device, dtype, layout=None):
    arrays, theirs = arrays_for(call, dtype), pytorch_result(form, call, dtype)
    tensors = tensors_for(wb, call, arrays, device)
    try:
        result = invoke(form, wb, call, list(map(layout, tensors)) if layout else tensors)
    except REFUSALS as error:
        if not may_refuse(form, call, dtype):
            raise
        if form.path == form.entry.name and not re.search(form.name_in_errors, str(error)):
            raise AssertionError(f"the refusal does not name the op: {error}") from error
        return

    ours = [to_numpy(y) for y in leaves(result)]
    if theirs is None or dtype.startswith("float"):
        values, gradients = exact_result(form, call, dtype)
    else:
        values = leaves(theirs)
    tolerance = tolerance_of(form.entry, arrays + ours)
    assert len(ours) == len(values), f"{len(ours)} results, not {len(values)}"
    for found, expected in zip(ours, values, strict=True):
        assert_close("value", found, to_numpy(expected), tolerance)
    if theirs is not None:
        assert_alike(result, theirs, device)
    if dtype.startswith("float"):
        tracked = [x for x in tensors if x.requires_grad]
        ours = weighted_gradients(wb, result, tensors)
        for x, found, expected in zip(tracked, ours, gradients, strict=True):
            assert (found.dtype, found.device) == (x.dtype, x.device)
            assert_close("gradient", found.numpy(), to_numpy(expected), tolerance)


def assert_alike(result, theirs, device):
    for position, field in enumerate(getattr(theirs, "__match_args__", ())):
        assert getattr(result, field) is result[position]
    for y, expected in zip(leaves(result), leaves(theirs), strict=True):
        assert wb.is_tensor(y) == torch.is_tensor(expected), f"a {type(y).__name__}"
        if wb.is_tensor(y):
            assert f"torch.{y.dtype.name}" == str(expected.dtype), f"{y.dtype}: {expected.dtype}"
            assert y.requires_grad == expected.requires_grad, f"requires_grad: {y.requires_grad}"
            assert y.device == device


def test_floats(entries, backend, dtype):
    faults = Faults()
    for form in first_forms(entries):
        for call in calls_for(form, backend):
            with faults.of(form, call):
                compare(form, call, backend.name, dtype)
    faults.report()


@pytest.mark.not_on_portable
def test_integers_and_bools(entries, backend):
    faults = Faults()
    for form in first_forms(entries):
        for call in calls_for(form, backend):
            for dtype in ("int64", "int32", "bool"):
                with faults.of(form, call, dtype):
                    compare(form, call, backend.name, dtype)
    faults.report()


@pytest.mark.not_on_portable
def test_inputs_that_are_not_contiguous(entries, backend):
    faults = Faults()
    for form in first_forms(entry for entry in entries if entry.name not in NEED_CONTIGUITY):
        for call in calls_for(form, backend, smooth_only=True):
            with faults.of(form, call):
                compare(form, call, backend.name, "float32", strided)
    faults.report()


@pytest.mark.parametrize("dtype", ["float16", "float32", "int64", "bool"])
def test_methods_operators_and_in_place_forms(entries, dtype):
    """They share the function's code on every device, so one device is enough."""
    faults = Faults()
    for form in [form for entry in entries for form in forms_of(entry)[1:]]:
        made = [call for call in form.calls() if takes(form, call)]
        assert made, f"PyTorch takes none of the calls as {form.path}"
        for call in made:
            with faults.of(form, call):
                compare(form, call, "cpu", dtype)
    faults.report()


def test_parameters_have_the_names_that_pytorch_uses(entries):
    faults = Faults()
    for form in [form for entry in entries for form in forms_of(entry) if "__" not in form.name]:
        named = [form.by_keyword(call) for call in form.calls() if takes(form, call)]
        # One of PyTorch's overloads may have names of its own, so not every call need be taken.
        taken = [call for call in named if pytorch_result(form, call, "float64") is not None]
        with faults.of(form, "(...)"):
            unknown = {k for c in named for k in c.kwargs} - {k for c in taken for k in c.kwargs}
            assert not unknown, f"PyTorch took no call with {unknown}"
        for call in taken:
            with faults.of(form, call):
                compare(form, call, "cpu", "float64")
    faults.report()


def test_no_op_changes_its_inputs_unless_it_says_so(entries):
    faults = Faults()
    for form in first_forms(entry for entry in entries if "batch_norm" not in entry.name):
        for call in [call for call in form.calls() if not call.kwargs.get("inplace")]:
            with faults.of(form, call):
                arrays = arrays_for(call, "float64")
                tensors = tensors_for(wb, call, arrays)
                invoke(form, wb, call, tensors)
                for x, before in zip(tensors, arrays, strict=True):
                    np.testing.assert_array_equal(x.numpy(), before)
    faults.report()

"""Holding a call to a reference: what PyTorch gives on the cpu, or what workbench gives there."""

import functools
import re

import workbench as wb
from tests.ops.evaluation import (
    REFUSALS,
    arrays_for,
    assert_close,
    invoke,
    leaves,
    tensors_for,
    to_numpy,
    tolerance_of,
    weighted_gradients,
)
from tests.ops.forms import own_call
from tests.targets import FLOATS


@functools.cache
def result_in(library, form, call, dtype):
    """What the library returns in this very dtype, or None if it refuses."""
    try:
        return invoke(form, library, call, tensors_for(library, call, arrays_for(call, dtype)))
    except REFUSALS:
        return None


@functools.cache
def exact_result(library, form, call, dtype):
    """The library's values and gradients for the same numbers, held as float64."""
    arrays = arrays_for(call, "float64" if dtype.startswith("float") else dtype)
    arrays = [
        x.astype(wide.dtype) for x, wide in zip(arrays, arrays_for(call, "float64"), strict=True)
    ]
    tensors = tensors_for(library, call, arrays)
    result = invoke(form, library, call, tensors)
    if form.entry.is_flat:  # PyTorch will not differentiate all of these.
        return leaves(result), [library.zeros_like(x) for x in tensors if x.requires_grad]
    return leaves(result), weighted_gradients(library, result, tensors)


def may_refuse(library, form, call, dtype):
    if dtype in form.entry.refuses:
        return True
    must_take = FLOATS if call is own_call(form.entry) else ("float64",)
    if form.path == form.entry.path and dtype in must_take:
        return False
    arrays = arrays_for(call, dtype)
    if library is not wb and (any(x.size == 0 for x in arrays) or all(x.ndim == 0 for x in arrays)):
        call = own_call(form.entry)  # With nothing to compute, PyTorch overlooks the dtype.
    return result_in(library, form, call, dtype) is None


def compare(library, form, call, device, dtype, layout=None):
    arrays, theirs = arrays_for(call, dtype), result_in(library, form, call, dtype)
    tensors = tensors_for(wb, call, arrays, device)
    try:
        result = invoke(form, wb, call, list(map(layout, tensors)) if layout else tensors)
    except REFUSALS as error:
        if not may_refuse(library, form, call, dtype):
            raise
        if form.path == form.entry.path and not re.search(form.name_in_errors, str(error)):
            raise AssertionError(f"the refusal does not name the op: {error}") from error
        return

    ours = [to_numpy(y) for y in leaves(result)]
    if theirs is None or dtype.startswith("float"):
        values, gradients = exact_result(library, form, call, dtype)
    else:
        values = leaves(theirs)
    tolerance = tolerance_of(arrays + ours)
    assert len(ours) == len(values), f"{len(ours)} results, not {len(values)}"
    for found, expected in zip(ours, values, strict=True):
        assert_close("value", found, to_numpy(expected), tolerance)
    if theirs is not None:
        assert_alike(library, result, theirs, device)
    if dtype.startswith("float"):
        tracked = [x for x in tensors if x.requires_grad]
        ours = weighted_gradients(wb, result, tensors)
        for x, found, expected in zip(tracked, ours, gradients, strict=True):
            assert (found.dtype, found.device) == (x.dtype, x.device)
            assert_close("gradient", found.numpy(), to_numpy(expected), tolerance)


def assert_alike(library, result, theirs, device):
    for position, field in enumerate(getattr(theirs, "__match_args__", ())):
        assert getattr(result, field) is result[position]
    for y, expected in zip(leaves(result), leaves(theirs), strict=True):
        assert wb.is_tensor(y) == library.is_tensor(expected), f"a {type(y).__name__}"
        if wb.is_tensor(y):
            assert y.dtype.name == to_numpy(expected).dtype.name, f"{y.dtype}: {expected.dtype}"
            assert y.requires_grad == expected.requires_grad, f"requires_grad: {y.requires_grad}"
            assert y.device == device

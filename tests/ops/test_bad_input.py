"""Bad input raises an error that names the op which was called, and the values at fault."""

import re

import pytest

import workbench as wb
from tests.backends.wgpu.targets import open_or_skip
from tests.ops.cases import Input
from tests.ops.evaluation import (
    REFUSALS,
    Faults,
    arrays_for,
    assert_close,
    calls_for,
    inputs_of,
    invoke,
    leaves,
    tensors_for,
    to_numpy,
)
from tests.ops.forms import extras_of, first_forms, forms_of, own_call
from workbench.backends import registry
from workbench.checks.op_catalogue import Call

pytestmark = pytest.mark.not_on_portable

DIM_PARAMETERS = re.compile(r"dims?|dim\d|(start|end)_dim|dimension|axis\d|destination")


def make(form, call, device="cpu", tensors=None):
    tensors = tensors or tensors_for(wb, call, arrays_for(call, "float32"), device)
    return invoke(form, wb, call, tensors)


def assert_refused(form, call, *mentions, **where):
    try:
        make(form, call, **where)
    except REFUSALS as error:
        message = str(error)
    else:
        raise AssertionError("it did not raise")
    assert re.search(form.name_in_errors, message), f"the op is not named in: {message}"
    for mention in mentions:
        assert mention in message, f"{mention} is not in: {message}"


def test_the_calls_listed_as_bad(entries, device):
    faults = Faults()
    for form in first_forms(entries):
        for bad in extras_of(form.entry).bad:
            with faults.of(form, bad.call):
                assert_refused(form, bad.call, *bad.mentions, device=device)
    faults.report()


def test_a_dim_out_of_range(entries):
    faults = Faults()
    # The `dims` of tile are counts.
    for form in first_forms([entry for entry in entries if entry.path != "tile"]):
        for call in map(form.by_keyword, form.calls(smooth_only=True)):
            for name in filter(DIM_PARAMETERS.fullmatch, call.kwargs):
                for dim in (17, -17):
                    bad = Call(*call.args, **call.kwargs | {name: dim})
                    with faults.of(form, bad):
                        assert_refused(form, bad, str(dim))
    faults.report()


def test_numpy_spellings_mean_the_same(entries):
    spellings = {"dim": "axis", "keepdim": "keepdims"}
    faults = Faults()
    for form in [form for entry in entries for form in forms_of(entry)[:2] if not form.in_place]:
        for call in map(form.by_keyword, form.calls(smooth_only=True)):
            respelt = Call(*call.args, **{spellings.get(k, k): v for k, v in call.kwargs.items()})
            if respelt.kwargs.keys() != call.kwargs.keys():
                with faults.of(form, respelt):
                    results = leaves(make(form, respelt)), leaves(make(form, call))
                    for found, expected in zip(*results, strict=True):
                        assert_close("value", to_numpy(found), to_numpy(expected), 0)
    faults.report()


@pytest.mark.parametrize("keyword", ["out", "memory_format", "no_such_thing"])
def test_an_unsupported_argument_is_never_ignored(entries, keyword):
    faults = Faults()
    for form in first_forms(entries):
        if form.name not in ("T", "mT") and "__" not in form.name:  # These take no keywords.
            call = own_call(form.entry)
            with faults.of(form, call):
                assert_refused(form, Call(*call.args, **call.kwargs, **{keyword: 1}), keyword)
    faults.report()


def test_text_in_place_of_a_tensor(entries):
    faults = Faults()
    for form in first_forms(entries):
        call = own_call(form.entry)
        for position, argument in enumerate(call.args):
            is_self = position == 0 and form.path.startswith("Tensor.")
            if isinstance(argument, Input) and not is_self:
                args = [*call.args[:position], "text", *call.args[position + 1 :]]
                with faults.of(form, Call(*args)):
                    assert_refused(form, Call(*args, **call.kwargs))
    faults.report()


@pytest.fixture
def elsewhere(backend):
    """A second device."""
    other = open_or_skip() if backend.name == "cpu" else registry.get_backend("cpu")
    with registry.substitute(other.name, other):
        yield other.name


def test_tensors_on_two_devices(entries, backend, elsewhere):
    faults = Faults()
    for form in first_forms([entry for entry in entries if not entry.mixes_devices]):
        for call in calls_for(form, backend, smooth_only=True):
            arrays = arrays_for(call, "float32")
            if len(arrays) > 1 and all(x.ndim for x in arrays):
                for position in range(len(inputs_of(call))):
                    tensors = tensors_for(wb, call, arrays, backend.name)
                    tensors[position] = tensors[position].to(elsewhere)
                    with faults.of(form, call, f"with input {position} on {elsewhere}"):
                        assert_refused(form, call, backend.name, elsewhere, tensors=tensors)
    faults.report()

"""Each call gives PyTorch's values, dtypes and gradients.

The cpu is enough, since test_agreement.py holds every other device to it.
"""

import pytest

from tests.ops.comparison import compare, exact_result, result_in
from tests.ops.evaluation import REFUSALS, Faults
from tests.ops.forms import first_forms, forms_of, own_call
from tests.targets import FLOATS
from workbench.checks.op_catalogue import NOT_FLOATS


def takes(torch, form, call):
    """Calls are written for an entry's first form. PyTorch says which of them suit the others."""
    try:
        return form.path == form.entry.path or bool(exact_result(torch, form, call, "float64"))
    except REFUSALS:
        return False


@pytest.mark.parametrize("dtype", [*FLOATS, *NOT_FLOATS])
def test_values_dtypes_and_gradients(torch, entries, dtype):
    faults = Faults()
    for form in first_forms(entries):
        for call in form.calls():
            with faults.of(form, call):
                compare(torch, form, call, "cpu", dtype)
    faults.report()


@pytest.mark.parametrize("dtype", ["float16", "float32", "int64", "bool"])
def test_methods_operators_and_in_place_forms(torch, entries, dtype):
    faults = Faults()
    for form in [form for entry in entries for form in forms_of(entry)[1:]]:
        made = [call for call in form.calls() if takes(torch, form, call)]
        assert made, f"PyTorch takes none of the calls as {form.path}"
        for call in made:
            with faults.of(form, call):
                compare(torch, form, call, "cpu", dtype)
    faults.report()


def test_parameters_have_the_names_that_pytorch_uses(torch, entries):
    faults = Faults()
    for form in [form for entry in entries for form in forms_of(entry) if "__" not in form.name]:
        named = [form.by_keyword(call) for call in form.calls() if takes(torch, form, call)]
        # One of PyTorch's overloads may have names of its own, so not every call need be taken.
        taken = [call for call in named if result_in(torch, form, call, "float64") is not None]
        with faults.of(form, own_call(form.entry)):
            unknown = {k for c in named for k in c.kwargs} - {k for c in taken for k in c.kwargs}
            assert not unknown, f"PyTorch took no call with {unknown}"
        for call in taken:
            with faults.of(form, call):
                compare(torch, form, call, "cpu", "float64")
    faults.report()

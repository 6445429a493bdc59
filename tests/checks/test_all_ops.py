"""The samples of `workbench check --all` leave out no differentiable op."""

import workbench as wb
from tests.ops.catalogue import ENTRIES
from tests.ops.evaluation import arrays_for, float_outputs, invoke, tensors_for
from tests.ops.forms import first_forms
from workbench.checks.op_samples import SAMPLES


def is_differentiable(form):
    for call in form.calls():
        tensors = [x.clone() for x in tensors_for(wb, call, arrays_for(call, "float32"))]
        if any(y.requires_grad for y in float_outputs(wb, invoke(form, wb, call, tensors))):
            return True
    return False


def test_every_differentiable_op_of_the_catalogue_has_one_sample():
    differentiable = [form.path for form in first_forms(ENTRIES) if is_differentiable(form)]
    sampled = [sample.path for sample in SAMPLES]
    assert "exp" in differentiable
    assert set(differentiable) - set(sampled) == set()
    assert len(sampled) == len(set(sampled))

"""Five bugs read in the source of a published engine, each written again as a Function."""

import numpy as np
import pytest

import workbench as wb
from tests.checks.rules import normal, with_backward


class VarOfConstantDeviation(wb.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x - x.mean())
        return x.var()

    @staticmethod
    def backward(ctx, g):
        (deviation,) = ctx.saved_tensors
        return 2 * g * deviation / (deviation.numel() - 1)


def test_var_that_treats_the_deviation_as_a_constant():
    def f(x):
        return VarOfConstantDeviation.apply(x.tanh()).sqrt()

    assert wb.gradcheck(f, normal(6))
    found = wb.gradcheck(f, normal(6), order=2).diagnosis
    assert (found.kind, found.node) == ("second-order", "VarOfConstantDeviationBackward")
    assert "treats x as constant" in found.message


@pytest.mark.parametrize(("reduce", "weight"), [(wb.sum, 1), (wb.mean, 1 / 6)])
def test_sum_and_mean_that_detach_the_incoming_gradient(reduce, weight):
    f = with_backward(reduce, lambda x, g: weight * g.detach().expand(x.shape))
    assert wb.gradcheck(f, normal(6))
    found = wb.gradcheck(f, normal(6), order=2).diagnosis
    assert found.kind == "second-order"
    assert "treats the incoming gradient as constant" in found.message


def test_an_empty_dim_list_that_means_all_forward_and_one_element_backward():
    dims = []
    f = with_backward(
        lambda x: x.mean(dims),
        lambda x, g: g.expand(x.shape) / float(np.prod([x.shape[dim] for dim in dims])),
    )
    found = wb.gradcheck(f, normal(3, 4)).diagnosis
    assert found.kind == "scale"
    assert "12 times too large, which is N for N = 12" in found.message


def test_std_whose_gradient_is_zero_over_zero_on_a_constant_row():
    def backward(x, g):
        spread = (x.shape[1] - 1) * x.std(1, keepdim=True)
        return g[:, None] * (x - x.mean(1, keepdim=True)) / spread

    f = with_backward(lambda x: x.std(1), backward)
    assert wb.gradcheck(f, normal(3, 4))
    report = wb.stress_check(f, (3, 3))
    assert not report
    assert report.problems[0].cause == "not-finite"
    assert "a constant row" in report.problems[0].message
    assert "backward pass gave NaN" in report.rows[0].reason


def test_var_over_two_dims_that_is_the_variance_of_variances_on_one_device(needs_wgpu):
    var = with_backward(
        lambda x: x.var(2).var(1) if x.device == "wgpu" else x.var((1, 2)),
        lambda x, g: 2 * g[:, None, None] * (x - x.mean((1, 2), keepdim=True)) / 11,
    )
    x = normal(2, 3, 4).astype("float32")
    report = wb.gradcheck(lambda x: var(x.sin()).log(), x, devices=["cpu", "wgpu"])
    assert [row.verdict for row in report.rows] == ["pass", "fail"]
    assert (report.diagnosis.kind, report.diagnosis.node) == ("forward-mismatch", "CustomBackward")
    assert report.diagnosis.evidence.axes == ("value from cpu", "value on wgpu")

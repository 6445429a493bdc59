"""`gradcheck(mode=...)`: the jvp against finite differences."""

import numpy as np
import pytest

import workbench as wb
from tests.checks.rules import data, normal
from workbench.checks import GradcheckError


def sine_with_jvp(rule):
    class Sine(wb.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x.sin()

        @staticmethod
        def backward(ctx, upstream):
            return upstream * ctx.saved_tensors[0].cos()

        @staticmethod
        def jvp(ctx, tangent):
            return rule(ctx.saved_tensors[0], tangent)

    return Sine.apply


right = sine_with_jvp(lambda x, t: t * x.cos())
slightly_wrong = sine_with_jvp(lambda x, t: 1.001 * t * x.cos())


def test_a_wrong_jvp_fails_beside_a_right_backward_pass(device):
    x = data(3, device=device)
    assert wb.gradcheck(right, x, mode="forward")
    report = wb.gradcheck(slightly_wrong, x, mode="both")
    assert [(row.mode, row.verdict) for row in report.rows] == [
        ("reverse", "pass"),
        ("forward", "fail"),
    ]
    assert "forward mode" in report.diagnosis.message
    assert "backward" not in report.diagnosis.message


def test_a_small_input_gives_each_element_of_the_gradient():
    (row,) = wb.gradcheck(right, data(2, 3), mode="forward").rows
    np.testing.assert_allclose(row.analytic, row.upstream[0] * np.cos(normal(2, 3)), rtol=1e-5)


def test_a_jvp_that_is_wrong_at_one_element_of_many_fails():
    def rule(x, tangent):
        result = tangent * x.cos()
        result[1234] = 0
        return result

    assert wb.gradcheck(right, data(5000), mode="forward")
    assert wb.gradcheck(sine_with_jvp(rule), data(5000), mode="forward").verdict == "fail"


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-6, 0), (1e3, 0), (1, 1e4)])
@pytest.mark.parametrize("f", [wb.relu, lambda x: x.std(1), lambda x: x.amax(1), lambda x: x @ x.T])
def test_right_tangents_of_a_large_input_pass_at_any_scale(f, scale, offset):
    assert wb.gradcheck(f, data(6, 50) * scale + offset, mode="forward")


def test_several_inputs_and_outputs():
    assert wb.gradcheck(lambda a, n, b: (a * n, a @ b), data(2, 3), 2, data(3), mode="forward")


def test_a_rule_without_a_forward_mode_or_a_second_derivative_is_inconclusive():
    class Once(wb.autograd.Function):
        forward = staticmethod(lambda ctx, x: 2 * x)
        backward = staticmethod(wb.autograd.once_differentiable(lambda ctx, g: 2 * g))

    rows = wb.gradcheck(Once.apply, data(3), mode="both", order=2).rows
    assert [row.verdict for row in rows] == ["pass", "inconclusive", "inconclusive"]
    assert all("once_differentiable" in row.reason for row in rows[1:])


def test_pytorchs_keywords_choose_the_mode():
    assert wb.autograd.gradcheck(slightly_wrong, data(3))
    assert wb.autograd.gradcheck(right, data(3), check_forward_ad=True)
    with pytest.raises(GradcheckError) as raised:
        wb.autograd.gradcheck(
            slightly_wrong, data(3), check_forward_ad=True, check_backward_ad=False
        )
    assert [row.mode for row in raised.value.report.rows] == ["forward"]
    with pytest.raises(ValueError, match="nothing to check"):
        wb.autograd.gradcheck(right, data(3), check_backward_ad=False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mode": "fwd"}, "mode must be"),
        ({"mode": "forward", "order": 2}, 'use mode="both"'),
        ({"mode": "both", "backward": np.multiply}, "NumPy pair has no forward mode"),
    ],
)
def test_a_mode_that_cannot_apply_is_explained(options, message):
    with pytest.raises(ValueError, match=message):
        wb.gradcheck(wb.sin, normal(2), **options)

"""Checking one node's rule by itself."""

import pytest

import workbench as wb
from workbench.checks import check_node


class Power(wb.autograd.Function):
    """Forgets the factor n."""

    @staticmethod
    def forward(ctx, x, n):
        ctx.save_for_backward(x)
        ctx.n = n
        return x**n

    @staticmethod
    def backward(ctx, upstream):
        return upstream * ctx.saved_tensors[0] ** (ctx.n - 1), None


@pytest.fixture
def x():
    wb.manual_seed(0)
    return wb.rand(3, 4, requires_grad=True) + 0.5


def stand_ins(report):
    return [note for note in report.rows[0].notes if "stand in" in note]


def test_a_node_is_checked_on_every_device(x):
    report = check_node(x.std(1).grad_fn)
    assert report.verdict == "pass"
    assert {row.device for row in report.rows if row.verdict == "pass"} == set(wb.devices())
    assert report.rows[0].function == "StdBackward"
    assert not stand_ins(report)


def test_a_wrong_rule_fails_and_the_right_one_after_it_passes(x):
    wrong = Power.apply(x, 3)
    assert check_node(wrong.grad_fn, "cpu").verdict == "fail"
    assert check_node(wrong.sin().grad_fn, "cpu").verdict == "pass"


@pytest.mark.parametrize(
    "f", [wb.sum, wb.sqrt, lambda x: x + wb.ones(4), lambda x: wb.cat([x, 2 * x]), lambda x: x[1:]]
)
def test_random_values_stand_in_for_inputs_that_were_not_kept(f, x):
    report = check_node(f(x).grad_fn, "cpu")
    assert report.verdict == "pass"
    assert stand_ins(report)
    report = check_node(wb.record(f, x).grad_fns[-1], "cpu")
    assert report.verdict == "pass"
    assert not stand_ins(report)


def test_a_released_index_cannot_be_stood_in_for(x):
    y = x.gather(1, wb.tensor([[0], [2], [2]]))
    assert check_node(y.grad_fn, "cpu").verdict == "pass"
    y.sum().backward()
    report = check_node(y.grad_fn, "cpu")
    assert report.verdict == "inconclusive"
    assert "nothing can stand in" in report.rows[0].reason


def test_a_leaf_has_no_rule_and_a_tensor_is_no_node(x):
    assert "no rule to check" in check_node(x.grad_fn.next_functions[0][0]).rows[0].reason
    with pytest.raises(TypeError, match=r"y\.grad_fn"):
        check_node(x)

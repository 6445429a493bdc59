"""Nodes keep their calls only on request, and can run again on other inputs."""

import numpy as np
import pytest

import workbench as wb
from workbench.autograd.calls import keeping_calls


class Scale(wb.autograd.Function):
    @staticmethod
    def forward(ctx, x, factor):
        ctx.factor = factor
        return x.mul_(factor)

    @staticmethod
    def backward(ctx, upstream):
        return upstream * ctx.factor, None


def leaf():
    return wb.tensor([1.0, 2.0], requires_grad=True)


def test_a_node_keeps_its_call_only_inside_the_block():
    with keeping_calls():
        kept = leaf() + 3
    assert (leaf() + 3).grad_fn.call is None
    (x, number), (y,) = kept.grad_fn.call
    assert (x.tolist(), number, y.tolist()) == ([1, 2], 3, [4, 5])
    assert not x.requires_grad
    assert not y.requires_grad


def test_an_error_ends_the_keeping():
    with pytest.raises(ZeroDivisionError), keeping_calls():
        raise ZeroDivisionError
    assert (leaf() + 3).grad_fn.call is None


def test_a_kept_call_outlasts_writes_and_backward():
    with keeping_calls():
        y = Scale.apply(leaf() * 1, 10.0)
    node = y.grad_fn
    y += 1
    y.sum().backward()
    assert node.call.inputs[0].tolist() == [1, 2]
    assert node.call.outputs[0].tolist() == [10, 20]
    assert node.input_names() == ("x", "factor")


def test_running_again_uses_the_settings_and_leaves_the_node_alone():
    x = wb.tensor([[1.0, 2.0], [3.0, 7.0]], requires_grad=True)
    y = x.var(1, correction=0)
    (again,) = y.grad_fn.run_again(wb.tensor([[0.0, 2.0], [0.0, 6.0]], requires_grad=True))
    assert again.tolist() == [1, 9]
    assert again.grad_fn is not y.grad_fn
    y.sum().backward()
    np.testing.assert_allclose(x.grad.numpy(), [[-0.5, 0.5], [-2, 2]])

"""Checkpointing must change what is saved, and nothing else."""

import numpy as np
import pytest

import workbench as wb
from workbench.autograd import grad
from workbench.utils.checkpoint import checkpoint


def directly(function, *args, **kwargs):
    return function(*args, **kwargs)


def run_model(wrap, device="cpu"):
    """The block closes over a leaf and over a value computed from it, and draws random numbers."""
    wb.manual_seed(0)
    x, w = (wb.randn(4, 4, device=device, requires_grad=True) for _ in range(2))
    gain = w.std()

    def block(h, *, times):
        for _ in range(times):
            h = (h @ w).tanh() * wb.rand_like(h) + gain * h.std(0)
        return {"h": h, "count": times}

    def nested(h):
        return wrap(block, h.sin(), times=1)["h"].exp()

    loss = wrap(nested, wrap(block, x, times=2)["h"]).sum()
    return loss, x, w


def assert_same(ours, plain):
    for got, expected in zip(ours, plain, strict=True):
        np.testing.assert_allclose(got.numpy(), expected.numpy(), rtol=1e-4, atol=1e-5)


def test_gradients_and_the_random_stream_are_unchanged(device):
    def outcome(wrap):
        loss, x, w = run_model(wrap, device)
        wb.rand(3)
        loss.backward(retain_graph=True)
        loss.backward()
        return loss, x.grad, w.grad, wb.rand(3)

    assert_same(outcome(checkpoint), outcome(directly))


def test_second_derivatives_are_unchanged():
    def outcome(wrap):
        loss, x, w = run_model(wrap)
        (gradient,) = grad(loss, x, create_graph=True)
        return grad((gradient**2).sum(), [x, w])

    assert_same(outcome(checkpoint), outcome(directly))


def test_forward_mode_goes_through():
    x = wb.tensor([0.5, 1.5])
    _, tangent = wb.func.jvp(lambda x: checkpoint(lambda y: y.sin().exp(), x), (x,), (x,))
    assert_same([tangent], [x * x.cos() * x.sin().exp()])


def test_captured_parameters_get_gradients_even_if_no_argument_needs_one():
    w = wb.tensor([2.0], requires_grad=True)
    checkpoint(lambda x: (w * x) ** 2, wb.tensor([3.0]), use_reentrant=False).backward()
    assert w.grad.item() == 36


def test_only_the_argument_is_saved():
    x = wb.ones(1000, requires_grad=True)

    def chain(h):
        return h.sin().sin().sin().sin()

    y = checkpoint(chain, x).sum()
    assert wb.record(chain(x).sum()).saved_bytes == 4 * 4000
    assert wb.record(y).saved_bytes == wb.record(y).saved_bytes == 4000


def test_a_second_backward_raises():
    y = checkpoint(wb.exp, wb.ones(1, requires_grad=True))
    y.backward()
    with pytest.raises(RuntimeError, match="retain_graph"):
        y.backward()


def test_a_function_that_changes_its_mind_is_refused():
    functions = [wb.exp, wb.sin]
    y = checkpoint(lambda x: functions.pop()(x), wb.ones(1, requires_grad=True))
    with pytest.raises(RuntimeError, match="other ops the second time"):
        y.backward()


def test_a_value_that_slips_out_of_the_function_is_explained():
    leaked = []
    checkpoint(lambda x: leaked.append(x.exp()) or leaked[0] * 2, wb.ones(1, requires_grad=True))
    with pytest.raises(RuntimeError, match="dropped by a checkpoint"):
        leaked[0].backward()

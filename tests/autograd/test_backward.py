"""The backward pass, `grad`, hooks and grad mode."""

import _thread
import gc
import queue
import threading
import weakref

import numpy as np
import pytest

import workbench as wb
from workbench.autograd import grad


def leaf(*values):
    return wb.tensor([float(value) for value in values], requires_grad=True)


def test_known_gradients_of_a_matrix_expression(device):
    a = wb.tensor([[0.0, 1], [3, 4]], device=device, requires_grad=True)
    b = wb.tensor([[6.0, 7], [9, 10]], device=device, requires_grad=True)
    (a @ b**0.4 @ b).sum().backward()
    # Row sums of b**0.4 @ b, and the two paths through b, worked out in float64.
    matrix, ones = np.array([[6.0, 7], [9, 10]]), np.ones((2, 2))
    left = np.array([[0.0, 1], [3, 4]])
    of_b = (left @ matrix**0.4).T @ ones + (left.T @ ones @ matrix.T) * 0.4 * matrix**-0.6
    np.testing.assert_allclose(a.grad.numpy(), [[68, 79.0328], [68, 79.0328]], rtol=1e-5)
    np.testing.assert_allclose(b.grad.numpy(), [[23.5081, 25.2779], [26.0502, 28.6383]], rtol=1e-5)
    np.testing.assert_allclose(b.grad.numpy(), of_b, rtol=1e-5)


def test_gradients_flow_back_across_devices_and_dtypes(device):
    x = wb.tensor([1.0, 2], dtype=wb.float64, requires_grad=True)
    y = x.to(device, wb.float32)
    (gradient,) = grad((y**3).sum(), x, create_graph=True)
    (second,) = grad(gradient.sum(), x)
    assert y.device == device
    assert (gradient.device, gradient.dtype) == ("cpu", wb.float64)
    assert (gradient.tolist(), second.tolist()) == ([3, 12], [6, 12])


def test_a_node_lists_its_inputs_and_saves_only_what_its_rule_reads():
    x, weights = leaf(1, 2), wb.tensor([3.0, 4])
    node = (x * weights).grad_fn
    (to_x, index), to_weights = node.next_functions
    assert node.name() == "MulBackward"
    assert (to_x.name(), index, to_weights) == ("AccumulateGrad", 0, (None, 0))
    assert to_x.variable is x
    saved = node.saved_tensors
    assert saved["other"].tolist() == saved[0].tolist() == dict(saved)["other"].tolist() == [3, 4]
    assert "input" not in saved
    assert (x * 2.5).grad_fn.settings() == {"other": 2.5}
    with pytest.raises(KeyError, match="the names are"):
        saved["input"]


def test_a_node_knows_the_users_line():
    def model(x):
        return x.exp().std()

    assert model(leaf(1, 2)).grad_fn.source == (__file__, model.__code__.co_firstlineno + 1)


def test_an_op_needs_no_python_frame_above_it():
    results = queue.SimpleQueue()
    # All of these are written in C, as the callers in a program that embeds Python are.
    _thread.start_new_thread(list, (map(results.put, map(wb.neg, [leaf(1)])),))
    assert results.get(timeout=30).grad_fn.name() == "NegBackward"


def test_gradients_add_up_over_uses_and_over_passes():
    x = leaf(1, 2)
    (x * x + x).sum().backward()
    first = x.grad
    (3 * x).sum().backward()
    assert x.grad.tolist() == first.tolist() == [6, 8]


def test_two_leaves_never_share_one_grad():
    a, b, upstream = leaf(1), leaf(2), wb.tensor([5.0])
    (a + b).backward(upstream)
    a.grad.zero_()
    assert (b.grad.item(), upstream.item()) == (5, 5)


def test_a_ladder_of_diamonds_takes_linear_time():
    x = y = leaf(1)
    for _ in range(200):
        y = y * 0.25 + y * 0.75
    y.backward()
    assert x.grad.item() == 1


def test_a_chain_of_200_000_nodes_runs_backward_and_is_freed_without_the_collector():
    x = leaf(1)
    y = x * 1.0
    oldest = weakref.ref(y.grad_fn)
    gc.disable()
    try:
        for _ in range(200_000):
            y = y + 1.0
        y.backward()
        del y
        assert oldest() is None
    finally:
        gc.enable()
    assert x.grad.item() == 1


def test_a_saved_output_makes_no_cycle():
    gc.disable()
    try:
        y = leaf(1, 2).exp().std()
        node = weakref.ref(y.grad_fn)
        del y
        assert node() is None
    finally:
        gc.enable()


def test_a_second_pass_needs_retain_graph():
    x = leaf(1, 2)
    y = (x * x).sum()
    y.backward(retain_graph=True)
    y.backward()
    with pytest.raises(RuntimeError, match=r"MulBackward.*retain_graph=True"):
        y.backward()
    assert x.grad.tolist() == [4, 8]


def test_backward_releases_values_and_keeps_names_and_shapes():
    y = leaf(1, 2, 4).std()
    y.backward()
    assert not y.grad_fn.has_values
    assert {name: value.shape for name, value in y.grad_fn.saved.items()} == {
        "input": (3,),
        "output": (),
    }


@pytest.fixture
def budget():
    yield wb.autograd.keep_last_pass
    wb.autograd.keep_last_pass(None)


def test_only_the_newest_pass_stays_inspectable(budget):
    budget(1000)
    first, second = leaf(1, 2).var(), leaf(3, 5).var()
    first.backward()
    assert first.grad_fn.saved_tensors["input"].tolist() == [1, 2]
    with pytest.raises(RuntimeError, match="retain_graph"):
        first.backward()
    second.backward()
    assert (first.grad_fn.has_values, second.grad_fn.has_values) == (False, True)


def test_the_kept_pass_stays_within_its_budget(budget):
    budget(1000)
    early = wb.ones(200, requires_grad=True).exp()
    late = early.exp()
    late.sum().backward()
    assert (early.grad_fn.has_values, late.grad_fn.has_values) == (False, True)


def test_a_failed_pass_changes_no_grad():
    x, w = leaf(1), leaf(2)
    inner = x * 2
    inner.register_hook(lambda g: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        (inner + w).backward()
    assert x.grad is w.grad is None
    assert wb.is_grad_enabled()


def test_grad_takes_intermediate_values_and_leaves_dot_grad_alone():
    x = leaf(3)
    middle = x * x
    of_middle, of_x = grad(middle * x, [middle, x])
    assert (of_middle.item(), of_x.item(), x.grad) == (3, 27, None)
    assert not of_x.requires_grad


def test_grad_runs_only_the_rules_that_it_needs():
    x, other = leaf(1), leaf(2)
    side = other.exp()
    grad(x * side, x)
    side.backward()
    assert other.grad.item() == pytest.approx(np.exp(2))


def test_an_output_that_leads_to_no_chosen_input_keeps_its_values():
    x, other = leaf(1), leaf(0)
    side = other.exp()
    grad([x.exp(), side], x)
    side.backward(inputs=[x])
    side.backward()
    assert other.grad.item() == 1


def test_derivatives_of_any_order():
    x = leaf(2)
    y, found = x**4, []
    for _ in range(5):
        (y,) = grad(y, x, create_graph=True)
        found.append(y.item())
    assert found == [32, 48, 48, 24, 0]


def test_backward_with_create_graph_and_with_inputs():
    x, w = leaf(2), leaf(5)
    (w * x**3).backward(create_graph=True, inputs=[x])
    assert w.grad is None
    assert grad(x.grad, w)[0].item() == 12


def test_an_unused_input():
    x, unused = leaf(1), leaf(2, 3)
    with pytest.raises(RuntimeError, match=r"input 1.*allow_unused=True"):
        grad(x + 1, [x, unused])
    assert grad(x + 1, [x, unused], allow_unused=True)[1] is None
    assert grad(x + 1, [x, unused], materialize_grads=True)[1].tolist() == [0, 0]


def test_retain_grad():
    x = leaf(2)
    kept, dropped = x * x, x + 1
    kept.retain_grad()
    kept += 1
    (3 * kept + dropped).backward()
    assert kept.grad.item() == 3
    with pytest.warns(UserWarning, match="retain_grad"):
        assert dropped.grad is None


def test_hooks_see_the_whole_gradient_and_may_replace_it():
    x, seen = leaf(1), []
    x.register_hook(lambda g: seen.append(g.item()))
    y = x * 2
    handle = y.register_hook(lambda g: g * 10)
    (y + y).backward(retain_graph=True)
    handle.remove()
    (y + y).backward()
    assert (seen, x.grad.item()) == ([40, 4], 44)


@pytest.mark.parametrize(
    "passing_on", [lambda y: y + 1, wb.clone, lambda y: y.expand(2, 2).mean(0)]
)
def test_a_hook_may_write_to_a_part_of_the_gradient(passing_on):
    def mask_first(gradient):
        gradient[0] = 0

    x = leaf(1, 2)
    y = passing_on(x * 3)
    y.register_hook(mask_first)
    y.sum().backward()
    assert x.grad.tolist() == [0, 3]


def test_a_leaf_reshaped_in_place_gets_a_gradient_of_its_new_shape():
    x = leaf(1, 2)
    older_graph = x * 2
    x.requires_grad_(False).unsqueeze_(1).requires_grad_()
    (x * x).sum().backward()
    assert (older_graph.shape, x.grad.tolist()) == ((2,), [[2], [4]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: leaf(1, 2).backward(), r"shape \(2,\).*y.sum\(\)"),
        (lambda: leaf(1, 2).backward(wb.ones(3)), r"shape \(3,\).*must match"),
        (lambda: leaf(1).backward(1.0), "must be a tensor"),
        (lambda: wb.ones(1).backward(), "requires_grad=True"),
        (lambda: grad(leaf(1), wb.ones(1)), "requires_grad=True"),
        (lambda: grad(leaf(1), 3), "expected tensors, got int"),
        (lambda: grad([leaf(1)] * 2, leaf(1), [wb.ones(1)]), "1 upstream gradients for 2"),
        (lambda: wb.tensor([1], requires_grad=True), "only float tensors"),
        (lambda: (leaf(1) + 1).requires_grad_(False), "detach"),
        (lambda: setattr(leaf(1), "grad", wb.ones(2)), r"tensor of shape \(1,\)"),
        (lambda: wb.ones(1).register_hook(print), "requires_grad=True"),
    ],
)
def test_misuse_is_explained(call, message):
    with pytest.raises((RuntimeError, TypeError), match=message):
        call()


def test_grad_mode_as_block_decorator_and_switch():
    x = leaf(1)

    def is_recorded():
        return (x + 1).requires_grad

    with wb.no_grad():
        assert not is_recorded()
        assert wb.enable_grad()(is_recorded)()
    assert not wb.no_grad(is_recorded)()
    assert not wb.inference_mode(is_recorded)()
    assert not wb.inference_mode()(is_recorded)()
    assert not wb.set_grad_enabled(False)(is_recorded)()
    with wb.set_grad_enabled(False):
        assert not is_recorded()
    assert is_recorded()
    wb.set_grad_enabled(False)
    found = is_recorded()
    wb.set_grad_enabled(True)
    assert not found


def test_a_decorated_generator_has_its_own_mode_whenever_it_runs():
    modes = []

    @wb.no_grad()
    def steps():
        try:
            reply = yield wb.is_grad_enabled()
            yield reply, wb.is_grad_enabled()
        finally:
            modes.append(wb.is_grad_enabled())

    assert list(steps()) == [False, (None, False)]
    running = steps()
    assert (next(running), wb.is_grad_enabled()) == (False, True)
    assert running.send("reply") == ("reply", False)
    running.close()
    assert (modes, wb.is_grad_enabled()) == ([False, False], True)


def test_grad_mode_is_per_thread():
    x, found = leaf(1), []
    with wb.no_grad():
        thread = threading.Thread(target=lambda: found.append((x + 1).requires_grad))
        thread.start()
        thread.join()
    assert found == [True]


def test_detach_cuts_the_graph_and_does_not_keep_it_alive():
    x = leaf(3)
    y = (x * x)[0]
    node, logged = weakref.ref(y.grad_fn), y.detach()
    (logged * x).backward()
    del y
    assert (x.grad.item(), node()) == (9, None)


def test_detach_in_place():
    x = leaf(3)
    y = (x * x).detach_()
    (y * x).backward()
    assert (y.is_leaf, y.requires_grad, x.grad.item()) == (True, False, 9)

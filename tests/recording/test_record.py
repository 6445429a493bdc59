"""What `wb.record` finds, and what it leaves alone."""

import gc
import inspect
import subprocess
import sys
import weakref

import numpy as np
import pytest

import workbench as wb

DATA = np.array([[0.5, 1.8, 0.2, -2], [3, -4, 5, 0]], dtype=np.float32)


@pytest.fixture
def x():
    return wb.tensor(DATA, requires_grad=True, name="x")


@pytest.fixture
def budget():
    yield wb.autograd.keep_last_pass
    wb.autograd.keep_last_pass(None)


def by_name(run):
    return {node.label or node.name: node for node in run.nodes}


def test_nodes_hold_their_settings_saved_values_and_gradients(device):
    x = wb.tensor(DATA, device=device, requires_grad=True, name="x")
    sigma, line = x.std(1), inspect.currentframe().f_lineno
    run = wb.record((3 * sigma).sum())

    names = [node.name for node in run.nodes]
    assert names == ["AccumulateGrad", "StdBackward", "MulBackward", "SumBackward"]
    leaf, std = run.nodes[:2]
    assert (leaf.label, std.shape, std.dtype, std.device) == ("x", (2,), "float32", device)
    assert (std.source.file, std.source.line) == (__file__, line)
    assert std.source.text.startswith("sigma, line = x.std(1)")
    assert std.settings["dims"] == (1,)
    expected = DATA.std(1, ddof=1, keepdims=True)
    np.testing.assert_array_equal(np.asarray(std.saved["input"]), DATA)
    np.testing.assert_allclose(std.saved["output"], expected[:, 0], rtol=1e-6)
    np.testing.assert_array_equal(std.grad, [3, 3])
    deviation = DATA - DATA.mean(1, keepdims=True)
    np.testing.assert_allclose(leaf.grad, deviation / expected, rtol=1e-5)
    assert run.notes == ()


def test_shared_storage_counts_once(device):
    x = wb.tensor(DATA, device=device, requires_grad=True)
    once, thrice = wb.record(x.sin()), wb.record(x.sin() + x.cos() + x.var())
    assert thrice.saved_bytes == once.saved_bytes >= DATA.nbytes


def test_saved_bytes_are_those_of_the_allocations(x):
    assert wb.record(x.exp() + x.sin()).saved_bytes == 2 * DATA.nbytes
    assert wb.record(x[0].sin()).saved_bytes == DATA.nbytes  # The row keeps all of x alive.
    assert wb.record(x.mean()).saved_bytes == 0


def test_grad_and_graph_are_untouched(x):
    square = x * x
    square.retain_grad()
    loss = square.sum()
    wb.record(loss)
    assert x.grad is None
    assert square.grad is None
    loss.backward()
    np.testing.assert_array_equal(x.grad.numpy(), 2 * DATA)


def test_a_recording_outlives_backward_updates_and_then_frees_the_graph(x):
    loss = (x * x).sum()
    run, node = wb.record(loss), weakref.ref(loss.grad_fn)
    loss.backward()
    with wb.no_grad():
        x -= 1
    del loss
    np.testing.assert_array_equal(by_name(run)["MulBackward"].saved["input"], DATA)
    np.testing.assert_array_equal(by_name(run)["x"].value, DATA)
    del run
    gc.collect()
    assert node() is None


def test_after_backward_the_kept_pass_is_complete(x, budget):
    budget(2**20)
    loss = (x * x).sum()
    loss.backward()
    run = wb.record(loss)
    np.testing.assert_array_equal(by_name(run)["x"].grad, 2 * DATA)
    np.testing.assert_array_equal(x.grad.numpy(), 2 * DATA)
    assert run.notes == ()


def test_released_values_keep_their_shape_and_say_how_to_keep_them(x, budget):
    budget(0)
    loss = x.sin().sum()
    loss.backward()
    run = wb.record(loss)
    saved = by_name(run)["SinBackward"].saved["input"]
    assert (saved.shape, saved.released, run.saved_bytes) == ((2, 4), True, 0)
    with pytest.raises(RuntimeError, match=r"released.*retain_graph=True"):
        np.asarray(saved)
    assert "retain_graph=True" in repr(run)


def test_part_of_a_sum_is_not_passed_off_as_the_gradient(x, budget):
    budget(0)
    loss = (x.sin() + x).sum()
    loss.backward()
    nodes = by_name(wb.record(loss))
    np.testing.assert_array_equal(nodes["SinBackward"].grad, np.ones((2, 4)))
    assert nodes["x"].cut_off
    assert nodes["x"].grad is None


def test_upstream_defaults_to_ones_and_says_so(x):
    run = wb.record(2 * x)
    np.testing.assert_array_equal(run.nodes[0].grad, np.full((2, 4), 2))
    assert "gradient of ones" in run.notes[0]


@pytest.mark.parametrize("kind", [wb.tensor, np.array, np.ndarray.tolist])
def test_upstream_may_be_given(x, kind):
    run = wb.record(2 * x, upstream=kind(DATA))
    np.testing.assert_array_equal(run.nodes[0].grad, 2 * DATA)
    assert run.notes == ()


def test_a_node_with_two_outputs_has_two_shapes_and_gradients(x):
    variance, mean = wb.var_mean(x, 1)
    node = wb.record(mean.sum()).nodes[1]
    assert node.shape == ((2,), (2,))
    assert node.grad[0] is None
    both = wb.record((variance, mean), upstream=([1, 2], [3, 4])).nodes[1]
    np.testing.assert_array_equal(both.grad, [[1, 2], [3, 4]])


def test_a_function_runs_on_stand_ins_named_after_its_parameters():
    def scaled(data, weight, power):
        weight = weight * 1
        data += 1
        return (weight * data**power).sum()

    data, weight = wb.tensor([1.0, 2.0]), wb.tensor(3.0, requires_grad=True)
    with wb.no_grad():
        nodes = by_name(wb.record(scaled, data, weight, 2))
    assert float(nodes["weight"].grad.numpy()) == 4 + 9
    assert "data" not in nodes
    assert data.tolist() == [1, 2]
    assert weight.grad is None


def test_plain_arrays_are_all_tracked():
    nodes = by_name(wb.record(lambda a, b: (a * b).sum(), DATA, DATA + 1))
    np.testing.assert_array_equal(nodes["a"].grad, DATA + 1)
    np.testing.assert_array_equal(nodes["b"].grad, DATA)


def test_a_deep_graph_is_recorded(x):
    y = x
    for _ in range(5000):
        y = y + 1
    run = wb.record(y)
    assert len(run.nodes) == 5001
    np.testing.assert_array_equal(run.nodes[0].grad, np.ones((2, 4)))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: wb.record(x.detach()), RuntimeError, "requires_grad=True"),
        (lambda x: wb.record(DATA), TypeError, "got ndarray"),
        (lambda x: wb.record(lambda y: 3.0, x), TypeError, "got float"),
        (lambda x: wb.record(x * 2, x), TypeError, "upstream=g"),
        (lambda x: wb.record(x * 2, upstream=[1.0]), RuntimeError, r"must match.*\(2, 4\)"),
        (lambda x: wb.record((x, x), upstream=x), ValueError, "one gradient for each"),
    ],
)
def test_mistakes_are_named(x, call, error, message):
    with pytest.raises(error, match=message):
        call(x)


def test_recording_needs_only_numpy():
    script = (
        "import sys, workbench as wb\n"
        "print(wb.record(wb.ones(3, requires_grad=True).std()))\n"
        "print({'graphviz', 'pygraphviz', 'IPython', 'ipywidgets'} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-X", "utf8", "-c", script], encoding="utf8")
    assert printed.splitlines() == ["<Recording: cpu · float32 · 2 nodes · 16 B saved>", "set()"]

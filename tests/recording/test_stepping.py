"""What each step of backward sends, and the memory that it holds."""

import numpy as np
import pytest

import workbench as wb
from workbench.recording.higher_order import record_gradient
from workbench.recording.summary import BINS, summarise
from workbench.utils.checkpoint import checkpoint

DATA = np.linspace(0.1, 1, 10, dtype=np.float32)


def block(x):
    return x.sin().exp().tanh()


def test_a_node_records_what_it_sends_to_each_input(device):
    x = wb.tensor(DATA, device=device)
    product = wb.record(lambda a, b: (a * b).sum(), x, x[0]).nodes[2]
    np.testing.assert_allclose(product.sent[0], np.full(10, 0.1))
    np.testing.assert_allclose(product.sent[1], DATA.sum(), rtol=1e-6)


def test_memory_rises_in_forward_and_falls_in_backward():
    # sin holds x, exp and tanh their outputs, and each is 40 bytes.
    assert wb.record(block, DATA).saved_memory() == [0, 40, 80, 120, 120, 80, 40, 0]


def test_a_checkpoint_holds_values_only_while_backward_is_inside_it():
    plain = wb.record(lambda x: block(block(block(x))), DATA)
    saving = wb.record(lambda x: checkpoint(block, checkpoint(block, checkpoint(block, x))), DATA)
    assert (plain.saved_bytes, max(plain.saved_memory())) == (7 * 40, 7 * 40)
    assert (saving.saved_bytes, max(saving.saved_memory())) == (3 * 40, 5 * 40)
    exp = saving.nodes[2]
    assert saving.nodes[exp.restored_by].name == "CheckpointBackward"
    np.testing.assert_allclose(exp.saved["output"], np.exp(np.sin(DATA)), rtol=1e-6)
    np.testing.assert_array_equal(saving.nodes[0].grad, plain.nodes[0].grad)
    assert "released" not in repr(saving) + saving.to_dot()


def test_nested_checkpoints_let_go_of_everything():
    run = wb.record(lambda x: checkpoint(lambda y: checkpoint(block, y.cos()).sin(), x), DATA)
    assert (run.saved_bytes, run.saved_memory()[-1]) == (40, 0)
    assert not any(node.cut_off for node in run.nodes)


def test_the_graph_of_a_gradient_gives_second_derivatives():
    inner = record_gradient(wb.record(lambda x: (x**3).sum(), DATA), 0)
    leaf = next(node for node in inner.nodes if node.label == "x")
    np.testing.assert_allclose(leaf.grad, 6 * DATA, rtol=1e-6)
    with pytest.raises(ValueError, match="is a constant"):
        record_gradient(wb.record(lambda x: 3 * x, DATA), 0)


def test_the_notes_say_what_ran_on_the_host(device):
    inverse = wb.linalg.inv(wb.eye(2, device=device, requires_grad=True))
    assert ("ran on the host" in repr(wb.record(inverse))) == (device == "wgpu")


def test_a_histogram_counts_the_finite_elements():
    values = np.random.default_rng(0).normal(size=1000)
    leaf = wb.record(wb.neg, np.append(values, [np.nan, np.inf])).nodes[0]
    assert summarise(leaf.value).histogram == np.histogram(values, BINS)[0].tolist()

"""PyTorch's graphs as recordings. PyTorch's own backward() gives the expected values."""

import subprocess
import sys
import weakref

import numpy as np
import pytest

import workbench as wb
from workbench.views.display import presenter_for

torch = pytest.importorskip("torch")
nn, checkpoint = torch.nn, pytest.importorskip("torch.utils.checkpoint").checkpoint


def named(run, name):
    (node,) = (node for node in run.nodes if name in (node.name, node.label))
    return node


def cnn():
    layers = [nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(inplace=True), nn.MaxPool2d(2)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(36, 3)), torch.randn(5, 1, 8, 8)


def encoder_layer():
    return nn.TransformerEncoderLayer(8, 2, 16, dropout=0, batch_first=True), torch.randn(2, 5, 8)


@pytest.fixture(params=[cnn, encoder_layer])
def network(request):
    torch.manual_seed(0)
    return request.param()


@pytest.fixture
def x():
    return torch.tensor([[1.0, 2.0, 4.0], [3.0, 5.0, 10.0]], requires_grad=True)


def test_a_networks_gradients_are_those_of_a_later_backward(network):
    model, batch = network
    loss = model(batch).sin().sum()
    run = wb.record(loss)
    assert all(parameter.grad is None for parameter in model.parameters())
    loss.backward()
    for name, parameter in model.named_parameters():
        leaf = named(run, f"model.{name}")
        assert leaf.is_parameter
        np.testing.assert_array_equal(leaf.grad, parameter.grad.numpy())
        np.testing.assert_array_equal(leaf.value, parameter.detach().numpy())


def test_at_every_step_what_arrives_is_the_sum_of_what_was_sent(network):
    run = wb.record(*network)
    sums = dict(zip(run.roots, map(np.asarray, run.seeds), strict=True))
    for position, node in reversed(list(enumerate(run.nodes))):
        np.testing.assert_allclose(node.outputs[0].grad, sums[position, 0], atol=1e-5)
        for link, sent in zip(node.inputs, node.sent, strict=True):
            if link is not None:
                sums[link] = sums.get(link, 0) + np.asarray(sent)


def test_saved_bytes_are_those_that_pytorch_packs(network):
    model, batch = network
    packed = []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: packed.append(t) or t, lambda t: t):
        output = model(batch)
    sizes = {t.untyped_storage().data_ptr(): t.untyped_storage().nbytes() for t in packed}
    assert wb.record(output).saved_bytes == pytest.approx(sum(sizes.values()), abs=16)


def test_a_network_can_be_shown_and_saved(network, tmp_path):
    run = wb.record(*network)
    assert len(presenter_for(run).standalone_scene()["nodes"]) == len(run.nodes)
    run.save(tmp_path / "run.wbrec")
    assert wb.load_recording(tmp_path / "run.wbrec").saved_memory() == run.saved_memory()


def test_a_recorded_function_has_lines_modules_and_names():
    model, batch = cnn()

    def step(images):
        return model(images).square().mean()

    run = wb.record(step, batch)
    convolution = named(run, "ConvolutionBackward0")
    assert convolution.source.text == "return model(images).square().mean()"
    assert [(call.name, call.kind) for call in convolution.modules] == [
        ("model", "Sequential"),
        ("model.0", "Conv2d"),
    ]
    assert convolution.input_names == ("input", "weight", "bias")
    assert named(run, "images").shape == (5, 1, 8, 8)
    assert named(run, "MeanBackward0").modules == ()
    assert not batch.requires_grad


def test_a_node_has_its_saved_tensors_formula_and_numbers(x):
    node = named(wb.record(x.std(-1)), "StdBackward0")
    np.testing.assert_array_equal(node.saved["self"], x.detach().numpy())
    np.testing.assert_allclose(node.saved["result"], x.detach().numpy().std(1, ddof=1))
    assert "(N − c)" in node.formula
    assert (node.settings["dim"], node.settings["N"], node.settings["correction"]) == ((-1,), 3, 1)
    assert named(wb.record(torch.add(x, x, alpha=2)), "AddBackward0").formula == ""


def test_retained_and_accumulated_grads_stay_as_they_were(x):
    hidden, fresh = x * 2, x * 3
    hidden.retain_grad()
    fresh.retain_grad()
    hidden.sum().backward(retain_graph=True)
    wb.record((hidden + fresh).sum())
    assert (x.grad.unique().item(), hidden.grad.unique().item(), fresh.grad) == (2, 1, None)


def test_later_updates_do_not_reach_a_recording(x):
    run = wb.record(x.sin().sum())
    with torch.no_grad():
        x.zero_()
    assert np.asarray(named(run, "SinBackward0").saved["self"])[1, 2] == 10


def test_a_freed_graph_keeps_its_structure_and_says_why(network):
    model, batch = network
    loss = model(batch).sin().sum()
    whole = wb.record(loss)
    loss.backward()
    freed = wb.record(loss)
    assert [(n.name, n.shape, n.inputs) for n in freed.nodes] == [
        (n.name, n.shape, n.inputs) for n in whole.nodes
    ]
    assert "retain_graph=True" in " ".join(presenter_for(loss).scene["notes"])
    sine = named(freed, "SinBackward0")
    assert sine.saved["self"].released
    assert np.asarray(sine.grad).all()  # The sum's rule needs nothing that was saved.
    assert all(node.cut_off and node.grad is None for node in freed.nodes if node.is_leaf)


def test_a_saved_tensor_that_was_overwritten_is_named_as_such(x):
    y = x.exp()
    loss = y.sum()
    y.add_(1)
    assert "changed in place" in wb.record(loss).notes[0]


def test_a_checkpoint_saves_memory_and_runs_again_only_for_reading_and_backward(x):
    calls = []

    def block(x):
        calls.append(1)
        return x.sin().sin().sin()

    plain = wb.record(block(x).sum())
    run = wb.record(checkpoint(block, x, use_reentrant=False).sum())
    assert (plain.saved_bytes, run.saved_bytes) == (72, 0)
    assert len(calls) == 4
    np.testing.assert_array_equal(named(run, "x").grad, named(plain, "x").grad)


def test_a_reentrant_checkpoint_is_not_allowed_to_write_grads(x):
    run = wb.record(checkpoint(torch.sin, x, use_reentrant=True).sum())
    assert "use_reentrant=False" in run.notes[0]
    assert x.grad is None


def test_a_function_shows_its_rule_and_what_it_kept(x):
    class Scale(torch.autograd.Function):
        """∂L/∂x = g · k"""

        @staticmethod
        def forward(ctx, k, x):
            ctx.save_for_backward(x)
            ctx.k = k
            return x * k

        @staticmethod
        def backward(ctx, grad):
            return None, grad * ctx.k

    node = named(wb.record(Scale.apply(3, x)), "ScaleBackward")
    assert (node.formula, node.settings) == ("∂L/∂x = g · k", {"k": 3})
    assert "grad * ctx.k" in node.rule.text
    assert node.saved["saved[0]"].shape == (2, 3)
    assert np.asarray(node.sent[0]).tolist() == [[3] * 3] * 2


def test_several_outputs_and_their_upstreams(x):
    first, second = x.unbind()
    run = wb.record((first, second), upstream=(torch.tensor([1.0, 2, 3]), [4, 5, 6]))
    assert named(run, "UnbindBackward0").shape == ((3,), (3,))
    assert np.asarray(named(run, "x").grad).tolist() == [[1, 2, 3], [4, 5, 6]]


def test_a_nan_is_explained():
    rows = torch.tensor([[1.0, 2.0], [3.0, 3.0]])
    explanation = wb.record(lambda x: x.var(1).sqrt().sum(), rows).explain()
    assert (explanation.node, explanation.index) == ("SqrtBackward0", (1,))
    assert "Row 1 has variance 0" in explanation.message


@pytest.mark.parametrize(
    "f",
    [
        lambda a, b: torch.sub(a, b, alpha=0.5).log(),
        lambda a, b: torch.add(a, b, alpha=-2).neg().log(),
        lambda a, b: torch.div(a, b, rounding_mode="floor").neg().pow(0.5),
    ],
)
def test_no_nan_is_inferred_from_arithmetic_without_its_settings(f):
    y = f(*(torch.tensor([each], requires_grad=True) for each in (1.0, 1.5)))
    found = wb.record(y).explain()
    assert y.isfinite().all()
    assert found is None or found.phase == "backward"


def test_recording_keeps_none_of_the_callers_variables_alive(x):
    unrelated = torch.ones(3)
    reference = weakref.ref(unrelated)
    wb.record(x.sum())
    del unrelated
    assert reference() is None


def test_tensors_that_numpy_lacks(x):
    half = wb.record(lambda x: x.sin().sum(), x.bfloat16())
    saved = named(half, "SinBackward0").saved["self"]
    assert (saved.dtype, np.asarray(saved)[1, 2], half.saved_bytes) == ("bfloat16", 10, 12)

    table = nn.Embedding(3, 1, sparse=True)
    sparse = wb.record(table(torch.tensor([2, 2])).sum())
    assert np.asarray(named(sparse, "table.weight").grad).tolist() == [[0], [0], [2]]

    spectrum = wb.record(torch.fft.fft(x).abs().sum())
    assert "complex64" in spectrum.notes[0]
    assert named(spectrum, "x").grad.shape == (2, 3)
    assert presenter_for(spectrum).standalone_scene()["notes"] == list(spectrum.notes)


def test_mistakes_name_their_cure(x):
    with pytest.raises(RuntimeError, match="requires_grad=True"):
        wb.record(x.detach())
    with pytest.raises(ValueError, match=r"upstream has shape \(2,\)"):
        wb.record(x * 2, upstream=[1, 2])
    with pytest.raises(TypeError, match="got dict"):
        wb.record(lambda x: {"loss": x.sum().item()}, x)


def test_a_failing_function_leaves_no_hook_behind(x):
    with pytest.raises(RuntimeError, match="shapes cannot be multiplied"):
        wb.record(nn.Linear(5, 1), x)
    assert not torch.nn.modules.module._global_forward_hooks
    assert not torch.overrides.has_torch_function((x,))


def test_our_own_tensors_never_import_pytorch():
    code = """
import sys, workbench as wb
from workbench.views.variables import describe_variables
run = wb.record(lambda x: x.sum(), wb.ones(2))
describe_variables({"run": run, "n": 1})
assert "torch" not in sys.modules"""
    subprocess.run([sys.executable, "-c", code], check=True)

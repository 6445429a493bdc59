"""`record`, `compare` and `show` treat every library alike."""

import numpy as np
import pytest

import workbench as wb
from tests.checks.rules import normal
from tests.frameworks.dialects import residual_net
from workbench.views import export_html, model_presenter
from workbench.views.display import presenter_for
from workbench.views.variables import describe_variables


def shown(presenter, reference):
    spans = [[0, length, 1] for length in reference["shape"]]
    reply = presenter.answer("slice", {"tensor": reference["id"], "spans": spans})
    return np.frombuffer(reply.buffers[0], reply.data["dtype"]).tolist()


def test_a_function_is_recorded_with_names_saved_values_and_gradients(lib, tmp_path):
    def f(data, weights):
        wave = lib.ops.sin(data)
        return {"loss": (wave * weights["w"]).sum(), "wave": wave}

    run = wb.record(f, lib.array([1, 2]), {"w": lib.array([3, 4])})
    run.save(tmp_path / "run.wbrec")
    nodes = {node.label: node for node in wb.load_recording(tmp_path / "run.wbrec").nodes}
    assert nodes["wave"].source.text == "wave = lib.ops.sin(data)"
    assert "cos(x)" in nodes["wave"].formula
    assert len(nodes["wave"].saved) == 1
    np.testing.assert_allclose(nodes["data"].grad, np.cos([1, 2]) * [3, 4], rtol=1e-6)
    np.testing.assert_allclose(nodes["weights['w']"].grad, np.sin([1, 2]), rtol=1e-6)
    assert "wave" in export_html(run)


def test_a_nan_is_explained_with_its_line(lib):
    def f(x):
        length = lib.ops.sqrt(x * x)
        return length.sum()

    found = wb.record(f, lib.array([1, 0])).explain()
    assert (found.phase, found.index, "inside the sqrt" in found.message) == (
        "backward",
        (1,),
        True,
    )
    assert found.source.text == "length = lib.ops.sqrt(x * x)"


def test_compare_pairs_the_outputs_whatever_made_them(lib):
    x = lib.array(normal(4))
    plain = wb.record(lambda x: lib.ops.sin(x) * 2, x)

    def against(offset):
        fused = lib.rule(lambda x: 2 * lib.ops.sin(x) + offset, lambda x, g: 2 * g * lib.ops.cos(x))
        return wb.compare(plain, wb.record(fused, x)).first_divergence

    assert against(0) is None
    assert (against(100).phase, against(100).what) == ("forward", "output")


def test_compare_does_not_clear_an_output_of_another_shape(lib):
    runs = [wb.record(f, lib.array(normal(4))) for f in (lambda x: x * 2, lambda x: (x * 2)[:2])]
    assert "(4,) against (2,)" in str(wb.compare(*runs).first_divergence)


def test_compare_moves_a_function_to_two_dtypes(lib):
    x, dtypes = lib.array(np.arange(10) + 1e4), [lib.ops.float32, lib.ops.float64]
    both = wb.compare(lambda x: (x * x).mean() - x.mean() ** 2, x, dtypes=dtypes)
    assert both.first_divergence.node.lower().startswith("sub")
    assert float(both.first_divergence.values[1].numpy()) == pytest.approx(8.25)


def test_compare_pairs_parameters_by_name_and_not_by_order(eager):
    gate, up, x = eager.ops.nn.Linear(4, 4), eager.ops.nn.Linear(4, 4), eager.array(normal(2, 4))
    whole = wb.record((gate(x).tanh() * up(x)).sum())
    assert wb.compare(whole, wb.record((up(x) * gate(x).tanh()).sum())).first_divergence is None
    cut = wb.record((gate(x).tanh().detach() * up(x)).sum())
    for both in wb.compare(whole, cut), wb.compare(cut, whole):
        first = both.first_divergence
        assert (first.phase, first.node.partition(".")[0]) == ("backward", "gate")


def test_compare_says_when_it_lacks_forward_values(eager):
    x = eager.array(normal(3)).requires_grad_()

    def f(x, shift):
        return ((x + shift) + 1).sum()

    assert "may come earlier" in repr(wb.compare(wb.record(f(x, 0)), wb.record(f(x, 1))))
    watched = wb.compare(wb.record(f, x, 0), wb.record(f, x, 1))
    assert (watched.first_divergence.position, "earlier" in repr(watched)) == (1, False)


@pytest.mark.parametrize("most_copied", [2**20, 0])
def test_a_model_shows_each_parameter_by_module(eager, most_copied, monkeypatch):
    monkeypatch.setattr(model_presenter, "MOST_ELEMENTS_COPIED", most_copied)
    model = residual_net(eager.ops.nn, 1)
    model.blocks[0][2].weight.requires_grad_(False)
    model(eager.array(normal(3, 6)))["loss"].backward()
    presenter, bias = presenter_for(model), model.blocks[0][0].bias
    linear, norm = presenter.scene["modules"]
    assert (presenter.scene["title"], linear["name"], linear["kind"]) == (
        "model",
        "blocks.0.0",
        "Linear",
    )
    row = linear["parameters"][1]
    assert shown(presenter, row["value"]["tensor"]) == bias.tolist()
    assert shown(presenter, row["grad"]["tensor"]) == bias.grad.tolist()
    assert row["grad"]["rms"] == pytest.approx(np.sqrt(np.mean(np.square(bias.grad.tolist()))))
    assert (norm["parameters"][0]["is_frozen"], norm["parameters"][0]["grad"]) == (True, None)
    assert "frozen" in presenter.picture()


def test_a_parameter_and_its_gradient_show_their_own_values(eager):
    layer = eager.ops.nn.Linear(2, 1)
    with pytest.raises(TypeError, match="None until backward"):
        presenter_for(layer.weight.grad)
    layer(eager.array([5, 7])).sum().backward()
    of_weight, of_grad = presenter_for(layer.weight), presenter_for(layer.weight.grad)
    found = {each["name"]: shown(of_weight, each["tensor"]) for each in of_weight.scene["tensors"]}
    assert found == {"layer.weight": layer.weight.tolist()[0], "layer.weight.grad": [5, 7]}
    (only,) = of_grad.scene["tensors"]
    assert (only["name"], shown(of_grad, only["tensor"])) == ("layer.weight.grad", [5, 7])


def test_a_tree_of_jax_weights_is_shown_as_a_model(jax):
    presenter = presenter_for({"dense": {"kernel": jax.numpy.full((2, 2), 3.0)}})
    assert presenter.text().splitlines()[-1].split() == ["dense.kernel", "(2,", "2)", "3"]


def test_a_stale_view_and_a_lazy_parameter_do_no_harm(torch):
    layer, lazy = torch.nn.Linear(3, 2), torch.nn.LazyLinear(2)
    row, weight = layer.weight.unbind()[0], lazy.weight
    with torch.no_grad():
        layer.weight += 1
    assert "layer.bias" in [node.label for node in wb.record(layer(torch.ones(3)).sum()).nodes]
    assert wb.record(layer, torch.ones(3)).explain() is None
    listed = describe_variables({"row": row, "weight": weight, "lazy": lazy})
    assert [each["detail"].partition(" · ")[0] for each in listed] == [
        "(3,)",
        "no fixed shape",
        "LazyLinear",
    ]
    view = presenter_for(row)
    assert shown(view, view.scene["tensors"][0]["tensor"]) == layer.weight[0].tolist()
    assert "lazy" in presenter_for(lazy).text().splitlines()[2]


def test_a_lazy_model_gets_its_values_in_a_recording(torch):
    run = wb.record(torch.nn.LazyLinear(3), torch.ones(2, 4))
    assert sorted(node.shape for node in run.nodes if node.is_parameter) == [(3,), (3, 4)]


def test_a_filled_mask_is_not_blamed_for_a_later_nan(eager):
    def f(x):
        weights = x.masked_fill(eager.ops.eye(2) > 0, -np.inf).softmax(-1)
        return (weights - 0.5).log().sum()

    assert wb.record(f, eager.array(normal(2, 2))).explain().node.startswith("LogBackward")


def test_compare_finds_no_difference_in_the_order_of_branches_or_of_keys(lib):
    def one(x):
        double, triple = x * 2, x * 3
        return {"a": lib.ops.sin(double) + lib.ops.cos(triple), "b": lib.ops.exp(x)}

    def other(x):
        triple, double = x * 3, x * 2
        return {"b": lib.ops.exp(x), "a": lib.ops.cos(triple) + lib.ops.sin(double)}

    x = lib.array(normal(4))
    assert wb.compare(wb.record(one, x), wb.record(other, x)).first_divergence is None
    wrong = wb.compare(wb.record(lambda x: x * 2 + 1, x), wb.record(lambda x: x * 3 + 1, x))
    assert wrong.first_divergence.node.lower().startswith("mul")


def test_compare_leaves_out_a_gradient_that_is_only_rounding(eager):
    def attention(x, bias):
        return (x @ (x + bias).T).softmax(-1)[:, 0].sum()

    inputs = eager.array(normal(5, 3)), eager.array(normal(3))
    both = wb.compare(attention, *inputs, dtypes=["float32", "float64"])
    assert both.first_divergence is None
    assert any("told from rounding" in note for note in both.notes)

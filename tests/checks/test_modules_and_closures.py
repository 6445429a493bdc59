"""`gradcheck` on modules, on nested inputs, and on functions that close over tensors."""

import functools

import numpy as np
import pytest

import workbench as wb
from tests.checks.rules import data, normal, verdicts, with_backward
from workbench import nn
from workbench.utils.checkpoint import checkpoint

WEIGHTS = wb.tensor(normal(3, 2), dtype=wb.float32)
square_off_by_a_ten_thousandth = with_backward(lambda x: x * x, lambda x, g: 2.0002 * g * x)


@pytest.fixture
def model():
    wb.manual_seed(0)
    return nn.Sequential(nn.Linear(3, 2), nn.Tanh(), nn.BatchNorm1d(2))


class Gate(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale, self.shift = nn.Parameter(data(3) + 2), nn.Parameter(data(3))

    def forward(self, x):
        return (x * self.scale + self.shift.detach()).tanh()


def test_a_modules_parameters_are_checked_by_name(model):
    report = wb.gradcheck(model, data(5, 3))
    assert report.rows[0].function == "Sequential"
    names = ["input", "0.weight", "0.bias", "2.weight", "2.bias"]
    assert verdicts(report) == dict.fromkeys(names, "pass")


def test_the_parameter_with_the_wrong_gradient_is_named_unless_it_is_frozen():
    gate = Gate()
    assert verdicts(wb.gradcheck(gate, data(3))) == {"x": "pass", "scale": "pass", "shift": "fail"}
    gate.shift.requires_grad_(False)
    assert verdicts(wb.gradcheck(gate, data(3))) == {"x": "pass", "scale": "pass"}


def test_a_module_needs_no_float_input():
    assert verdicts(wb.gradcheck(nn.Embedding(3, 2), wb.tensor([2, 0, 2]))) == {"weight": "pass"}


def test_a_module_given_as_an_input_has_its_parameters_checked():
    found = verdicts(wb.gradcheck(lambda net, x: net(x).sum(), Gate(), data(3)))
    assert found == {"x": "pass", "net.scale": "pass", "net.shift": "fail"}


def test_a_parameter_given_as_an_input_is_the_one_that_the_module_uses():
    gate, x = Gate(), data(3)
    assert wb.gradcheck(lambda _: gate(x), gate.scale).verdict == "pass"
    assert wb.gradcheck(lambda _: gate(x), gate.shift).verdict == "fail"


def test_tied_weights_are_checked_once():
    layer = nn.Linear(2, 2, bias=False)
    report = wb.gradcheck(nn.Sequential(layer, nn.Tanh(), layer), data(1, 2))
    assert verdicts(report) == {"input": "pass", "0.weight": "pass"}


def test_a_checkpoint_recomputes_with_the_probed_parameters():
    class Checkpointed(nn.Linear):
        def forward(self, x):
            return checkpoint(lambda x: nn.Linear.forward(self, x).tanh(), x)

    assert wb.gradcheck(Checkpointed(3, 2), data(2, 3))


def test_order_two_and_forward_mode_cover_parameters():
    report = wb.gradcheck(
        nn.Sequential(nn.Linear(2, 2), nn.Tanh()), data(1, 2), order=2, mode="both"
    )
    assert [row.verdict for row in report.rows] == ["pass"] * 3
    assert all("0.weight" in [each.name for each in row.comparisons] for row in report.rows)


class Holder:
    def __init__(self):
        self.layers = {"first": [(WEIGHTS, None)]}

    def apply(self, x):
        return x @ self.layers["first"][0][0]


def through_a_global(x):
    return x @ WEIGHTS


def through_a_cell():
    weights = WEIGHTS.clone().requires_grad_() * 2
    return lambda x: x @ weights


def through_a_module():
    layer = nn.Linear(3, 2)
    return lambda x: layer(x)


@pytest.mark.parametrize(
    "f",
    [
        through_a_global,
        through_a_cell(),
        through_a_module(),
        Holder().apply,
        functools.partial(wb.matmul, other=WEIGHTS),
        lambda x, weights=WEIGHTS: x @ weights,
    ],
)
def test_what_is_closed_over_is_widened_so_that_float64_decides(f):
    report = wb.gradcheck(lambda x: f(x).tanh(), data(2, 3))
    assert verdicts(report) == {"x": "pass"}
    assert report.rows[0].decided_by.dtype == "float64"
    assert (
        wb.gradcheck(lambda x: f(square_off_by_a_ten_thousandth(x)), data(2, 3)).verdict == "fail"
    )
    assert WEIGHTS.dtype == wb.float32


def test_what_is_closed_over_moves_to_each_device_and_dtype(device, dtype):
    layer = nn.Linear(3, 2)
    (row,) = wb.gradcheck(lambda x: layer(x), data(1, 3), devices=device, dtypes=dtype).rows
    assert (row.device, row.dtype, row.verdict) == (device, dtype, "pass")
    assert (layer.weight.device, layer.weight.dtype) == ("cpu", wb.float32)


def test_a_tensor_that_cannot_be_converted_gives_an_honest_row():
    report = wb.gradcheck(lambda x: x @ wb.ones(3, 2), data(2, 3), dtypes=["float32", "float64"])
    assert [row.verdict for row in report.rows] == ["pass", "inconclusive"]
    assert "raised" in report.rows[1].reason


def test_nested_inputs_are_named_by_their_path_and_outputs_may_nest():
    def f(params, x):
        return {"y": [x @ params["w"][0] + params["b"].detach()], "name": "layer"}

    report = wb.gradcheck(f, {"w": [data(3, 2)], "b": data(2), "dims": (0, 1)}, data(2, 3))
    assert verdicts(report) == {"params['w'][0]": "pass", "params['b']": "fail", "x": "pass"}


def test_a_list_stays_one_input_for_a_function_that_takes_only_one():
    assert len(verdicts(wb.gradcheck(lambda parts: wb.cat(parts), [data(2), data(3)]))) == 2


@pytest.mark.parametrize("calls_until_interrupt", [0, 1, 30, 200, None])
def test_a_module_is_left_as_it_was(model, calls_until_interrupt):
    calls, x = [], data(5, 3, requires_grad=True)

    def meddle(module, args, output):
        module.last_output = output
        module.history.append(output)
        module[2].eval()
        wb.rand(1)
        calls.append(None)
        if len(calls) - 1 == calls_until_interrupt:
            raise KeyboardInterrupt

    model(x).square().sum().backward()
    model.register_forward_hook(meddle)
    model.history = [1]
    members = [x, *model.parameters(), *model.buffers()]
    before = [each.numpy().copy() for each in members]
    gradients, state = [each.grad for each in members], wb.default_generator.get_state()
    if calls_until_interrupt is None:
        wb.gradcheck(model, x)
    else:
        with pytest.raises(KeyboardInterrupt):
            wb.gradcheck(model, x)

    now = [x, *model.parameters(), *model.buffers()]
    for was, tensor, values, gradient in zip(members, now, before, gradients, strict=True):
        assert tensor is was
        assert tensor.grad is gradient
        np.testing.assert_array_equal(tensor.numpy(), values)
    assert all(module.training for module in model.modules())
    assert not hasattr(model, "last_output")
    assert model.history == [1]
    assert wb.default_generator.get_state() == state
    assert wb.is_grad_enabled()


def test_running_statistics_that_are_closed_over_do_not_move():
    mean, variance = wb.zeros(2), wb.ones(2)
    assert wb.gradcheck(
        lambda x: nn.functional.batch_norm(x, mean, variance, training=True), data(4, 2)
    )
    assert (mean.tolist(), variance.tolist()) == ([0, 0], [1, 1])


def test_a_row_says_when_a_node_ran_on_the_host(backend):
    x = data(2, 2, device=backend.name) + 3 * wb.eye(2, device=backend.name)
    report = wb.gradcheck(wb.linalg.inv, x)
    assert report
    assert ("ran on the host" in " ".join(str(report).split())) == backend.decomposes_on_host
    assert "ran on the host" not in str(wb.gradcheck(wb.exp, x))


def test_a_bias_that_batch_norm_cancels_is_not_taken_for_a_kink():
    wb.manual_seed(0)
    model = wb.nn.Sequential(wb.nn.Linear(4, 6), wb.nn.BatchNorm1d(6), wb.nn.Tanh())
    assert wb.gradcheck(model, wb.randn(8, 4)).verdict == "pass"

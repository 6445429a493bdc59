"""The user's words, found without being given."""

import numpy as np

import workbench as wb
from workbench import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(2, 3), nn.Tanh())
        self.head = nn.Linear(3, 1, bias=False)

    def forward(self, batch):
        hidden = self.body(batch)
        return self.head(hidden)


def labels(run):
    return [node.label for node in run.nodes]


def test_variables_name_their_nodes_and_a_given_name_wins():
    data = wb.ones(2, requires_grad=True)
    layers = {"scale": wb.ones(2, requires_grad=True)}
    shift = wb.ones(2, requires_grad=True, name="b")
    scaled = data * layers["scale"]
    loss = (scaled + shift).sum()
    assert labels(wb.record(loss)) == ["data", "layers['scale']", "scaled", "b", "", "loss"]


def test_assignments_name_nodes_after_their_function_has_returned():
    def f(x):
        variance, mean = wb.var_mean(x)
        z = (x - mean) / variance
        z += 1
        return z.sum()

    assert labels(wb.record(f, np.arange(3.0))) == ["x", "variance, mean", "", "z", "z", ""]


def test_parameters_and_modules_have_the_names_of_the_state_dict():
    model = Net()
    run = wb.record(model, np.ones((4, 2), np.float32))
    assert {*labels(run)} >= {"batch", "hidden", *model.state_dict()}
    tanh = next(node for node in run.nodes if node.name == "TanhBackward")
    assert [call[:2] for call in tanh.modules] == [
        ("model", "Net"),
        ("body", "Sequential"),
        ("body.1", "Tanh"),
    ]


def test_two_models_are_told_apart():
    actor, critic = Net(), Net()
    run = wb.record(actor(wb.ones(2)) + critic(wb.ones(2)))
    assert {"actor.head.weight", "critic.head.weight"} <= {*labels(run)}


def test_a_parameter_stays_with_its_layer_while_an_earlier_graph_lives():
    model = Net()
    earlier = model(wb.ones(2))
    first, second = wb.record(earlier), wb.record(model(wb.ones(2)))
    assert labels(first)[:-1] == labels(second)[:-1]
    weight = next(node for node in second.nodes if node.label == "head.weight")
    assert (weight.modules[-1].name, weight.source.text) == ("head", "return self.head(hidden)")


def test_a_node_holds_the_code_of_its_rule():
    class Double(wb.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return 2 * x

        @staticmethod
        def backward(ctx, grad):
            return grad + grad

    _, exp, double = wb.record(lambda x: Double.apply(x.exp()), np.ones(1)).nodes
    assert "return upstream * output" in exp.rule.text
    assert (double.rule.file, double.rule.text.splitlines()[-1]) == (
        __file__,
        "    return grad + grad",
    )

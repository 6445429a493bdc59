"""Containers behave as PyTorch's: each scenario runs in both libraries."""

from collections import OrderedDict

import pytest

import workbench as wb


def edited(container, nn):
    container.append(nn.Linear(1, 2)).extend([nn.ReLU(), nn.ReLU(), nn.Tanh()])
    container.insert(1, nn.Linear(2, 3))
    container[-1] = nn.Linear(3, 4)
    container += type(container)().append(nn.Sigmoid())
    del container[0]
    return [container, container[1:3], container.pop(-1), container + container[:1], len(container)]


def sequential(library, nn):
    named = nn.Sequential(OrderedDict(first=nn.Linear(1, 1), second=nn.ReLU()))
    return [*edited(nn.Sequential(), nn), named, named[1:], named.first, list(named)]


def module_list(library, nn):
    return [*edited(nn.ModuleList(), nn), nn.ModuleList(nn.Linear(1, 1) for _ in range(3))]


def module_dict(library, nn):
    layers = nn.ModuleDict({"b": nn.Linear(1, 1), "a": nn.ReLU(), "gone": nn.Tanh()})
    layers.update([("c", nn.Linear(1, 2))])
    layers["d"] = layers.pop("a")
    del layers["gone"]
    return [layers, layers.b, list(layers), list(layers.items()), "c" in layers, "a" in layers]


def parameter_list(library, nn):
    values = nn.ParameterList([nn.Parameter(library.ones(2, 3)), library.ones(1)])
    values.append(library.zeros(4))
    return [values, values[1:], [type(p).__name__ for p in values], values[-1].tolist()]


@pytest.mark.parametrize("scenario", [sequential, module_list, module_dict, parameter_list])
def test_as_in_pytorch(scenario, torch):
    def described(library):
        return [
            (repr(x).replace("workbench.", "torch."), list(getattr(x, "state_dict", dict)()))
            for x in scenario(library, library.nn)
        ]

    assert described(wb) == described(torch)


def test_sequential_calls_its_modules_in_order():
    model = wb.nn.Sequential(wb.nn.ReLU(), wb.nn.Sigmoid())
    assert model(wb.tensor([-3.0])).tolist() == [0.5]


def test_mistakes_are_named():
    with pytest.raises(TypeError, match=r"nn.Sequential\(\*layers\)"):
        wb.nn.Sequential([wb.nn.ReLU()])
    with pytest.raises(TypeError, match=r"nn.ReLU\(\)"):
        wb.nn.ModuleList([wb.nn.ReLU])
    with pytest.raises(IndexError, match="index 1 is out of range for 1 items"):
        wb.nn.Sequential(wb.nn.ReLU())[1]

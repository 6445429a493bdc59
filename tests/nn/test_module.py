"""The tree of parameters, buffers and modules."""

import copy
import pickle

import numpy as np
import pytest

import workbench as wb
from workbench import nn


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(3, 2)
        self.norm = nn.BatchNorm1d(2)
        self.head = nn.Linear(2, 3)
        self.head.weight = self.embed.weight
        self.register_buffer("scale", wb.tensor(2.0), persistent=False)

    def forward(self, tokens):
        return self.head(self.norm(self.embed(tokens))) * self.scale


def tokens(device="cpu"):
    return wb.tensor([0, 2, 1], device=device)


def values_of(model):
    return {name: value.tolist() for name, value in model.state_dict().items()}


def tangled(library):
    """Shared modules and parameters, gaps, and attributes that change their kind."""
    nn = library.nn
    root, shared = nn.Module(), nn.Linear(1, 1)
    root.late = None
    root.block = nn.Sequential(shared, nn.BatchNorm1d(1), shared)
    root.again = shared
    root.own = nn.Parameter(library.ones(1))
    root.alias = shared.weight
    root.late = nn.Linear(1, 1, bias=False)
    root.plain = library.ones(1)
    root.register_buffer("kept", library.ones(1))
    root.register_buffer("unsaved", library.ones(1), persistent=False)
    root.register_buffer("promoted", library.ones(1))
    root.promoted = nn.Parameter(library.ones(1))
    root.gone = nn.Linear(1, 1)
    del root.gone
    root.emptied = nn.Linear(1, 1)
    root.emptied = None
    return root


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("named_parameters", {}),
        ("named_parameters", {"prefix": "net", "remove_duplicate": False}),
        ("named_parameters", {"recurse": False}),
        ("named_buffers", {}),
        ("named_children", {}),
        ("named_modules", {}),
        ("named_modules", {"prefix": "net", "remove_duplicate": False}),
        ("state_dict", {"prefix": "net."}),
    ],
)
def test_members_are_listed_as_in_pytorch(method, options):
    torch = pytest.importorskip("torch")
    ours, theirs = (getattr(tangled(library), method)(**options) for library in (wb, torch))
    assert list(dict(ours)) == list(dict(theirs))


def test_the_repr_nests_as_in_pytorch():
    assert repr(tangled(wb)) == repr(tangled(pytest.importorskip("torch")))


def test_the_unnamed_forms_list_the_same_members():
    model = tangled(wb)
    for kind in ("parameters", "buffers", "children", "modules"):
        named = [id(member) for _, member in getattr(model, f"named_{kind}")()]
        assert list(map(id, getattr(model, kind)())) == named
    assert model.get_submodule("block.2") is model.again
    assert {"own", "kept", "block", "train"} <= set(dir(model))


def test_a_parameter_is_a_leaf_that_shares_its_values():
    source = wb.ones(2, requires_grad=True) * 2
    parameter = nn.Parameter(source)
    source.data[0] = 5
    assert (parameter.is_leaf, parameter.requires_grad, parameter.tolist()) == (True, True, [5, 2])
    assert type(parameter * 2) is wb.Tensor
    assert repr(parameter).startswith("Parameter containing:\ntensor([5., 2.]")
    assert not nn.Parameter(wb.arange(2), requires_grad=False).requires_grad


class Forgetful(nn.Module):
    def __init__(self):
        self.layer = nn.Linear(1, 1)


@pytest.mark.parametrize(
    ("attempt", "error", "message"),
    [
        (Forgetful, AttributeError, r"super\(\).__init__\(\) before assigning 'layer'"),
        (lambda: nn.Module()(1), NotImplementedError, "no forward"),
        (lambda: Tied().missing, AttributeError, "'Tied' object has no attribute 'missing'"),
        (lambda: setattr(Tied().head, "weight", wb.ones(3, 2)), TypeError, "nn.Parameter"),
        (lambda: setattr(Tied(), "scale", 3.0), TypeError, "'scale' must be a Tensor"),
        (lambda: Tied().register_buffer("head", wb.ones(1)), KeyError, "already"),
        (lambda: Tied().add_module("a.b", nn.ReLU()), KeyError, "'a.b'"),
        (lambda: Tied().train(tokens()), ValueError, "True or False"),
        (lambda: Tied().to(wb.int64), TypeError, "int64"),
        (lambda: nn.ReLU().to("tpu"), ValueError, "tpu"),
        (lambda: Tied().get_submodule("norm.x"), AttributeError, "BatchNorm1d has no module 'x'"),
        (lambda: Tied().load_state_dict("model.pt"), TypeError, r"wb.load\(path\)"),
        (lambda: nn.Parameter([1.0]), TypeError, "wb.tensor"),
    ],
)
def test_mistakes_are_named(attempt, error, message):
    with pytest.raises(error, match=message):
        attempt()


def test_a_state_dict_follows_training_and_a_deep_copy_of_it_does_not():
    model = nn.Linear(1, 1)
    live, start = model.state_dict(), model.bias.item()
    snapshot = copy.deepcopy(live)
    with wb.no_grad():
        model.bias += 1
    assert (live["bias"].item(), snapshot["bias"].item()) == (model.bias.item(), start)
    assert not live["bias"].requires_grad


def test_loading_converts_and_keeps_the_parameters_themselves(device):
    source, model = Tied().double(), Tied().to(device)
    source(tokens())
    weight = model.embed.weight
    assert repr(model.load_state_dict(source.state_dict())) == "<All keys matched successfully>"
    assert values_of(model) == values_of(source.float())
    assert model.head.weight is weight
    assert (weight.device, weight.dtype, weight.is_leaf) == (device, wb.float32, True)


def test_loading_may_swap_a_models_own_tensors():
    model = nn.LayerNorm(1)
    state = model.state_dict()
    model.load_state_dict({"weight": state["bias"], "bias": state["weight"]})
    assert values_of(model) == {"weight": [0], "bias": [1]}


def test_a_state_dict_that_does_not_fit_loads_nothing_and_lists_every_fault():
    model, state = Tied(), Tied().state_dict()
    before = values_of(model)
    state |= {"head.bias": wb.ones(4), "extra": wb.ones(1), "norm.bias": 0.5}
    del state["norm.weight"]
    with pytest.raises(RuntimeError) as caught:
        model.load_state_dict(state)
    for fault in ("['norm.weight']", "['extra']", "head.bias: it has shape (4,)", "is a float"):
        assert fault in str(caught.value)
    assert values_of(model) == before


def test_loading_loosely_reports_the_keys_left_over():
    model = nn.Linear(1, 1)
    missing, unexpected = model.load_state_dict({"bias": np.array([3.0]), "x": 1}, strict=False)
    assert (missing, unexpected, model.bias.item()) == (["weight"], ["x"], 3)


def test_assign_takes_the_dtype_too():
    model = nn.Linear(1, 1)
    model.load_state_dict(nn.Linear(1, 1).double().state_dict(), assign=True)
    assert (model.weight.dtype, model.weight.requires_grad) == (wb.float64, True)


def test_to_moves_parameters_gradients_and_buffers_in_place(device, dtype):
    model = Tied()
    model(tokens()).sum().backward()
    weight, expected = model.embed.weight, model.eval()(tokens()).numpy()
    assert model.to(device, getattr(wb, dtype)) is model
    assert model.head.weight is weight
    for x in (weight, weight.grad, model.scale, model.norm.running_var):
        assert (x.device, x.dtype) == (device, dtype)
    count = model.norm.num_batches_tracked
    assert (count.device, count.dtype) == (device, wb.int64)
    np.testing.assert_allclose(model(tokens(device)).numpy(), expected, rtol=0.02, atol=0.02)


def test_modes_freezing_and_apply_reach_every_module():
    model, visited = nn.Sequential(Tied()), []
    assert not any(module.training for module in model.eval().modules())
    assert all(module.training for module in model.train().modules())
    assert not any(p.requires_grad for p in model.requires_grad_(False).parameters())
    model.apply(lambda module: visited.append(type(module).__name__))
    assert visited == ["Embedding", "BatchNorm1d", "Linear", "Tied", "Sequential"]


def test_zero_grad_forgets_or_zeroes():
    model = nn.Linear(1, 1)
    model(wb.ones(1)).backward()
    model.zero_grad(set_to_none=False)
    assert model.bias.grad.tolist() == [0]
    model.zero_grad()
    assert model.bias.grad is None


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_keeps_its_ties_and_shares_nothing(duplicate, device):
    model = Tied().to(device)
    twin, before = duplicate(model), values_of(model)
    assert values_of(twin) == before
    assert twin.head.weight is twin.embed.weight
    assert type(twin.head.weight) is nn.Parameter
    twin(tokens(device)).square().sum().backward()
    wb.optim.SGD(twin.parameters(), 0.1).step()
    assert values_of(twin) != before
    assert (values_of(model), model.head.weight.grad) == (before, None)


def test_hooks_see_and_replace_inputs_and_outputs_in_order():
    layer, seen = nn.Identity(), []
    layer.register_forward_pre_hook(lambda module, args: args[0] + "a")
    layer.register_forward_pre_hook(lambda module, args: (args[0] + "b",), prepend=True)
    layer.register_forward_hook(lambda module, args, output: seen.append((module, args, output)))
    with layer.register_forward_hook(lambda module, args, output: output + "c"):
        assert layer("") == "bac"
    assert layer("") == "ba"
    assert seen == [(layer, ("ba",), "ba")] * 2


def test_hooks_may_ask_for_keywords_and_remove_themselves():
    layer = nn.Identity()
    layer.register_forward_pre_hook(lambda m, args, kw: ((), {"input": args[0]}), with_kwargs=True)
    once = layer.register_forward_hook(lambda m, a, kw, y: once.remove() or kw, with_kwargs=True)
    assert [layer(1), layer(2)] == [{"input": 1}, 2]

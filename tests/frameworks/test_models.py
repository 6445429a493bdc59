"""A model is checked whole, as its users call it, in a number of calls that does not grow."""

import dataclasses
import json
import threading
import types

import numpy as np
import pytest

import workbench as wb
from tests.checks.rules import normal, verdicts
from tests.frameworks.dialects import counted, dialect, residual_net
from workbench.checks.subjects import meter

TABLE = None  # A global that a function under test reads.


def off_by(lib, factor):
    return lib.rule(lambda x: x * 1, lambda x, g: factor * g)


@pytest.fixture
def x(eager):
    return eager.array(normal(3, 6))


@pytest.mark.parametrize("depth", [1, 40])
def test_a_healthy_model_passes_whole_in_few_calls(eager, x, depth):
    model = residual_net(eager.ops.nn, depth)
    calls, report = counted(model), wb.gradcheck(model, x)
    assert verdicts(report) == dict.fromkeys(["x", *dict(model.named_parameters())], "pass")
    assert len(calls) <= 1000
    assert report.rows[0].resolution < 0.01


def test_a_small_models_elements_are_all_measured(eager):
    layer, x = eager.ops.nn.Linear(3, 2), normal(4, 3).astype("float32")
    (row,) = wb.gradcheck(layer, eager.array(x)).rows
    np.testing.assert_allclose(row.numeric[1], row.upstream[0].T @ x, rtol=1e-6)


@pytest.mark.parametrize("scale", [1e-4, 1.0, 1e4])
def test_a_small_error_is_not_drowned_by_the_other_gradients(eager, x, scale):
    model, slip = residual_net(eager.ops.nn, 6), off_by(eager, 1.01)

    def f(model, x, gain):
        return model(x)["hidden"] + scale * slip(gain)

    found = verdicts(wb.gradcheck(f, model, x, eager.array(normal(6))))
    assert {name for name, verdict in found.items() if verdict != "pass"} == {"gain"}
    assert found["gain"] == "fail"


def test_an_error_in_one_element_of_a_large_parameter(eager):
    mask = np.ones((40, 40))
    mask[17, 23] = -1
    slip = eager.rule(lambda w: w * 1, lambda w, g: g * eager.array(mask).to(g.dtype))
    layer = eager.ops.nn.Linear(40, 40)
    report = wb.gradcheck(
        lambda m, x: (x @ slip(m.weight)).tanh() + m.bias, layer, eager.array(normal(2, 40))
    )
    assert verdicts(report) == {"x": "pass", "m.weight": "fail", "m.bias": "pass"}


def test_a_rule_that_is_wrong_in_float32_only(eager, x):
    slip = eager.rule(lambda x: x * 1, lambda x, g: g if g.dtype == eager.ops.float64 else 2 * g)
    report = wb.gradcheck(residual_net(eager.ops.nn, 1, {0: slip}), x)
    assert (report.verdict, report.diagnosis.module) == ("fail", "blocks.0.1")
    assert "right in float64" in report.rows[0].advice


@pytest.mark.parametrize(("factor", "verdict"), [(1, "pass"), (1.5, "fail")])
def test_a_model_that_runs_in_float32_only(eager, x, factor, verdict):
    def activation(x):
        assert x.dtype == eager.ops.float32
        return off_by(eager, factor)(x.tanh())

    assert wb.gradcheck(residual_net(eager.ops.nn, 2, {1: activation}), x).verdict == verdict


def test_a_model_on_a_kink_is_checked_beside_it(eager):
    nn = eager.ops.nn
    model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2))
    nn.init.zeros_(model[0].bias)
    report = wb.gradcheck(model, eager.array([[0, 0, 0, 0], [1, 2, -1, 0.5]]))
    assert (report.verdict, "nearby" in report.rows[0].notes[0]) == ("pass", True)


def test_casts_to_float32_do_not_blunt_the_check(torch):
    def net(factor):
        slip = {
            1: lambda x: (factor * x - (factor - 1) * x.detach()).float().softmax(1).to(x.dtype)
        }
        return residual_net(torch.nn, 2, slip)

    x = torch.tensor(normal(3, 6)).float()
    assert [wb.gradcheck(net(k), x).verdict for k in (1, 1.001)] == ["pass", "fail"]


def test_keywords_integers_and_an_output_object(lib):
    @dataclasses.dataclass
    class Result:
        loss: object
        picked: object
        name: str = "result"

    def f(*, table, ids, bias, power):
        picked = table[ids] + lib.stop(bias)
        return Result((picked**power).sum(), picked)

    ids = lib.ops.asarray([1, 1, 0]) if lib.key == "jax" else lib.ops.tensor([1, 1, 0])
    given = {"table": lib.array([1, 2]), "ids": ids, "bias": lib.array([0.5]), "power": 2}
    assert verdicts(wb.gradcheck(f, kwargs=given)) == {"table": "pass", "bias": "fail"}
    (table,) = [node for node in wb.record(f, kwargs=given).nodes if node.label == "table"]
    assert np.asarray(table.grad).tolist() == [3, 10]


def test_keywords_are_settings_of_a_numpy_pair():
    def check(factor):
        return wb.gradcheck(
            lambda x, k: k * x, normal(3), backward=lambda x, g, k: factor * k * g, kwargs={"k": 3}
        )

    assert (check(1).verdict, check(2).verdict) == ("pass", "fail")


@pytest.mark.parametrize(
    ("wrt", "names"),
    [
        ("blocks.1.0.*", {"blocks.1.0.weight", "blocks.1.0.bias"}),
        ("blocks.1.0", {"blocks.1.0.weight", "blocks.1.0.bias"}),
        (["x", "*.2.bias"], {"x", "blocks.0.2.bias", "blocks.1.2.bias"}),
    ],
)
def test_wrt_chooses_what_is_checked(eager, x, wrt, names):
    report = wb.gradcheck(residual_net(eager.ops.nn, 2), x, wrt=wrt)
    assert verdicts(report) == dict.fromkeys(names, "pass")
    assert report.rows[0].notes == ()


def test_a_model_that_is_only_closed_over_is_checked_if_nothing_else_could_be(eager, x):
    layer = eager.ops.nn.Linear(6, 2)
    assert verdicts(wb.gradcheck(lambda: layer(x).sum())) == {"weight": "pass", "bias": "pass"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"wrt": "wieght"}, "names no float input.*such as weight"),
        ({"wrt": 0}, "a name or a list"),
        ({"max_calls": 0}, "at least 1"),
        ({"kwargs": [1]}, "must be a dict"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        wb.gradcheck(wb.nn.Linear(2, 2), wb.ones(2), **options)


@pytest.mark.parametrize("limit", [1, 20, 50, 150])
@pytest.mark.parametrize("factor", [1, 2])
def test_max_calls_is_kept_and_buys_a_verdict_from_fifty(eager, x, limit, factor):
    model = residual_net(eager.ops.nn, 4, {2: off_by(eager, factor)})
    calls, report = counted(model), wb.gradcheck(model, x, max_calls=limit)
    assert len(calls) <= limit
    if limit < 50:
        assert (report.verdict, "calls" in repr(report)) == ("inconclusive", True)
    elif factor == 1:
        assert report.verdict == "pass"
    else:
        assert json.loads(report.to_json())["diagnosis"]["module"] == "blocks.2.1"


def test_more_calls_buy_a_finer_resolution():
    checks = [wb.gradcheck(wb.sin, normal(500), max_calls=limit) for limit in (40, 100)]
    assert all(checks)
    assert checks[0].rows[0].resolution > 3 * checks[1].rows[0].resolution


def test_only_a_slow_check_shows_progress(monkeypatch, capsys):
    monkeypatch.setattr(meter, "PATIENCE", 1e9)
    wb.gradcheck(wb.sin, normal(2))
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(meter, "PATIENCE", 0)
    wb.gradcheck(wb.sin, normal(2))
    assert " calls" in capsys.readouterr().err


def test_a_global_is_widened_for_the_check_and_stays_itself_for_everyone_else(eager, monkeypatch):
    table, seen = eager.array(normal(3, 2)), set()
    monkeypatch.setitem(globals(), "TABLE", table)
    before, identity = table.tolist(), id(table)

    def look():
        seen.add((id(globals()["TABLE"]) == identity, TABLE.dtype, TABLE.tolist() == before))

    def f(x):
        TABLE.mul_(2)
        (thread := threading.Thread(target=look)).start()
        thread.join()
        return x @ TABLE

    (row,) = wb.gradcheck(f, eager.array(normal(3))).rows
    assert (row.verdict, row.decided_by.dtype) == ("pass", "float64")
    look()
    assert seen == {(True, eager.ops.float32, True)}
    assert type(table) is eager.ops.Tensor


def test_a_parameter_that_is_read_through_a_variable_is_still_the_one_checked(eager):
    class Tied(eager.ops.nn.Linear):
        def forward(self, x):
            return x @ off_by(eager, 1)(alias).T

    layer = Tied(3, 2, bias=False)
    alias = layer.weight
    assert verdicts(wb.gradcheck(layer, eager.array(normal(3)))) == {"x": "pass", "weight": "pass"}


def test_a_pass_says_which_parameters_and_hooks_it_does_not_vouch_for(eager, x):
    model = residual_net(eager.ops.nn, 1)
    (row,) = wb.gradcheck(lambda x: model(x)["loss"], x).rows
    assert row.notes[0].startswith("model.blocks.0.0.weight, like 3 more, was held fixed")
    model.blocks[0][0].bias.register_hook(lambda g: 2 * g)
    (row,) = wb.gradcheck(lambda x: model(x)["loss"], x, wrt="*").rows
    assert len(row.comparisons) == 5
    assert row.notes == ("model.blocks.0.0.bias has a gradient hook, which the check does not run",)


@pytest.mark.parametrize(("factor", "verdict"), [(1, "pass"), (2, "fail")])
def test_a_tensor_in_an_object_in_the_result_is_checked(lib, factor, verdict):
    slip = off_by(lib, factor)

    def f(x):
        inner = types.SimpleNamespace(slipped=slip(x))
        inner.outer = outer = types.SimpleNamespace(inner=inner, library=np)
        return x * 2, outer

    assert wb.gradcheck(f, lib.array(normal(3))).verdict == verdict


def test_a_detached_metric_beside_the_loss_is_no_fault_and_a_detached_loss_is(eager, x):
    assert wb.gradcheck(lambda x: {"loss": x.sum(), "logged": x.mean().detach()}, x)
    report = wb.gradcheck(lambda x: {"loss": x.sum().detach(), "logged": x.mean()}, x)
    assert report.verdict == "fail"


def test_a_padding_row_is_no_fault_and_hides_none(torch):
    table, ids = torch.nn.Embedding(5, 3, padding_idx=0), torch.tensor([0, 1, 0, 2])
    (row,) = wb.gradcheck(table, ids).rows
    assert (row.verdict, "padding_idx" in row.notes[0]) == ("pass", True)
    slip = off_by(dialect("torch"), 2)
    assert "Slip" in wb.gradcheck(lambda ids: slip(table(ids)), ids).diagnosis.node
    table(ids).sum().backward()
    assert not table.weight.grad[0].any()


def test_too_few_calls_are_not_put_down_to_the_dtype(eager, x):
    for limit in (30, 35, 40, 45):
        (row,) = wb.gradcheck(residual_net(eager.ops.nn, 2), x, max_calls=limit).rows
        assert row.verdict == "pass" or "calls" in row.reason


def test_wrt_knows_a_tied_weight_by_each_of_its_names(eager, x):
    nn = eager.ops.nn
    model = nn.Sequential(nn.Linear(6, 6), nn.Tanh(), nn.Linear(6, 6))
    model[2].weight = model[0].weight
    assert verdicts(wb.gradcheck(model, x, wrt="2.*")) == {"0.weight": "pass", "2.bias": "pass"}

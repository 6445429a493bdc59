"""Naming the mistake, for every kind of subject, and saying "unknown" where none fits."""

import json

import numpy as np
import pytest

import workbench as wb
from tests.checks.corpus import WRONG
from tests.checks.rules import normal, only_in, with_backward
from tests.checks.slips import slips
from workbench.ops.statistics import Var
from workbench.views import export_html
from workbench.views.report_presenter import ReportPresenter

SMALL, LARGE = slips(5, 6), slips(40, 24)
# The corpus gives these no kind. The Jacobian does hold the right numbers in the wrong places, or
# a 0 for one element, and the diagnosis says just that.
TRUE_BUT_UNLABELLED = {
    "not_reversed": "transposed",
    "weight_not_transposed": "transposed",
    "kernel_not_flipped": "transposed",
    "drops_the_end": "zero",
}


def test_the_corpus_is_named_right_and_nothing_is_guessed():
    named = []
    for example in WRONG:
        forward, backward = example.rule(np).forward, example.backward(np)
        found = wb.gradcheck(forward, *example.arrays("float64"), backward=backward).diagnosis
        allowed = ("unknown", example.kind, TRUE_BUT_UNLABELLED.get(example.method))
        assert found.kind in allowed, f"{example}: {found}"
        if example.kind != "unknown":
            named.append(found.kind == example.kind)
    assert np.mean(named) >= 0.9


@pytest.mark.parametrize("name", SMALL)
@pytest.mark.parametrize("cases", [SMALL, LARGE], ids=["small", "large"])
def test_each_slip_gets_its_kind_its_words_and_a_picture(cases, name):
    kind, words, forward, backward, x = cases[name]
    report = wb.gradcheck(forward, x.astype(np.float32), backward=backward)
    assert report.diagnosis.kind == kind
    assert words in report.diagnosis.message
    scene = json.loads(json.dumps(ReportPresenter(report).scene, allow_nan=False))
    assert scene["diagnosis"]["evidence"]["caption"]


@pytest.mark.parametrize("library", ["workbench", "torch", "jax"])
def test_each_kind_is_named_in_each_library(library):
    module = pytest.importorskip(library)
    largest_first = sorted(WRONG, key=lambda each: -sum(x.size for x in each.arrays("float32")))
    examples = {each.kind: each for each in largest_first if each.kind != "unknown"}
    for kind, example in examples.items():
        f = example.function(library)
        f = module.jit(f) if library == "jax" else f  # Op by op, it would take a minute.
        report = wb.gradcheck(f, *example.inputs(library, "float32"))
        assert report.diagnosis.kind == kind, str(example)


@pytest.mark.parametrize("name", ["cos", "a constant mean", "an assigned embedding", "log2 as log"])
def test_float32_alone_is_enough(name):
    kind, _, forward, backward, x = SMALL[name]
    report = wb.gradcheck(only_in(np.float32, forward), x.astype(np.float32), backward=backward)
    assert len(report.rows[0].references) == 1
    assert report.diagnosis.kind == kind


def quadratic(x):
    lower = x.new_ones(4, 4).tril()
    mixed = x @ lower
    return (mixed * x).sum()


@pytest.mark.parametrize(
    ("forward", "backward", "words"),
    [
        (lambda x: x.sin() + x.exp(), lambda x, g: g * x.cos(), "through Exp in forward"),
        (lambda x: x + (x @ x).tanh(), lambda x, g: g, "through Tanh in forward"),
        (lambda x: x @ x.exp(), lambda x, g: g @ x.exp().T, "through Exp in forward"),
        (quadratic, lambda x, g: g * (x @ x.new_ones(4, 4).tril()), "`mixed = x @ lower`"),
    ],
)
def test_a_path_that_a_function_leaves_out_is_found_in_its_forward(forward, backward, words):
    found = wb.gradcheck(with_backward(forward, backward), normal(4, 4)).diagnosis
    assert found.kind == "missing-term"
    assert words in found.message


def test_a_mask_the_wrong_way_round_is_not_called_transposed():
    report = wb.gradcheck(
        lambda x: np.maximum(x, 0), normal(600), backward=lambda x, g: g * (x < 0)
    )
    assert report.diagnosis.kind == "unknown"


def test_a_tiny_gradient_is_not_taken_for_one_that_ignores_its_upstream():
    x = normal(50_000, 2)
    report = wb.gradcheck(lambda w: x * w, normal(2), backward=lambda w, g: (g * x).mean(0))
    assert report.diagnosis.kind == "not-accumulated"


def test_the_name_of_a_scalar_keeps_its_case():
    report = wb.gradcheck(lambda b: normal(4) + b, np.array(0.5), backward=lambda b, g: g.mean())
    assert report.diagnosis.message.startswith("The scalar b is used by 4 outputs")


def test_a_factor_is_traced_to_a_setting():
    report = wb.gradcheck(
        lambda x, n: x**n, normal(4), 7, backward=lambda x, n, g: g * x ** (n - 1)
    )
    assert "7 times too small, which is n for n = 7" in report.diagnosis.message


def test_gradients_returned_in_the_wrong_order():
    report = wb.gradcheck(
        lambda a, b: a * b, normal(4), normal(2, 4)[1], backward=lambda a, b, g: (g * a, g * b)
    )
    assert report.diagnosis.kind == "transposed"
    assert "in the order of the inputs" in report.diagnosis.message


def test_a_row_of_check_statistics_is_diagnosed_with_its_device(needs_wgpu, monkeypatch):
    backward = Var.fused_backward

    def biased_on_wgpu(self, upstream, saved):
        bias = 0.8 if self.backend.name == "wgpu" else 1.0
        return backward(self, self.backend.binary("mul", upstream, bias), saved)

    monkeypatch.setattr(Var, "fused_backward", biased_on_wgpu)
    found = wb.check_statistics(normal(5, 3), dim=0, dtypes="float32").diagnosis
    assert found.kind == "scale"
    assert found.message.startswith("For var on wgpu, the gradient for x is 1.25 times too small")


def test_the_calls_do_not_grow_with_the_input():
    def calls_for(size):
        calls = []
        report = wb.gradcheck(
            lambda x: calls.append(1) or x - x.mean(), normal(size), backward=lambda x, g: g
        )
        assert report.diagnosis.kind == "missing-term"
        return len(calls)

    assert calls_for(100_000) < 1.2 * calls_for(2000)


def test_a_saved_page_holds_the_marked_graph():
    report = wb.gradcheck(lambda x: (x * x.detach()).exp(), normal(3))
    page = export_html(report)
    assert "inherits the error" in page
    assert '"can_run_rules":false' in page

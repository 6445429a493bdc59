"""Finding the node that is to blame in a function of many ops."""

import inspect

import numpy as np
import pytest

import workbench as wb
from tests.checks.rules import normal, variance_dividing_by, with_backward
from workbench.checks.diagnosis import culprits
from workbench.ops.trigonometry import Sin

biased = variance_dividing_by(lambda x: x.numel())
bad_cos = with_backward(wb.cos, lambda x, g: g * x.sin())
good_exp = with_backward(wb.exp, lambda x, g: g * x.exp())


def marks_of(report):
    graph = report.diagnosis.graph
    return {graph.nodes[at].title: mark.kind for at, mark in graph.marks.items()}


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    return first + next(at for at, line in enumerate(lines) if text in line)


def composite(x, w):
    hidden = (x @ x.T).tanh()
    spread = biased(hidden)
    return (spread * w.exp()).sum()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_culprit_is_named_with_its_line_and_its_mistake(dtype):
    found = wb.gradcheck(composite, normal(3, 2).astype(dtype), normal(4).astype(dtype)).diagnosis
    assert (found.kind, found.node) == ("scale", "CustomBackward")
    assert found.source == (__file__, line_of(composite, "biased"), "spread = biased(hidden)")
    assert "N/(N-1) for N = 9" in found.message


def test_a_function_that_is_checked_by_itself_is_placed_at_its_rule():
    assert wb.gradcheck(bad_cos, normal(3)).diagnosis.source.text == "def backward(ctx, upstream):"


def test_the_culprit_is_found_on_every_device(device):
    x, w = (wb.tensor(normal(*s), dtype=wb.float32, device=device) for s in [(3, 2), (4,)])
    assert wb.gradcheck(composite, x, w).diagnosis.node == "CustomBackward"


def test_only_nodes_behind_the_culprit_inherit_its_error():
    report = wb.gradcheck(composite, normal(3, 2), normal(4))
    marks = marks_of(report)
    assert marks.pop("CustomBackward") == "culprit"
    assert set(marks.values()) == {"inherits"}
    assert {"x", "TanhBackward"} <= marks.keys()
    assert not {"w", "ExpBackward", "MulBackward", "SumBackward"} & marks.keys()
    assert "spread = biased(hidden)" in repr(report)


def test_a_right_rule_of_the_users_is_not_blamed_for_a_wrong_one_of_ours(monkeypatch):
    rule = (lambda self, g, x: -g * x.cos(), ("input",))
    monkeypatch.setattr(Sin, "_rules", (rule,))
    monkeypatch.setattr(Sin, "_bare_rules", ((*rule, False),))
    found = wb.gradcheck(lambda x: good_exp(good_exp(x).sin()), normal(5)).diagnosis
    assert (found.kind, found.node) == ("sign", "SinBackward")


def test_two_culprits_are_both_marked():
    report = wb.gradcheck(lambda x: biased(bad_cos(x) * 2), normal(6))
    kinds = [mark.kind for mark in report.diagnosis.graph.marks.values()]
    assert kinds.count("culprit") == 2
    assert report.diagnosis.kind == "scale"


def test_a_rule_that_is_wrong_for_a_fixed_input_only_is_not_blamed():
    class Product(wb.autograd.Function):
        @staticmethod
        def forward(ctx, a, b):
            ctx.save_for_backward(b)
            return a * b

        @staticmethod
        def backward(ctx, g):
            return g * ctx.saved_tensors[0], g

    fixed = wb.tensor(normal(4), requires_grad=True)
    found = wb.gradcheck(lambda x: Product.apply(bad_cos(x), fixed), normal(4)).diagnosis
    assert (found.kind, found.node) == ("sign", "CustomBackward")


def test_one_bad_call_in_a_long_graph_is_found_with_few_full_checks(monkeypatch):
    # Right for positive inputs only, and just one of its 300 calls gets others.
    absolute = with_backward(wb.abs, lambda x, g: g)
    checked, confirm = [], culprits.Inquiry._confirmed
    monkeypatch.setattr(
        culprits.Inquiry, "_confirmed", lambda *args: checked.append(1) or confirm(*args)
    )

    def chain(x):
        for step in range(300):
            x = absolute(-x if step == 140 else x)
        return x

    report = wb.gradcheck(chain, np.array([0.7, 1.3]))
    graph = report.diagnosis.graph
    assert report.diagnosis.kind == "sign"
    assert len(checked) <= culprits.MOST_CHECKS
    (at,) = [at for at, mark in graph.marks.items() if mark.kind == "culprit"]
    assert graph.nodes[at - 1].name == "NegBackward"


def test_the_culprit_is_found_inside_a_module_and_a_checkpoint():
    class Block(wb.nn.Module):
        def __init__(self):
            super().__init__()
            self.linear = wb.nn.Linear(3, 2)

        def forward(self, x):
            return wb.utils.checkpoint.checkpoint(lambda h: bad_cos(self.linear(h)).tanh(), x)

    found = wb.gradcheck(Block(), wb.randn(2, 3)).diagnosis
    assert (found.kind, found.node) == ("sign", "CustomBackward")


@pytest.mark.parametrize("cut", [lambda s: s.detach(), lambda s: s.item()])
def test_a_cut_is_found_with_its_line_and_the_node_that_takes_the_constant(cut):
    def f(x):
        powers = (x - x.max().detach()).exp()  # This cut loses nothing.
        weights = powers / powers.sum()
        return weights * cut(x.std())

    found = wb.gradcheck(f, normal(5).astype("float32")).diagnosis
    assert (found.kind, found.node) == ("missing-term", "MulBackward")
    assert "s.detach()" in found.source.text
    assert "second input depends on x" in found.message


def test_a_hook_that_changes_a_gradient_blames_no_node():
    def f(x):
        y = x.sin()
        y.register_hook(lambda g: 3 * g)
        return y.exp()

    found = wb.gradcheck(f, normal(4)).diagnosis
    assert (found.kind, found.node, found.graph) == ("scale", None, None)


def test_a_function_with_no_graph_at_all_is_called_zero():
    found = wb.gradcheck(lambda x: x.detach().exp(), normal(4)).diagnosis
    assert (found.kind, found.node) == ("zero", None)


def test_a_wrong_jvp_is_found_in_forward_mode():
    class Square(wb.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x

        @staticmethod
        def backward(ctx, g):
            return 2 * g * ctx.saved_tensors[0]

        @staticmethod
        def jvp(ctx, tangent):
            return tangent * ctx.saved_tensors[0]

    found = wb.gradcheck(lambda x: Square.apply(x.sin()) + x, normal(3), mode="both").diagnosis
    assert (found.kind, found.node) == ("scale", "SquareBackward")
    assert "forward mode" in found.message

"""Where a NaN or Inf comes from."""

import re

import numpy as np
import pytest

import workbench as wb

ROWS = [[1.0, 2.0, 3.0], [4.0, 4.0, 4.0]]
CASES = {
    "sqrt at 0": (
        lambda x: x.var(1).sqrt(),
        ROWS,
        "Sqrt",
        "backward",
        (1,),
        "Row 1 has variance 0.*eps inside the sqrt",
    ),
    "column": (
        lambda x: x.T.var(0, keepdim=True) ** 0.5,
        ROWS,
        "Pow",
        "backward",
        (0, 1),
        "Column 1 has variance 0",
    ),
    "negative sqrt": (lambda x: x.sqrt(), [1.0, -1.0], "Sqrt", "forward", (1,), "negative"),
    "log at 0": (lambda x: (x - 1).log(), [2.0, 1.0], "Log", "forward", (1,), "log of 0.*eps"),
    "0 / 0": (lambda x: x / x, [1.0, 0.0], "Div", "forward", (1,), "0 / 0.*eps"),
    "z-score": (
        lambda x: (x - x.mean(1, True)) / x.std(1, keepdim=True),
        ROWS,
        "Div",
        "forward",
        (1, 0),
        "Row 1 has standard deviation 0",
    ),
    "overflow": (
        lambda x: 1 / (1 + x.exp()),
        [1.0, 100.0],
        "Exp",
        "forward",
        (1,),
        "input = 100.*88.7",
    ),
    "where, forward": (
        lambda x: wb.where(x > 0, x.log(), 0.0),
        [1.0, 0.0],
        "Log",
        "forward",
        (1,),
        "unpicked",
    ),
    "where, backward": (
        lambda x: wb.where(x > 0, x.sqrt(), 0.0),
        [1.0, 0.0],
        "Sqrt",
        "backward",
        (1,),
        "unpicked",
    ),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("from_function", [True, False])
def test_the_first_node_the_element_and_the_cure_are_named(case, from_function, device):
    f, data, op, phase, index, words = CASES[case]
    x = wb.tensor(data, device=device, requires_grad=True)
    run = wb.record(lambda x: f(x).sum(), x) if from_function else wb.record(f(x).sum())
    found = run.explain()
    assert (found.node, found.phase, found.index) == (f"{op}Backward", phase, index)
    assert re.search(words, found.message)
    assert found.marks[found.position].kind == "culprit"


def test_the_operands_are_those_of_the_element():
    found = wb.record(
        lambda a, b: a / b, np.array([[1.0, 2.0], [3.0, 4.0]]), np.array([5.0, 0.0])
    ).explain()
    assert (found.index, found.operands) == ((0, 1), {"input": 2, "other": 0})


def test_nothing_is_explained_when_all_is_finite_or_only_masked():
    def attend(scores):
        return scores.masked_fill(scores > 1, -np.inf).softmax(0)[0]

    assert wb.record(wb.sqrt, np.ones(2)).explain() is None
    assert wb.record(attend, np.array([1.0, 2.0])).explain() is None
    all_masked = wb.record(attend, np.array([3.0, 2.0])).explain()
    assert (all_masked.node, "masked" in all_masked.message) == ("SoftmaxBackward", True)


def test_bad_data_constants_and_upstreams_are_not_blamed_on_a_rule():
    assert "leaf x[1] is NaN" in str(wb.record(lambda x: x.exp(), np.array([0, np.nan])).explain())
    constant = wb.tensor([1.0, np.nan])
    assert "from a constant" in str(wb.record(lambda x: x * constant, np.ones(2)).explain())
    assert "upstream" in str(wb.record(wb.exp, np.ones(1), upstream=[np.inf]).explain())


def test_it_says_when_the_origin_may_be_hidden():
    def f(x):
        return (x @ x).sum()

    x = wb.full((2, 2), 1e30, requires_grad=True)
    assert "wb.record(f, *inputs)" in wb.record(f(x)).explain().message
    assert wb.record(f, x).explain().node == "MatmulBackward"

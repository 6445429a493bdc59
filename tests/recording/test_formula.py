"""Docstrings as MathML."""

import inspect
import re
import unicodedata

import numpy as np
import pytest

import workbench as wb
import workbench.nn
import workbench.utils.checkpoint
from workbench.autograd.graph import GradFn
from workbench.recording.formula import numbers_of, typeset

JOINED = {"mfrac": "{{{}}}/{{{}}}", "msup": "{}^{{{}}}", "msub": "{}_{{{}}}", "msqrt": "√{{{}}}"}


def written(tree):
    if isinstance(tree, str):
        return tree
    tag, *children = tree
    parts = list(map(written, children))
    return " " if tag == "mspace" else JOINED.get(tag, "{}" * len(parts)).format(*parts)


def right_side(line):
    return "".join(map(written, line)).partition("=")[2]


def built_in_ops(base=GradFn):
    for op in base.__subclasses__():
        if op.__module__.startswith("workbench") and (op.__doc__ or "").startswith("∂"):
            yield op
        yield from built_in_ops(op)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("g · 2(x − m) / (N − c)", "g·{2(x−m)}/{N−c}"),
        ("−g / √(1 − x²)", "−{g}/{√{1−x^{2}}}"),
        ("g · (|x| / y)^(p − 1)", "g·({|x|}/{y})^{p−1}"),
        ("−A⁻ᵀ @ gᵢ₊₁", "−A^{−T}@g_{i+1}"),
        ("g / 2 where a = b, and 0 in a slice", "{g}/{2} where a=b, and 0 in a slice"),
    ],
)
def test_the_notation(text, expected):
    assert right_side(typeset(f"∂L/∂x = {text}")[0]) == expected


def test_every_op_converts_and_loses_no_symbol():
    def symbols(text):
        return re.sub(r"[\s(){}^_/]", "", unicodedata.normalize("NFKC", text))

    ops = set(built_in_ops())
    assert len(ops) > 90
    for op in ops:
        formula = inspect.cleandoc(op.__doc__).partition("\n\n")[0]
        for text, line in zip(formula.splitlines(), typeset(formula), strict=True):
            assert line[0][:2] != text[:2], f"{op.__name__} was left as text"
            assert symbols("".join(map(written, line))) == symbols(text), op.__name__
            assert not re.search("[²³ᵀᵢ₀₁ˣ]", str(line)), op.__name__


@pytest.mark.parametrize(
    ("f", "expected"),
    [(lambda x: x.var(1, correction=0.5), "g·{2(x−m)}/{3−0.5}"), (lambda x: x * -2, "g·(−2)")],
)
def test_this_calls_numbers_are_filled_in(f, expected):
    node = wb.record(f, np.ones((2, 3))).nodes[1]
    assert right_side(typeset(node.formula, numbers_of(node))[0]) == expected


@pytest.mark.parametrize(
    "text", ["Just <b>words</b>.", "y = (x", "y = x)", "y = x /", "/ = x^", "y = " + "(" * 999]
)
def test_what_is_no_formula_stays_text(text):
    assert typeset(text) == [[text]]

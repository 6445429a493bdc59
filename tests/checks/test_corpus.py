"""The corpus is what it says: PyTorch's autograd agrees with each right rule and no wrong one."""

import numpy as np
import pytest

from tests.checks.corpus import CORRECT, WRONG

ONE_FOR_EACH_RULE = {example.rule: example for example in (WRONG + CORRECT)[::-1]}


def gradients(torch, function, inputs):
    output = function(*inputs)
    upstream = torch.tensor(np.random.default_rng(0).standard_normal(tuple(output.shape)))
    return torch.autograd.grad(output, [x for x in inputs if x.requires_grad], upstream)


def distance_from_autograd(torch, example):
    inputs = example.inputs("torch", "float64")
    ours = gradients(torch, example.function("torch"), inputs)
    theirs = gradients(torch, example.rule(torch).forward, inputs)
    # Autograd gives NaN for the root of 0, on a constant row.
    return max(
        float((a - b).nan_to_num().norm() / b.nan_to_num().norm())
        for a, b in zip(ours, theirs, strict=True)
    )


def test_there_are_a_hundred_of_each():
    assert len(set(CORRECT)) >= 100
    assert len(set(WRONG)) >= 100


def test_right_rules_agree_with_autograd_and_wrong_ones_do_not(torch):
    assert [str(each) for each in CORRECT if not distance_from_autograd(torch, each) < 1e-9] == []
    assert [str(each) for each in WRONG if not distance_from_autograd(torch, each) > 1e-7] == []


def by_workbench(example, upstream):
    x, *others = example.inputs("workbench", "float32")
    example.function("workbench")(x, *others).backward(x.new_ones(()) * upstream)
    return x.grad.numpy()


def by_jax(example, upstream):
    jax, function = pytest.importorskip("jax"), example.function("jax")
    pulled = jax.jit(lambda x, *rest: jax.vjp(lambda x: function(x, *rest), x)[1](upstream)[0])
    return pulled(*example.arrays("float32"))


@pytest.mark.parametrize("gradient", [by_workbench, by_jax])
@pytest.mark.parametrize("example", ONE_FOR_EACH_RULE.values(), ids=str)
def test_a_rule_gives_one_gradient_in_every_library(example, gradient):
    arrays = example.arrays("float32")
    upstream = np.cos(np.asarray(example.rule(np).forward(*arrays)))
    expected = example.backward(np)(*arrays, upstream)
    expected = expected[0] if isinstance(expected, tuple) else expected
    error = gradient(example, upstream) - expected
    assert np.linalg.norm(error) <= 0.02 * np.linalg.norm(expected)

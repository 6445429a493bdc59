"""Functions with hand-written backward passes, right and wrong, and data that is hard on them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import workbench as wb


class Rule(NamedTuple):
    forward: Callable
    right: Callable
    wrong: Callable


def mean(x):
    return x.mean(-1, keepdims=True)


def total(x):
    return x.sum(-1, keepdims=True)


def var(x):
    return x.var(-1, ddof=1, keepdims=True)


def var_backward(x, g, correction=1):
    return 2 * g * (x - mean(x)) / (x.shape[-1] - correction)


def std(x):
    return np.sqrt(var(x))


def std_backward(x, g, correction=1):
    return var_backward(x, g, correction) / (2 * np.where(std(x) == 0, np.inf, std(x)))


def layer_norm(x):
    return (x - mean(x)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


def layer_norm_backward(x, g):
    y = layer_norm(x)
    return (g - mean(g) - y * mean(g * y)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / total(powers)


RULES = {
    "var": Rule(var, var_backward, lambda x, g: var_backward(x, g, correction=0)),
    "std": Rule(std, std_backward, lambda x, g: std_backward(x, g, correction=0)),
    "layer_norm": Rule(layer_norm, layer_norm_backward, lambda x, g: np.zeros_like(x)),
    "residual": Rule(
        lambda x: x + np.tanh(x), lambda x, g: g * (2 - np.tanh(x) ** 2), lambda x, g: g
    ),
    "softmax": Rule(
        softmax,
        lambda x, g: softmax(x) * (g - total(g * softmax(x))),
        lambda x, g: g * softmax(x) * (1 - softmax(x)),
    ),
    "relu": Rule(
        lambda x: np.maximum(x, 0), lambda x, g: g * (x > 0), lambda x, g: 1.002 * g * (x > 0)
    ),
    "sin": Rule(np.sin, lambda x, g: g * np.cos(x), lambda x, g: np.zeros_like(x)),
    "log": Rule(np.log, lambda x, g: g / x, lambda x, g: 1.01 * g / x),
}


def normal(*shape):
    return np.random.default_rng(7).standard_normal(shape)


def data(*shape, **options):
    return wb.tensor(normal(*shape), dtype=wb.float32, **options)


def with_constant_row(x):
    x[1] = 2.5
    return x


DATA = {
    "pairs": normal(3, 2),
    "small": normal(4, 8),
    "tiny": 1e-6 * normal(3, 10),
    "minute": 1e-15 * normal(12),
    "large": 1e3 * normal(3, 10),
    "long": normal(1000),
    "long, large": 1e3 * normal(1000),
    "positive, of every scale": 10 ** np.linspace(-6, 3, 500),
    "long, constant row": with_constant_row(normal(40, 16)),
    "ties": np.round(2 * normal(5, 6)),
    "long, with zeros": normal(1200) * (np.arange(1200) % 3 > 0),
}


def only_in(dtype, function):
    """The function, made to refuse other dtypes, so that no float64 reference can help."""

    def restricted(*inputs):
        if inputs[0].dtype != dtype:
            raise TypeError(f"{dtype} only")
        return function(*inputs)

    return restricted


def with_backward(forward, backward):
    """`forward(x)` on tensors, with `backward(x, upstream)` as its rule."""

    class Custom(wb.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return forward(x)

        @staticmethod
        def backward(ctx, upstream):
            return backward(ctx.saved_tensors[0], upstream)

    return Custom.apply


def variance_dividing_by(divisor):
    """x.var(), whose backward pass divides by `divisor(x)`."""
    return with_backward(lambda x: x.var(), lambda x, g: g * (x - x.mean()) * (2 / divisor(x)))


def verdicts(report):
    """For each input of the first row, by name."""
    return {each.name: each.verdict for each in report.rows[0].comparisons}

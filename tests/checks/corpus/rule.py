"""A function with its backward pass and the usual mistakes in it, for any array library."""

from typing import Any


def mistake(kind):
    """Marks a method as a wrong backward pass, which `diagnosis.kind` should call `kind`."""

    def marked(method):
        method.kind = kind
        return method

    return marked


def mean(x, axis=-1):
    return x.mean(axis=axis, keepdims=True)


def total(x, axis=-1):
    return x.sum(axis=axis, keepdims=True)


class Rule:
    """`forward(*inputs)` gives one output, and `backward(*inputs, g)` a gradient per float input.

    Both use only what workbench, PyTorch, JAX and NumPy spell alike. `xp` is the library.
    """

    def __init__(self, xp: Any) -> None:
        self.xp = xp

    def inputs(self, x, rng):
        """All the inputs as NumPy arrays, given the first."""
        return (x,)

    def indicator(self, condition, like):
        return self.xp.where(condition, self.xp.ones_like(like), self.xp.zeros_like(like))

    def largest(self, x):
        return self.xp.amax(x, axis=-1, keepdims=True)

    def softmax(self, x):
        powers = self.xp.exp(x - self.largest(x))
        return powers / total(powers)

    def log_softmax(self, x):
        shifted = x - self.largest(x)
        return shifted - self.xp.log(total(self.xp.exp(shifted)))

    def sigmoid(self, x):
        small = self.xp.exp(-abs(x))
        return self.xp.where(x >= 0, 1 / (1 + small), small / (1 + small))

    def one_hot(self, index, row):
        """A copy of `row` for each index, with 1 at that index and 0 elsewhere."""
        positions = self.xp.cumsum(self.xp.ones_like(row), 0) - 1
        return self.indicator(index[:, None] == positions, positions)

    def _each(self, change, *arguments):
        right = self.backward(*arguments)
        return tuple(map(change, right)) if isinstance(right, tuple) else change(right)

    @mistake("sign")
    def negated(self, *arguments):
        return self._each(lambda gradient: -gradient, *arguments)

    @mistake("zero")
    def zeros(self, *arguments):
        return self._each(self.xp.zeros_like, *arguments)

    @mistake("scale")
    def halved(self, *arguments):
        return self._each(lambda gradient: gradient / 2, *arguments)

    @mistake("ignores-upstream")
    def without_upstream(self, *arguments):
        return self.backward(*arguments[:-1], self.xp.ones_like(arguments[-1]))

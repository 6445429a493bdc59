"""Losses, each averaged to one number."""

from math import prod

from tests.checks.corpus.rule import Rule, mistake


class SquaredError(Rule):
    def inputs(self, x, rng):
        return x, x + x.std() * rng.standard_normal(x.shape)

    def forward(self, x, target):
        return ((x - target) ** 2).mean()

    def backward(self, x, target, g):
        gradient = g * (x - target) * (2 / prod(x.shape))
        return gradient, -gradient

    @mistake("sign")
    def same_for_target(self, x, target, g):
        return (self.backward(x, target, g)[0],) * 2

    @mistake("scale")
    def divides_by_rows(self, x, target, g):
        return self.backward(x, target, g * x.shape[-1])


class Huber(Rule):
    def forward(self, x):
        return self.xp.where(abs(x) < 1, x * x / 2, abs(x) - 0.5).mean()

    def backward(self, x, g):
        return g * self.xp.where(abs(x) < 1, x, self.xp.sign(x)) / prod(x.shape)

    @mistake("unknown")
    def unclipped(self, x, g):
        return g * x / prod(x.shape)


class Hinge(Rule):
    def forward(self, x):
        return ((1 - x) * self.indicator(x < 1, x)).mean()

    def backward(self, x, g):
        return -g * self.indicator(x < 1, x) / prod(x.shape)


class CrossEntropy(Rule):
    def inputs(self, x, rng):
        return x, rng.integers(0, x.shape[1], len(x))

    def forward(self, x, labels):
        return -(self.log_softmax(x) * self.one_hot(labels, x[0])).sum() / len(x)

    def backward(self, x, labels, g):
        return g * (self.softmax(x) - self.one_hot(labels, x[0])) / len(x)

    @mistake("scale")
    def undivided(self, x, labels, g):
        return self.backward(x, labels, g * len(x))

    @mistake("missing-term")
    def without_labels(self, x, labels, g):
        return g * self.softmax(x) / len(x)


class LogisticLoss(Rule):
    def inputs(self, x, rng):
        return x, rng.integers(0, 2, x.shape)

    def forward(self, x, labels):
        margin = self.xp.where(labels == 1, x, -x)
        return ((abs(margin) - margin) / 2 + self.xp.log1p(self.xp.exp(-abs(margin)))).mean()

    def backward(self, x, labels, g):
        return g * (self.sigmoid(x) - self.indicator(labels == 1, x)) / prod(x.shape)


class Entropy(Rule):
    def inputs(self, x, rng):
        return (abs(x),)

    def forward(self, x):
        return -(x * self.xp.log(x)).mean()

    def backward(self, x, g):
        return -g * (self.xp.log(x) + 1) / prod(x.shape)

    @mistake("missing-term")
    def constant_logarithm(self, x, g):
        return -g * self.xp.log(x) / prod(x.shape)

"""Normalisation layers, softmax and activations."""

from tests.checks.corpus.rule import Rule, mean, mistake, total

EPSILON = 1e-5


class LayerNorm(Rule):
    axis = -1

    def variance(self, x):
        return mean((x - mean(x, self.axis)) ** 2, self.axis)

    def spread(self, x):
        return self.xp.sqrt(self.variance(x) + EPSILON)

    def forward(self, x):
        return (x - mean(x, self.axis)) / self.spread(x)

    def paths(self, x, g):
        """What arrives through the mean and through the variance, before the last division."""
        y = self.forward(x)
        return mean(g, self.axis), y * mean(g * y, self.axis)

    def backward(self, x, g):
        through_mean, through_variance = self.paths(x, g)
        return (g - through_mean - through_variance) / self.spread(x)

    @mistake("missing-term")
    def constant_mean(self, x, g):
        return (g - self.paths(x, g)[1]) / self.spread(x)

    @mistake("missing-term")
    def constant_variance(self, x, g):
        return (g - self.paths(x, g)[0]) / self.spread(x)

    @mistake("missing-term")
    def constant_statistics(self, x, g):
        return g / self.spread(x)

    @mistake("unknown")
    def epsilon_outside_root(self, x, g):
        return self.backward(x, g) * self.spread(x) / (self.xp.sqrt(self.variance(x)) + EPSILON)


class Standardise(LayerNorm):
    axis = 0


class BatchNorm(Rule):
    def inputs(self, x, rng):
        return x, rng.uniform(0.5, 1.5, x.shape[1]), rng.standard_normal(x.shape[1])

    def forward(self, x, weight, bias):
        return Standardise(self.xp).forward(x) * weight + bias

    def _with(self, rule, x, weight, g):
        return rule(x, g * weight), (g * Standardise(self.xp).forward(x)).sum(0), g.sum(0)

    def backward(self, x, weight, bias, g):
        return self._with(Standardise(self.xp).backward, x, weight, g)

    @mistake("missing-term")
    def constant_mean(self, x, weight, bias, g):
        return self._with(Standardise(self.xp).constant_mean, x, weight, g)

    @mistake("missing-term")
    def constant_variance(self, x, weight, bias, g):
        return self._with(Standardise(self.xp).constant_variance, x, weight, g)

    @mistake("unknown")
    def epsilon_outside_root(self, x, weight, bias, g):
        return self._with(Standardise(self.xp).epsilon_outside_root, x, weight, g)

    @mistake("not-accumulated")
    def averaged_bias(self, x, weight, bias, g):
        return *self.backward(x, weight, bias, g)[:2], g.mean(0)


class RmsNorm(Rule):
    def spread(self, x):
        return self.xp.sqrt(mean(x * x) + EPSILON)

    def forward(self, x):
        return x / self.spread(x)

    def backward(self, x, g):
        y = self.forward(x)
        return (g - y * mean(g * y)) / self.spread(x)

    @mistake("missing-term")
    def constant_spread(self, x, g):
        return g / self.spread(x)


class Softmax(Rule):
    def forward(self, x):
        return self.softmax(x)

    def backward(self, x, g):
        y = self.softmax(x)
        return y * (g - total(g * y))

    @mistake("missing-term")
    def constant_denominator(self, x, g):
        return self.softmax(x) * g

    @mistake("missing-term")
    def diagonal_only(self, x, g):
        y = self.softmax(x)
        return g * y * (1 - y)


class LogSoftmax(Rule):
    def forward(self, x):
        return self.log_softmax(x)

    def backward(self, x, g):
        return g - self.softmax(x) * total(g)

    @mistake("missing-term")
    def constant_denominator(self, x, g):
        return g


class Relu(Rule):
    def forward(self, x):
        return x * self.indicator(x > 0, x)

    def backward(self, x, g):
        return g * self.indicator(x > 0, x)

    @mistake("unknown")
    def masks_by_upstream(self, x, g):
        return g * self.indicator(g > 0, x)

    @mistake("unknown")
    def leaks(self, x, g):
        return g * (0.01 + 0.99 * self.indicator(x > 0, x))


class Abs(Rule):
    def forward(self, x):
        return abs(x)

    def backward(self, x, g):
        return g * self.xp.sign(x)


class Sigmoid(Rule):
    def forward(self, x):
        return self.sigmoid(x)

    def backward(self, x, g):
        y = self.sigmoid(x)
        return g * y * (1 - y)

    @mistake("unknown")
    def applied_twice(self, x, g):
        return self.backward(self.sigmoid(x), g)


class Tanh(Rule):
    def forward(self, x):
        return self.xp.tanh(x)

    def backward(self, x, g):
        return g * (1 - self.xp.tanh(x) ** 2)

    @mistake("unknown")
    def not_squared(self, x, g):
        return g * (1 - self.xp.tanh(x))


class Silu(Rule):
    def forward(self, x):
        return x * self.sigmoid(x)

    def backward(self, x, g):
        gate = self.sigmoid(x)
        return g * gate * (1 + x * (1 - gate))

    @mistake("missing-term")
    def constant_gate(self, x, g):
        return g * self.sigmoid(x)


class Staircase(Rule):
    """Jumps by 1 at every integer, and has slope 1 between them."""

    def forward(self, x):
        return self.xp.floor(x) + x

    def backward(self, x, g):
        return g

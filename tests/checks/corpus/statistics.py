"""Reductions along the last dim."""

from tests.checks.corpus.rule import Rule, mean, mistake, total


class Mean(Rule):
    def forward(self, x):
        return mean(x)

    def backward(self, x, g):
        return self.xp.ones_like(x) * g / x.shape[-1]

    @mistake("scale")
    def n_minus_one(self, x, g):
        return self.xp.ones_like(x) * g / (x.shape[-1] - 1)

    @mistake("scale")
    def undivided(self, x, g):
        return self.xp.ones_like(x) * g


class Var(Rule):
    def forward(self, x):
        return total((x - mean(x)) ** 2) / (x.shape[-1] - 1)

    def backward(self, x, g):
        return g * (x - mean(x)) * (2 / (x.shape[-1] - 1))

    @mistake("scale")
    def uncorrected(self, x, g):
        return g * (x - mean(x)) * (2 / x.shape[-1])

    @mistake("missing-term")
    def uncentred(self, x, g):
        return g * x * (2 / (x.shape[-1] - 1))


class Std(Rule):
    def forward(self, x):
        return self.xp.sqrt(Var(self.xp).forward(x))

    def backward(self, x, g):
        std = self.forward(x)
        safe = self.xp.where(std > 0, std, self.xp.ones_like(std))
        return g * ((x - mean(x)) / safe) / (x.shape[-1] - 1)

    @mistake("scale")
    def uncorrected(self, x, g):
        return self.backward(x, g) * (1 - 1 / x.shape[-1])

    @mistake("unknown")
    def stray_epsilon(self, x, g):
        return g * ((x - mean(x)) / (self.forward(x) + 1e-8)) / (x.shape[-1] - 1)


class Norm(Rule):
    def forward(self, x):
        return self.xp.sqrt(total(x * x))

    def backward(self, x, g):
        norm = self.forward(x)
        return g * x / self.xp.where(norm > 0, norm, self.xp.ones_like(norm))


class Max(Rule):
    def forward(self, x):
        return self.largest(x)

    def backward(self, x, g):
        winners = self.indicator(x == self.largest(x), x)
        return g * winners / total(winners)

    @mistake("transposed")
    def to_the_smallest(self, x, g):
        return self.backward(-x, g)


class LogSumExp(Rule):
    def forward(self, x):
        return self.largest(x) + self.xp.log(total(self.xp.exp(x - self.largest(x))))

    def backward(self, x, g):
        return g * self.softmax(x)


class CumSum(Rule):
    def forward(self, x):
        return self.xp.cumsum(x, -1)

    def backward(self, x, g):
        return self.xp.flip(self.xp.cumsum(self.xp.flip(g, (-1,)), -1), (-1,))

    @mistake("unknown")
    def not_reversed(self, x, g):
        return self.xp.cumsum(g, -1)

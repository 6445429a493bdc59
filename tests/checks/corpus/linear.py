"""Products, convolutions and indexing."""

from tests.checks.corpus.rule import Rule, mistake


class Linear(Rule):
    """The weight is square, so a missing transpose raises no error."""

    def inputs(self, x, rng):
        width = x.shape[1]
        return x, rng.standard_normal((width, width)) / width**0.5, rng.standard_normal(width)

    def forward(self, x, weight, bias):
        return x @ weight + bias

    def backward(self, x, weight, bias, g):
        return g @ weight.T, x.T @ g, g.sum(0)

    @mistake("transposed")
    def weight_gradient_transposed(self, x, weight, bias, g):
        return g @ weight.T, g.T @ x, g.sum(0)

    @mistake("unknown")
    def weight_not_transposed(self, x, weight, bias, g):
        return g @ weight, x.T @ g, g.sum(0)

    @mistake("not-accumulated")
    def averaged_bias(self, x, weight, bias, g):
        return g @ weight.T, x.T @ g, g.mean(0)

    @mistake("not-accumulated")
    def overwritten_bias(self, x, weight, bias, g):
        return g @ weight.T, x.T @ g, g[-1]


class Gram(Rule):
    def forward(self, x):
        return x.T @ x

    def backward(self, x, g):
        return x @ (g + g.T)

    @mistake("missing-term")
    def one_factor_only(self, x, g):
        return x @ g


class Conv(Rule):
    """A 3 × 3 kernel slid over one image, with no padding."""

    taps = tuple((i, j) for i in range(3) for j in range(3))

    def inputs(self, x, rng):
        return x, rng.standard_normal((3, 3))

    def _window(self, x, i, j):
        return x[i : i + x.shape[0] - 2, j : j + x.shape[1] - 2]

    def _padded(self, g):
        rows = [self.xp.zeros_like(g[:1])] * 2
        g = self.xp.concatenate([*rows, g, *rows], axis=0)
        columns = [self.xp.zeros_like(g[:, :1])] * 2
        return self.xp.concatenate([*columns, g, *columns], axis=1)

    def forward(self, x, kernel):
        return sum(self._window(x, i, j) * kernel[i, j] for i, j in self.taps)

    def backward(self, x, kernel, g):
        by_tap = self.xp.stack([(self._window(x, i, j) * g).sum() for i, j in self.taps])
        return self.forward(self._padded(g), self.xp.flip(kernel, (0, 1))), by_tap.reshape(3, 3)

    @mistake("unknown")
    def kernel_not_flipped(self, x, kernel, g):
        return self.backward(x, self.xp.flip(kernel, (0, 1)), g)

    @mistake("transposed")
    def kernel_gradient_flipped(self, x, kernel, g):
        by_pixel, by_tap = self.backward(x, kernel, g)
        return by_pixel, self.xp.flip(by_tap, (0, 1))


class Embedding(Rule):
    """There are more indices than rows, so some repeat."""

    def inputs(self, x, rng):
        return x, rng.integers(0, len(x), 2 * len(x))

    def forward(self, x, index):
        return x[index]

    def backward(self, x, index, g):
        return self.one_hot(index, x[:, 0]).T @ g

    @mistake("not-accumulated")
    def overwritten(self, x, index, g):
        hits = self.one_hot(index, x[:, 0])
        return (hits * self.indicator(self.xp.cumsum(hits, 0) == hits.sum(0), hits)).T @ g

    @mistake("not-accumulated")
    def averaged(self, x, index, g):
        hits = self.one_hot(index, x[:, 0])
        return (hits / self.xp.clip(hits.sum(0), 1, None)).T @ g


class Transpose(Rule):
    def forward(self, x):
        return x.T

    def backward(self, x, g):
        return g.T

    @mistake("transposed")
    def reshaped(self, x, g):
        return g.reshape(x.shape)


class Roll(Rule):
    def forward(self, x):
        return self.xp.roll(x, 1, -1)

    def backward(self, x, g):
        return self.xp.roll(g, -1, -1)

    @mistake("transposed")
    def same_way(self, x, g):
        return self.forward(g)

    @mistake("unknown")
    def drops_the_end(self, x, g):
        return self.xp.concatenate([g[..., 1:], self.xp.zeros_like(g[..., :1])], axis=-1)

"""The first input of an example."""

from typing import Literal, NamedTuple

import numpy as np

Pattern = Literal["", "ties", "zeros", "constant row", "mixed scales"]


class Data(NamedTuple):
    """offset + scale · normal values, with a pattern worked in."""

    shape: tuple[int, ...]
    scale: float = 1
    offset: float = 0
    pattern: Pattern = ""

    def draw(self, rng):
        x = rng.standard_normal(self.shape)
        if self.pattern == "ties":
            x = np.round(2 * x) / 2
            x[0] = rng.standard_normal(self.shape[1:])  # So that not everything lies on a kink.
        elif self.pattern == "zeros":
            x.flat[::3] = 0
        elif self.pattern == "constant row":
            x[1] = 0.75
        elif self.pattern == "mixed scales":
            x *= np.logspace(-3, 3, len(x))[:, None]
        return self.offset + self.scale * x

    def __str__(self):
        parts = [
            "x".join(map(str, self.shape)),
            f"scale {self.scale:g}" if self.scale != 1 else "",
            f"offset {self.offset:g}" if self.offset else "",
            self.pattern,
        ]
        return ", ".join(filter(None, parts))

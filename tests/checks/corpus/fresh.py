"""The corpus's rules on data drawn at random, on which the checker cannot have been tuned."""

import numpy as np

from tests.checks.corpus.catalogue import PLAN
from tests.checks.corpus.data import Data
from tests.checks.corpus.example import Example

PATTERNS = ("", "", "", "ties", "zeros", "constant row", "mixed scales")


def fresh_examples(count: int, seed: int, wrong: bool = False) -> list[Example]:
    rng = np.random.default_rng([seed, wrong])
    pairs = sorted(
        {
            (rule, method if wrong else "backward")
            for rule, plan in PLAN.items()
            for methods in plan.values()
            for method in (methods.split() if wrong else [""])
        },
        key=lambda pair: (pair[0].__name__, pair[1]),
    )
    examples = []
    for rule, method in (pairs[i] for i in rng.integers(len(pairs), size=count)):
        shape = int(rng.choice([3, 4, 20])), int(rng.choice([3, 7, 30, 150]))
        scale = float(10.0 ** rng.choice([-6, -4, -2, -1, 0, 0, 0, 0.5, 1, 2, 3]))
        offset = min(scale * float(rng.choice([0, 0, 0, 1, 10, 1e2, 1e4])), 1e4)
        data = Data(shape, scale, offset, PATTERNS[rng.integers(len(PATTERNS))])
        examples.append(Example(rule, data, method))
    return examples

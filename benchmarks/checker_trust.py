"""Verdicts on the corpus of right and wrong backward passes, beside PyTorch's and JAX's checkers.

Every checker runs with its defaults. "alone" means that the function refuses float64. PyTorch's
builds whole Jacobians, so it is not run on the inputs of 10,000 elements and more.
"""

import argparse
import math
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tests.checks.corpus import CORRECT, ON_KINKS, WRONG, Example
from tests.checks.corpus.fresh import fresh_examples
from tests.checks.corpus.scoring import breaks_its_promise, checked

Checker = Callable[[Example, int], str]
BROKEN_PROMISE = "pass above its resolution"
MOST_MISSES_SHOWN = 15


def ours(dtype: str, device: str, alone: bool, example: Example, seed: int) -> str:
    row = checked(example, dtype, device, seed, alone)
    return (
        BROKEN_PROMISE if example.kind and breaks_its_promise(example, row, seed) else row.verdict
    )


def pytorch(dtype: str, example: Example, seed: int) -> str:
    import torch

    if math.prod(example.data.shape) >= 10_000:
        return "not run"
    inputs = example.inputs("torch", dtype, seed=seed)
    agrees = torch.autograd.gradcheck(example.function("torch"), inputs, raise_exception=False)
    return "pass" if agrees else "fail"


def jax(dtype: str, example: Example, seed: int) -> str:
    import jax
    import jax.test_util

    with jax.enable_x64(dtype == "float64"):
        inputs, function = example.inputs("jax", dtype, seed=seed), example.function("jax")
        count = sum(x.dtype.kind == "f" for x in inputs)

        def of_floats(*floats: Any) -> Any:
            return function(*map(jax.numpy.asarray, floats), *inputs[count:])

        check_grads: Callable[..., None] = jax.test_util.check_grads
        try:
            check_grads(of_floats, inputs[:count], order=1, modes=["rev"])
        except AssertionError:
            return "fail"
    return "pass"


CHECKERS: dict[str, Checker] = {
    "cpu-float32": partial(ours, "float32", "cpu", False),
    "wgpu-float32": partial(ours, "float32", "wgpu", False),
    "cpu-float32-alone": partial(ours, "float32", "cpu", True),
    "wgpu-float32-alone": partial(ours, "float32", "wgpu", True),
    "cpu-float64": partial(ours, "float64", "cpu", False),
    "cpu-float16": partial(ours, "float16", "cpu", False),
    "pytorch-float32": partial(pytorch, "float32"),
    "pytorch-float64": partial(pytorch, "float64"),
    "jax-float32": partial(jax, "float32"),
    "jax-float64": partial(jax, "float64"),
}


def score(name: str, groups: dict[str, Sequence[Example]], seed: int) -> None:
    wanted = {"correct": ["pass"], "wrong": ["fail"], "on kinks": ["pass", "inconclusive"]}
    cells, misses = [], []
    for group, examples in groups.items():
        verdicts = [CHECKERS[name](example, seed) for example in examples]
        counts = Counter(verdicts)
        counts["pass"] += counts[BROKEN_PROMISE]
        cells.append(" / ".join(f"{counts[each]:3}" for each in ("pass", "inconclusive", "fail")))
        misses += [
            f"{group}, {verdict}: {example}"
            for example, verdict in zip(examples, verdicts, strict=True)
            if verdict not in (*wanted[group], "not run")
        ]
    print(f"{name:20}" + "".join(f"{cell:>20}" for cell in cells))
    misses.sort(key=lambda miss: ", inconclusive" in miss)
    for miss in misses[:MOST_MISSES_SHOWN]:
        print(f"    {miss}")
    if len(misses) > MOST_MISSES_SHOWN:
        print(f"    and {len(misses) - MOST_MISSES_SHOWN} more")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CHECKERS, default=CHECKERS, metavar="ROW")
    parser.add_argument("--seed", type=int, default=0, help="for the data and for our checker")
    parser.add_argument("--fresh", type=int, metavar="N", help="draw N new examples of each sort")
    options = parser.parse_args()
    groups: dict[str, Sequence[Example]] = {
        "correct": CORRECT,
        "wrong": WRONG,
        "on kinks": ON_KINKS,
    }
    if options.fresh:
        draw = partial(fresh_examples, options.fresh, options.seed)
        groups = {"correct": draw(), "wrong": draw(wrong=True)}

    print("pass / inconclusive / fail")
    print(" " * 20 + "".join(f"{f'{len(each)} {name}':>20}" for name, each in groups.items()))
    # PyTorch warns of every float32 input.
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        for name in options.only:
            score(name, groups, options.seed)


if __name__ == "__main__":
    main()

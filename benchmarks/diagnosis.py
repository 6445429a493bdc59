"""How often the checker names the right mistake: python -m benchmarks.diagnosis"""

import argparse
from collections import Counter

import numpy as np

import workbench as wb
from tests.checks.corpus import WRONG, Example
from workbench.checks import Report


def check(example: Example, library: str, dtype: str, device: str) -> Report:
    if library == "numpy":
        forward, backward = example.rule(np).forward, example.backward(np)
        return wb.gradcheck(forward, *example.arrays(dtype), backward=backward)
    return wb.gradcheck(example.function(library), *example.inputs(library, dtype, device))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    libraries = ["numpy", "workbench", "torch", "jax"]
    parser.add_argument("--library", default="numpy", choices=libraries)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--dtype", default="float32", choices=["float32", "float64"])
    options = parser.parse_args()

    counts: Counter[tuple[str | None, str]] = Counter()
    for example in WRONG:
        report = check(example, options.library, options.dtype, options.device)
        found = report.diagnosis.kind if report.diagnosis else f"({report.verdict})"
        counts[example.kind, found] += 1
        if found != example.kind:
            print(f"{example}: labelled {example.kind}, found {found}")

    print(f"\n{'label':18}{'cases':>6}{'right':>7}")
    totals = Counter(example.kind for example in WRONG)
    for kind, total in totals.most_common():
        print(f"{kind:18}{total:6}{counts[kind, str(kind)]:7}")
    right = sum(count for (kind, found), count in counts.items() if kind == found != "unknown")
    with_kind = totals.total() - totals["unknown"]
    print(f"\nNamed right: {right} of the {with_kind} that have a kind ({right / with_kind:.1%})")


if __name__ == "__main__":
    main()

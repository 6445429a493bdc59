"""Do other people's models pass, and is a fault planted in one found? python -m benchmarks.locating

A fault counts as located if the diagnosis gives its module and its line, and for a wrong rule its
node too. Any other diagnosis with a node or a line is a wrong blame. A fault is drawn again if the
library's own autograd shows that it changes no gradient.
"""

import argparse
import inspect
import random
import sys
import time
from collections import Counter
from typing import Any

import jax
import numpy as np
import torch
import transformers

import workbench as wb
from benchmarks.architectures import Fault, architectures
from benchmarks.timing import exit_status
from workbench.checks import Report
from workbench.checks.subjects.meter import Meter

# What a rule does to the gradient, in either library.
SLIPS = {
    "10% too large": lambda g: 1.1 * g,
    "sign": lambda g: -g,
    "mean dropped": lambda g: g - g.mean(),
    "half zeroed": lambda g: g * (g > 0),
    "0.5% too small": lambda g: 0.995 * g,
}


def torch_function(slip: Fault) -> Fault:
    class Planted(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x.clone())
        backward = staticmethod(lambda ctx, g: slip(g))

    return lambda y: Planted.apply(y)


def torch_library_op(slip: Fault) -> Fault:
    @torch.library.custom_op(f"bench::Planted{id(slip)}", mutates_args=())
    def op(x: torch.Tensor) -> torch.Tensor:
        return x.clone()

    op.register_autograd(lambda ctx, g: slip(g))
    return lambda y: op(y)


def jax_vjp(slip: Fault) -> Fault:
    @jax.custom_vjp
    def Planted(x: Any) -> Any:
        return x

    Planted.defvjp(lambda x: (x, None), lambda _, g: (slip(g),))
    return lambda y: Planted(y)


def jax_jvp(slip: Fault) -> Fault:
    @jax.custom_jvp
    def Planted(x: Any) -> Any:
        return x

    Planted.defjvps(lambda t, _, x: slip(t))
    return lambda y: Planted(y)


def under_no_grad(y: Any) -> Any:
    with torch.no_grad():
        return y * 1


def faults() -> dict[str, dict[str, dict[str, Fault]]]:
    """By library, and then by whether they are rules or cuts."""
    linear = {name: slip for name, slip in SLIPS.items() if name != "half zeroed"}
    makers = {
        "torch": [(torch_function, SLIPS), (torch_library_op, SLIPS)],
        "jax": [(jax_vjp, SLIPS), (jax_jvp, linear)],
    }
    cuts = {
        "torch": {
            "detach": lambda y: y.detach(),
            "half detached": lambda y: (y + y.detach()) / 2,
            ".data": lambda y: y.data,
            "NumPy": lambda y: torch.from_numpy(y.detach().numpy() * 1),
            "no_grad": under_no_grad,
        },
        "jax": {
            "stop_gradient": lambda y: jax.lax.stop_gradient(y),
            "half stopped": lambda y: (y + jax.lax.stop_gradient(y)) / 2,
            "NumPy": lambda y: jax.pure_callback(
                np.array, y, jax.lax.stop_gradient(y), vmap_method="sequential"
            ),
        },
    }
    return {
        library: {
            "rule": {
                f"{make.__name__}, {name}": make(slip)
                for make, slips in makers[library]
                for name, slip in slips.items()
            },
            "cut": cuts[library],
        }
        for library in makers
    }


def check(model: Any) -> tuple[Report, int]:
    calls, tick = [], Meter.tick
    Meter.tick = lambda meter: calls.append(tick(meter))
    try:
        return wb.gradcheck(model.function, *model.inputs, kwargs=model.kwargs), len(calls)
    finally:
        Meter.tick = tick


def matters(healthy: list[np.ndarray], spoilt: list[np.ndarray]) -> bool:
    """Whether some gradient that is not all rounding has changed by a thousandth of its size."""
    sizes = [np.sqrt(np.mean(np.square(g))) for g in healthy]
    changes = [np.sqrt(np.mean(np.square(a - b))) for a, b in zip(healthy, spoilt, strict=True)]
    return any(c > 1e-3 * s > 1e-7 * max(sizes) for c, s in zip(changes, sizes, strict=True))


def outcome(report: Report, path: str, kind: str, fault: Fault) -> str:
    found = report.diagnosis
    if found is None or (found.node is None and found.source is None):
        return "not located" if found else report.verdict
    lines, first = inspect.getsourcelines(fault)
    is_the_line = found.source.file == __file__ and 0 <= found.source.line - first < len(lines)
    is_the_node = kind == "cut" or "Planted" in found.node
    return "located" if found.module == path and is_the_line and is_the_node else "wrong blame"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="models whose names contain this")
    options = parser.parse_args()
    transformers.logging.set_verbosity_error()
    makers = architectures(options.seed).items()
    models = {name: make() for name, make in makers if options.only in name}

    healthy = {}
    for name, model in models.items():
        start = time.perf_counter()
        report, calls = healthy[name] = check(model)
        (row,) = report.rows
        print(
            f"{name:18} {row.verdict:12} {len(row.comparisons):3} inputs {calls:4} calls "
            f"{time.perf_counter() - start:5.1f} s  resolution {row.resolution:.0e}  {row.reason}",
            flush=True,
        )

    rng, kinds, outcomes, most_calls = random.Random(options.seed), faults(), Counter(), 0
    for number in range(options.faults):
        name = list(models)[number % len(models)]
        model, kind = models[name], rng.choice(["rule", "cut"])
        while True:
            path = rng.choice(model.paths())
            label, fault = rng.choice(list(kinds[model.library][kind].items()))
            if matters(model.gradients(), (spoilt := model.plant(path, fault)).gradients()):
                break
        report, calls = check(spoilt)
        result, most_calls = outcome(report, path, kind, fault), max(most_calls, calls)
        outcomes[result] += 1
        print(f"{result:12} {calls:4} calls  {name}: {label} at {path}", flush=True)
        if result != "located":
            print(report)

    print(f"\n{dict(outcomes)}, in at most {most_calls} calls")
    return exit_status(
        {
            "every healthy model passes": all(report for report, _ in healthy.values()),
            "in at most 1,000 calls": all(calls <= 1000 for _, calls in healthy.values()),
            "95% of the faults are located": outcomes["located"] >= 0.95 * options.faults,
            "none is blamed on a wrong node": not outcomes["wrong blame"],
        }
    )


if __name__ == "__main__":
    sys.exit(main())

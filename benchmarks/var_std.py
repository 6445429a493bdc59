"""var and std in float32, forward plus backward, against PyTorch and jitted JAX.

Exits with 1 if the cpu target is missed. On cuda the peer is PyTorch; wgpu has none here.
"""

import argparse
import statistics
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import workbench as wb
from benchmarks.timing import interleaved
from workbench.backends.registry import get_backend

Step = Callable[[], Any]
Values = NDArray[np.float32]
Dims = tuple[int, ...]

TARGET = 1.5  # Times the faster peer, as a geometric mean; and slower in no case.
CASES = [
    ((2048, 1024), (1,)),
    ((4096, 1024), (1,)),
    ((2048, 1024), (0,)),
    ((4096, 1024), (0,)),
    ((2048, 1024), (0, 1)),
    ((4096, 1024), (0, 1)),
    ((32, 64, 32, 32), (0, 2, 3)),
    ((64, 64, 32, 32), (0, 2, 3)),
]


def eager_step(
    library: Any, device: str, function: str, data: Values, dims: Dims, upstream: Values
) -> Step:
    """The same code serves workbench and PyTorch."""
    x = library.tensor(data, device=device, requires_grad=True)
    g = library.tensor(upstream, device=device)
    if library is wb:
        wait = get_backend(device).synchronize
    else:
        wait = library.cuda.synchronize if device == "cuda" else lambda: None

    def step() -> Any:
        y = getattr(x, function)(dims)
        (gradient,) = library.autograd.grad(y, x, g)
        wait()
        return y.detach(), gradient

    return step


def jax_step(function: str, data: Values, dims: Dims, upstream: Values) -> Step:
    import jax

    @jax.jit
    def both_passes(x: Any, g: Any) -> Any:
        y, pull_back = jax.vjp(lambda x: getattr(x, function)(axis=dims, ddof=1), x)
        return y, pull_back(g)[0]

    x, g = jax.device_put((data, upstream), jax.devices("cpu")[0])
    return lambda: jax.block_until_ready(both_passes(x, g))


def contenders(device: str, function: str, data: Values, dims: Dims) -> dict[str, Step]:
    shape = data.sum(axis=dims).shape
    upstream = np.random.default_rng(1).uniform(0.5, 2, shape).astype(np.float32)
    steps = {"workbench": eager_step(wb, device, function, data, dims, upstream)}
    if device != "wgpu":
        import torch

        steps["PyTorch"] = eager_step(torch, device, function, data, dims, upstream)
    if device == "cpu":
        steps["JAX"] = jax_step(function, data, dims, upstream)
    check_results(steps, function, data, dims, upstream)
    return steps


def check_results(
    steps: dict[str, Step], function: str, data: Values, dims: Dims, upstream: Values
) -> None:
    """Every contender must give the closed form, worked out in float64."""
    exact = data.astype(np.float64)
    value = getattr(exact, function)(axis=dims, ddof=1, keepdims=True)
    slope = upstream.reshape(value.shape) * (2 if function == "var" else 1 / value)
    gradient = slope * (exact - exact.mean(dims, keepdims=True)) / (data.size / value.size - 1)
    for name, step in steps.items():
        for got, expected in zip(step(), (value, gradient), strict=True):
            on_host = np.asarray(got.cpu() if hasattr(got, "cpu") else got).ravel()
            error = np.linalg.norm(on_host - expected.ravel()) / np.linalg.norm(expected)
            if not error < 1e-3:
                sys.exit(f"{name} has {function} over {dims} wrong by {error:.1e}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda", "wgpu"])
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--scale", type=int, default=1, help="multiplies each first dim")
    args = parser.parse_args()
    try:
        backend = get_backend(args.device)
    except wb.DeviceUnavailableError as error:
        sys.exit(str(error))
    print(f"{args.device}: {backend.hardware}{' (software)' * backend.is_software}")

    ratios = []
    for function in ("var", "std"):
        for (rows, *rest), dims in CASES:
            shape = (rows * args.scale, *rest)
            data = np.random.default_rng(0).standard_normal(shape, np.float32) + 3
            seconds = interleaved(contenders(args.device, function, data, dims), args.rounds)
            line = "  ".join(f"{name} {time * 1e3:6.2f} ms" for name, time in seconds.items())
            ours = seconds.pop("workbench")
            if seconds:
                ratios.append(min(seconds.values()) / ours)
                line += f"  {ratios[-1]:5.2f}x"
            print(f"{function} {shape!s:18} over {dims!s:10} {line}", flush=True)
    if not ratios:
        return 0
    typical = statistics.geometric_mean(ratios)
    print(f"against the faster peer: geometric mean {typical:.2f}x, worst {min(ratios):.2f}x")
    return int(args.device == "cpu" and (typical < TARGET or min(ratios) < 1))


if __name__ == "__main__":
    sys.exit(main())

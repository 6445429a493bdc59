"""wgpu against tinygrad's WebGPU backend on the same adapter, in float32.

tinygrad runs each case both plainly and under TinyJit, and the faster counts. Exits with 1 if it
wins a case, or cannot be compared. `make bench` installs it; run `python -m benchmarks.wgpu`.
"""

import argparse
import importlib.util
import itertools
import os
import platform
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import workbench as wb
from benchmarks.timing import interleaved
from workbench.backends.registry import get_backend
from workbench.backends.wgpu import adapter

Step = Callable[[], Any]
Steps = dict[str, Step]
Values = NDArray[np.float32]
Dims = tuple[int, ...]

REDUCTIONS = [
    ((4096, 1024), (1,)),
    ((4096, 1024), (0,)),
    ((4096, 1024), (0, 1)),
    ((64, 64, 32, 32), (0, 2, 3)),
]


class PeerUnavailableError(Exception):
    pass


def open_tinygrad() -> Any:
    """tinygrad, with its WebGPU device open on the adapter that workbench uses."""
    ours = adapter.find_adapter().info
    dawn = importlib.util.find_spec("pydawn")
    if dawn is None or dawn.origin is None or not importlib.util.find_spec("tinygrad"):
        raise PeerUnavailableError("run pip install tinygrad dawn-python")
    for library in Path(dawn.origin).parent.glob(f"lib/*_{platform.machine()}.*"):
        if library.suffix == (".dylib" if sys.platform == "darwin" else ".so"):
            os.environ.setdefault("WEBGPU_PATH", str(library))
    os.environ.setdefault("XDG_RUNTIME_DIR", tempfile.gettempdir())  # Without one, Mesa complains.
    os.environ["DEV"] = "WEBGPU"
    os.environ["WEBGPU_BACKEND"] = f"WGPUBackendType_{ours['backend_type']}"
    try:
        import tinygrad
        from tinygrad.runtime import ops_webgpu
        from tinygrad.runtime.autogen import webgpu

        theirs = webgpu.WGPUAdapterInfo()
        webgpu.wgpuDeviceGetAdapterInfo(tinygrad.Device["WEBGPU"].device_res, theirs)
    except (AttributeError, ImportError, OSError, RuntimeError) as error:
        raise PeerUnavailableError(f"it cannot open its device ({error})") from error
    name = ops_webgpu.from_wgpu_str(theirs.device)
    if (name, theirs.vendorID) != (ours["device"], ours["vendor_id"]):
        raise PeerUnavailableError(f"it chose another adapter, {name}")
    return tinygrad


def plain_and_jitted(tinygrad: Any, build: Callable[[Callable[..., Any]], Step]) -> Steps:
    """`build` makes a step, and wraps its device work in the decorator that it is given."""
    if tinygrad is None:
        return {}
    return {"tinygrad": build(lambda work: work), "TinyJit": build(tinygrad.TinyJit)}


def require_close(what: str, got: Any, expected: Any) -> None:
    error = np.linalg.norm(np.ravel(got) - np.ravel(expected)) / np.linalg.norm(expected)
    if not error < 1e-3:
        sys.exit(f"{what} is wrong by {error:.1e}")


def statistic(function: str, shape: tuple[int, ...], dims: Dims, tinygrad: Any) -> Steps:
    """Forward and backward, until the device has finished. The results stay on it."""
    rng = np.random.default_rng(0)
    data = rng.standard_normal(shape, np.float32) + 3
    upstream = rng.uniform(0.5, 2, data.sum(dims, keepdims=True).shape).astype(np.float32)
    x = wb.tensor(data, device="wgpu", requires_grad=True)
    g = wb.tensor(upstream, device="wgpu")

    def ours() -> Any:
        y = getattr(x, function)(dims, keepdim=True)
        (gradient,) = wb.autograd.grad(y, x, g)
        get_backend("wgpu").synchronize()
        return y.detach(), gradient

    def theirs(wrap: Callable[..., Any]) -> Step:
        inputs = [tinygrad.Tensor(values).realize() for values in (data, upstream)]

        @wrap
        def both_passes(x: Any, g: Any) -> Any:
            y = getattr(x, function)(dims, keepdim=True)
            (gradient,) = y.gradient(x, gradient=g)
            return y.realize(gradient), gradient

        def step() -> Any:
            results = both_passes(*inputs)
            tinygrad.Device["WEBGPU"].synchronize()
            return results

        return step

    exact = data.astype(np.float64)
    value = getattr(exact, function)(axis=dims, ddof=1, keepdims=True)
    slope = upstream * (2 if function == "var" else 1 / value)
    gradient = slope * (exact - exact.mean(dims, keepdims=True)) / (data.size / value.size - 1)
    steps = {"workbench": ours} | plain_and_jitted(tinygrad, theirs)
    for name, step in steps.items():
        step(), step()  # TinyJit records the second call, and replays it from the third.
        for got, expected in zip(step(), (value, gradient), strict=True):
            on_host = got.cpu().numpy() if name == "workbench" else got.numpy()
            require_close(f"{name}'s {function} over {dims}", on_host, expected)
    return steps


def mlp(tinygrad: Any) -> Steps:
    """An Adam step of a 64-256-10 MLP with LayerNorm on 128 rows, until the loss is on the host."""
    rng = np.random.default_rng(0)
    data, classes = rng.standard_normal((128, 64), np.float32), rng.integers(10, size=128)

    def new_model() -> Any:
        wb.manual_seed(0)
        nn = wb.nn
        return nn.Sequential(nn.Linear(64, 256), nn.LayerNorm(256), nn.ReLU(), nn.Linear(256, 10))

    def ours(device: str) -> Step:
        model = new_model().to(device)
        optimizer = wb.optim.Adam(model.parameters())
        x, labels = wb.tensor(data, device=device), wb.tensor(classes, device=device)

        def step() -> Any:
            optimizer.zero_grad()
            loss = wb.nn.functional.cross_entropy(model(x), labels)
            loss.backward()
            optimizer.step()
            return loss.item()

        return step

    def theirs(wrap: Callable[..., Any]) -> Step:
        from tinygrad.nn.optim import Adam

        weights = [tinygrad.Tensor(p.detach().numpy()).realize() for p in new_model().parameters()]
        first, first_bias, scale, shift, second, second_bias = weights
        optimizer = Adam(weights)
        inputs = [tinygrad.Tensor(values).realize() for values in (data, classes.astype(np.int32))]

        @wrap
        def train(x: Any, labels: Any) -> Any:
            optimizer.zero_grad()
            hidden = (x.linear(first.T, first_bias).layernorm() * scale + shift).relu()
            loss = hidden.linear(second.T, second_bias).sparse_categorical_crossentropy(labels)
            loss.backward()
            with tinygrad.Context(TRAINING=1):
                return loss.realize(*optimizer.schedule_step())

        return lambda: train(*inputs).item()

    steps = {"workbench": ours("wgpu")} | plain_and_jitted(tinygrad, theirs)
    on_cpu = ours("cpu")
    expected = [on_cpu() for _ in range(4)]
    for name, step in steps.items():
        require_close(f"{name}'s loss over four steps", [step() for _ in expected], expected)
    return steps


def gradient_check(tinygrad: Any) -> Steps:
    """A verdict on the gradient of each row's std.

    tinygrad's package has no checker, so it gets the textbook one: a single backward pass, and a
    central difference for each element, with a step chosen by hand.
    """
    rng, shape = np.random.default_rng(0), (4, 8)
    data = rng.standard_normal(shape, np.float32)
    upstream = rng.standard_normal(shape[0], np.float32)
    x, step_size = wb.tensor(data, device="wgpu"), 2**-6

    def ours() -> bool:
        return bool(wb.gradcheck(lambda x: x.std(1), x))

    def theirs(wrap: Callable[..., Any]) -> Step:
        x, g = (tinygrad.Tensor(values).realize() for values in (data, upstream))

        @wrap
        def backward(x: Any) -> Any:
            return x.std(1).gradient(x, gradient=g)[0].realize()

        @wrap
        def forward(x: Any) -> Any:
            return x.std(1).realize()

        def step() -> bool:
            slopes = []
            for nudge in step_size * np.eye(data.size, dtype=np.float32).reshape(-1, *shape):
                above = forward(tinygrad.Tensor(data + nudge)).numpy()
                below = forward(tinygrad.Tensor(data - nudge)).numpy()
                slopes.append((above - below) @ upstream / (2 * step_size))
            return bool(np.allclose(backward(x).numpy().ravel(), slopes, rtol=1e-2, atol=1e-3))

        return step

    steps = {"workbench": ours} | plain_and_jitted(tinygrad, theirs)
    for name, step in steps.items():
        if not step():
            sys.exit(f"{name} rejects the gradient of std")
    return steps


def cases() -> Iterator[tuple[str, Callable[[Any], Steps], int]]:
    """Each case's name, what builds its contenders, and the timed calls in one round."""
    for function, (shape, dims) in itertools.product(("var", "std"), REDUCTIONS):
        yield f"{function} {shape} over {dims}", partial(statistic, function, shape, dims), 3
    yield "MLP step", mlp, 3
    yield "gradient check", gradient_check, 1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", default="", help="run the cases whose names contain this")
    args = parser.parse_args()
    try:
        backend = get_backend("wgpu")
    except wb.DeviceUnavailableError as error:
        sys.exit(str(error))
    print(f"workbench: {backend.hardware} ({'software' if backend.is_software else 'a GPU'})")
    try:
        tinygrad = open_tinygrad()
        print("tinygrad: the same adapter, through Dawn")
    except PeerUnavailableError as error:
        tinygrad = None
        print(f"tinygrad is not available: {error}")

    missed = []
    for name, build, repeats in cases():
        if args.only not in name:
            continue
        seconds = interleaved(build(tinygrad), args.rounds, repeats)
        line = "  ".join(f"{who} {time * 1e3:7.2f} ms" for who, time in seconds.items())
        ours = seconds.pop("workbench")
        if seconds:
            ratio = min(seconds.values()) / ours
            line += f"  {ratio:5.2f}x"
            missed += [name] if ratio <= 1 else []
        print(f"{name:36} {line}", flush=True)
    if missed:
        print(f"slower than tinygrad: {'; '.join(missed)}")
    return int(bool(missed) or tinygrad is None)


if __name__ == "__main__":
    sys.exit(main())

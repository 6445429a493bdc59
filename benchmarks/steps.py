"""Whole forward and backward passes on cpu, as multiples of PyTorch's time for the same code."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

import workbench as wb
from benchmarks.timing import interleaved

Step = Callable[[], float]


def chain(library: Any) -> Step:
    x, weight = (library.full((8,), value, requires_grad=True) for value in (1.0, 0.5))

    def step() -> float:
        y = x
        for _ in range(500):
            y = (y * weight + 0.1).tanh()
        loss = y.sum()
        loss.backward()
        return float(loss.item())

    return step


def mlp(nn: Any) -> list[Any]:
    return [nn.Linear(64, 256), nn.LayerNorm(256), nn.ReLU(), nn.Linear(256, 10)]


def cnn(nn: Any) -> list[Any]:
    first = [nn.Conv2d(1, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)]
    second = [nn.Conv2d(8, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
    return [*first, *second, nn.Flatten(), nn.Linear(784, 10)]


def transformer(nn: Any) -> list[Any]:
    layer = nn.TransformerEncoderLayer(64, 4, 256, 0.0, "gelu", batch_first=True)
    return [nn.TransformerEncoder(layer, 2), nn.Flatten(), nn.Linear(2048, 10)]


def training(layers: Callable[[Any], list[Any]], shape: tuple[int, ...], library: Any) -> Step:
    """One Adam step. Both libraries start from the same weights and data."""
    torch.manual_seed(0)
    weights = torch.nn.Sequential(*layers(torch.nn)).state_dict()
    model = library.nn.Sequential(*layers(library.nn))
    model.load_state_dict(weights)
    rng = np.random.default_rng(0)
    x = library.tensor(rng.standard_normal(shape, np.float32))
    labels = library.tensor(rng.integers(10, size=shape[0]))
    optimizer = library.optim.Adam(model.parameters(), lr=1e-5)

    def step() -> float:
        optimizer.zero_grad()
        loss = library.nn.functional.cross_entropy(model(x), labels)
        loss.backward()
        optimizer.step()
        return float(loss.item())

    return step


CASES: dict[str, Callable[[Any], Step]] = {
    "chain of 1,500 ops on 8 values": chain,
    "MLP with LayerNorm, batch 128": partial(training, mlp, (128, 64)),
    "CNN on 28 by 28, batch 32": partial(training, cnn, (32, 1, 28, 28)),
    "2-layer transformer, 16 by 32 tokens": partial(training, transformer, (16, 32, 64)),
}


def main() -> None:
    for name, build in CASES.items():
        steps = {"workbench": build(wb), "PyTorch": build(torch)}
        losses = [step() for step in steps.values()]
        if not np.isclose(losses[0], losses[1], rtol=1e-4):
            sys.exit(f"{name}: the losses differ: {losses}")
        ours, theirs = interleaved(steps, rounds=5).values()
        print(
            f"{name:38} {ours * 1e3:6.1f} ms  PyTorch {theirs * 1e3:6.1f} ms  {ours / theirs:.1f}x"
        )


if __name__ == "__main__":
    main()

"""One backward pass on one kind of data, as a custom function of each library."""

import importlib
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import workbench as wb
from tests.checks.corpus.data import Data
from tests.checks.corpus.rule import Rule


@dataclass(frozen=True)
class Example:
    rule: type[Rule]
    data: Data
    method: str = "backward"  # Or the name of one of the rule's mistakes.

    @property
    def kind(self) -> str | None:
        """The mistake's `diagnosis.kind`. None for a correct backward pass."""
        return getattr(getattr(self.rule, self.method), "kind", None)

    def __str__(self) -> str:
        slip = f" {self.method}" if self.kind else ""
        return f"{self.rule.__name__}{slip} ({self.data})"

    def backward(self, xp: Any) -> Callable[..., Any]:
        return getattr(self.rule(xp), self.method)

    def arrays(self, dtype: str, seed: int = 0) -> list[NDArray[Any]]:
        rng = np.random.default_rng([seed, zlib.crc32(str(self).encode())])
        drawn = self.rule(np).inputs(self.data.draw(rng), rng)
        return [x.astype(dtype) if x.dtype.kind == "f" else x for x in drawn]

    def inputs(self, library: str, dtype: str, device: str = "cpu", seed: int = 0) -> list[Any]:
        arrays = self.arrays(dtype, seed)
        if library == "jax":
            return [importlib.import_module("jax.numpy").asarray(x) for x in arrays]
        xp = importlib.import_module(library)
        return [xp.tensor(x, device=device, requires_grad=x.dtype.kind == "f") for x in arrays]

    def function(self, library: str, only: str | None = None) -> Callable[..., Any]:
        """With `only`, it refuses any other dtype, so that no float64 reference can be taken."""
        xp = importlib.import_module("jax.numpy" if library == "jax" else library)
        rule, backward = self.rule(xp), self.backward(xp)

        def forward(*inputs: Any) -> Any:
            if only and not str(inputs[0].dtype).endswith(only):
                raise TypeError(f"{only} only")
            return rule.forward(*inputs)

        def gradients(inputs: Any, upstream: Any) -> tuple[Any, ...]:
            """The integer inputs come last, and get None."""
            given = backward(*inputs, upstream)
            given = given if isinstance(given, tuple) else (given,)
            return given + (None,) * (len(inputs) - len(given))

        if library == "jax":
            return _custom_vjp(forward, gradients)
        return _custom_function(xp, self.rule.__name__, forward, gradients)

    def true_error(self, dtype: str, upstream: NDArray[Any], seed: int = 0) -> list[float]:
        """For each float input, the mistake's relative L2 size, free of rounding in `dtype`."""
        wide = [
            x.astype(np.float64) if x.dtype.kind == "f" else x for x in self.arrays(dtype, seed)
        ]
        right, given = self.rule(np).backward(*wide, upstream), self.backward(np)(*wide, upstream)
        pairs = zip(right, given, strict=True) if isinstance(right, tuple) else [(right, given)]
        return [float(np.linalg.norm(b - a) / (np.linalg.norm(a) or 1e-300)) for a, b in pairs]


def _custom_function(xp: Any, name: str, forward: Any, gradients: Any) -> Any:
    def saving(ctx: Any, *inputs: wb.Tensor) -> Any:
        ctx.save_for_backward(*inputs)
        return forward(*inputs)

    def backward(ctx: Any, upstream: wb.Tensor) -> Any:
        return gradients(ctx.saved_tensors, upstream)

    methods = {"forward": staticmethod(saving), "backward": staticmethod(backward)}
    return type(name, (xp.autograd.Function,), methods).apply


def _custom_vjp(forward: Any, gradients: Any) -> Any:
    function = importlib.import_module("jax").custom_vjp(forward)
    function.defvjp(lambda *inputs: (forward(*inputs), inputs), gradients)
    return function

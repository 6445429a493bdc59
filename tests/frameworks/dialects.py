"""What it takes to write one test in workbench, in PyTorch and in JAX."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pytest

import workbench as wb


class Dialect(NamedTuple):
    key: str
    ops: Any
    array: Callable
    rule: Callable  # From forward(x) and backward(x, g), a function whose node is named Slip.
    stop: Callable


def _function(library, forward, backward):
    class Slip(library.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return forward(x)

        @staticmethod
        def backward(ctx, g):
            return backward(*ctx.saved_tensors, g)

    return Slip.apply


def _custom_vjp(jax, forward, backward):
    @jax.custom_vjp
    def Slip(x):
        return forward(x)

    Slip.defvjp(lambda x: (forward(x), x), lambda x, g: (backward(x, g),))
    return Slip


def dialect(key):
    if key == "jax":
        jax = pytest.importorskip("jax")
        array = partial(jax.numpy.array, dtype="float32")
        return Dialect(key, jax.numpy, array, partial(_custom_vjp, jax), jax.lax.stop_gradient)
    ops = wb if key == "workbench" else pytest.importorskip("torch")
    ops.manual_seed(0)

    def array(values):
        return ops.tensor(np.asarray(values), dtype=ops.float32)

    return Dialect(key, ops, array, partial(_function, ops), ops.Tensor.detach)


def counted(model):
    """A list that grows by one with each call of the model."""
    calls = []
    model.register_forward_pre_hook(lambda *_: calls.append(None))
    return calls


def residual_net(nn, depth, activations=None):
    """`activations` puts other functions in the place of tanh, by the number of the block."""

    class Activation(nn.Module):
        def __init__(self, function):
            super().__init__()
            self.function = function

        def forward(self, x):
            return self.function(x)

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            functions = [(activations or {}).get(at, lambda x: x.tanh()) for at in range(depth)]
            self.blocks = nn.ModuleList(
                [nn.Sequential(nn.Linear(6, 6), Activation(f), nn.LayerNorm(6)) for f in functions]
            )

        def forward(self, x, scale=1.0):
            for block in self.blocks:
                x = x + block(x)
            return {"loss": (scale * x).sin().mean(), "hidden": x}

    return Net()

"""One backward pass by PyTorch's own engine that leaves the graph and every `.grad` as it was."""

import gc
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch.autograd.graph import GradientEdge

from workbench.frameworks.torch.rules import padded
from workbench.frameworks.trace import Port, Step
from workbench.frameworks.values import Value

Keep = Callable[[Any], Value | None]


def run_backward(
    steps: list[Step], seeds: Sequence[tuple[Port, Any]], retaining: Iterable[Any], keep: Keep
) -> str | None:
    """Fill in the gradients of `steps`, whose rules can all be reached. Or else say what failed."""
    reachable = set(steps)
    # PyTorch runs only the rules that lead to these, and returns what arrives at each.
    ends = [
        Port(step, output)
        for step in steps
        if reachable.isdisjoint(step.parents)
        for output in range(len(step.outputs))
    ]
    with ExitStack() as undo:
        # `autograd.grad` spares the leaves, but it adds to `.grad` where retain_grad() was called.
        for x in retaining:
            undo.callback(setattr, x, "grad", x.grad)
        for step in steps:
            undo.callback(step.node.register_prehook(partial(_note_arrived, step, keep)).remove)
            undo.callback(step.node.register_hook(partial(_note_sent, step, keep)).remove)
        try:
            gradients = torch.autograd.grad(
                [GradientEdge(port.step.node, port.output) for port, _ in seeds],
                [GradientEdge(port.step.node, port.output) for port in ends],
                [seed for _, seed in seeds],
                retain_graph=True,
                allow_unused=True,
            )
        except RuntimeError as error:
            return _failure(error)
    for port, gradient in zip(ends, gradients, strict=True):
        port.step.fill(port.output, grad=keep(gradient))
    return None


def retaining_anywhere() -> list[Any]:
    """A node does not tell which tensors retain its gradient, so all objects are searched."""
    return [x for x in gc.get_objects() if issubclass(type(x), torch.Tensor) and x.retains_grad]


def _note_arrived(step: Step, keep: Keep, arrived: Sequence[Any]) -> None:
    for output, gradient in enumerate(arrived):
        step.fill(output, grad=keep(gradient))


def _note_sent(step: Step, keep: Keep, sent: Sequence[Any], _: object) -> None:
    pairs = zip(step.node.next_functions, sent, strict=True)
    step.sent = padded(step.node, [None if fed is None else keep(g) for (fed, _), g in pairs])


def _failure(error: RuntimeError) -> str:
    if "use_reentrant" in str(error):  # PyTorch raises one type for every cause.
        return (
            "There are no gradients: a checkpoint with use_reentrant=True cannot run without "
            "writing to .grad. Pass it use_reentrant=False."
        )
    first_line = str(error).strip().partition("\n")[0]
    return f"There are no gradients, since PyTorch's backward failed: {first_line}"

"""One backward pass by PyTorch's own engine that leaves the graph and every `.grad` as it was."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch.autograd.graph import GradientEdge

from workbench.interop.torch_graph.values import Copies
from workbench.recording.values import Value


class Backward:
    def __init__(self, graph: list[Any], blocked: set[Any], copies: Copies) -> None:
        """The rules of the `blocked` nodes cannot run, for lack of their saved tensors."""
        self._graph, self._copies = graph, copies
        self.arrived: dict[tuple[Any, int], Value | None] = {}
        self.sent: dict[Any, list[Value | None]] = {}
        self.notes: list[str] = []
        # Other paths may still reach these, but part of a sum must not be shown as the gradient.
        self.cut_off: set[Any] = set()
        for node in reversed(graph):
            if node in blocked or node in self.cut_off:
                self.cut_off.update(fed for fed, _ in node.next_functions if fed is not None)

    def run(self, outputs: Sequence[torch.Tensor], seeds: Sequence[torch.Tensor]) -> None:
        # PyTorch runs only the rules that lead to these, and returns what arrives at each.
        wanted = [
            GradientEdge(node, output)
            for node in self._graph
            if node not in self.cut_off
            for output in range(len(node._input_metadata))
        ]
        with ExitStack() as undo:
            undo.enter_context(_retained_grads_kept())
            for node in self._graph:
                undo.callback(node.register_hook(partial(self._note_sent, node)).remove)
            try:
                grads = torch.autograd.grad(
                    outputs, wanted, seeds, retain_graph=True, allow_unused=True
                )
            except RuntimeError as error:
                # The graph is still worth seeing, and most of all when its backward fails.
                self.cut_off = set(self._graph)
                self.sent.clear()
                self.notes.append(_failure(error))
                return
        for edge, grad in zip(wanted, grads, strict=True):
            self.arrived[edge.node, edge.output_nr] = self._copies.gradient(grad)

    def _note_sent(self, node: Any, sent: Sequence[torch.Tensor | None], _: object) -> None:
        self.sent[node] = [
            None if fed is None else self._copies.gradient(grad)
            for (fed, _), grad in zip(node.next_functions, sent, strict=True)
        ]


@contextmanager
def _retained_grads_kept() -> Iterator[None]:
    """`autograd.grad` spares the leaves, but it adds to `.grad` where `retain_grad()` was called.

    A node does not tell of such tensors, so all of Python's objects are searched for them.
    """
    retaining = [
        (x, x.grad)
        for x in gc.get_objects()
        if issubclass(type(x), torch.Tensor) and x.retains_grad
    ]
    try:
        yield
    finally:
        for x, grad in retaining:
            x.grad = grad


def _failure(error: RuntimeError) -> str:
    if "use_reentrant" in str(error):
        return (
            "There are no gradients: a checkpoint with use_reentrant=True cannot run without "
            "writing to .grad. Pass it use_reentrant=False."
        )
    first_line = str(error).strip().partition("\n")[0]
    return f"There are no gradients, since PyTorch's backward failed: {first_line}"

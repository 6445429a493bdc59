"""`record`: copy a live graph, and what one backward pass sends through it."""

from __future__ import annotations

import gc
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from workbench.autograd.calls import keeping_calls
from workbench.autograd.differentiate import seeds_for
from workbench.autograd.grad_mode import enable_grad
from workbench.autograd.graph import reachable
from workbench.autograd.variable import is_tensor
from workbench.nn.modules.module import Module
from workbench.recording.names import Names
from workbench.recording.nodes import op_name
from workbench.recording.pytorch import belongs_to_pytorch, recorder
from workbench.recording.recording import Recording
from workbench.recording.transcript import Transcript, in_forward_order
from workbench.recording.values import RELEASED
from workbench.tensors.creation import tensor
from workbench.tensors.tensor import Tensor

Outputs = Tensor | Sequence[Tensor]


def record(
    output: Outputs | Callable[..., Outputs], /, *inputs: object, upstream: object = None
) -> Recording:
    """Record the graph behind `output`, or behind `f(*inputs)`, and one backward pass through it.

    `upstream` is the gradient that the pass starts from, and defaults to ones. With several outputs
    it has one entry for each. No `.grad` changes and nothing is released, but hooks do run.
    PyTorch's tensors and modules are taken too.
    """
    function = output if callable(output) else None
    if function is not None and belongs_to_pytorch(function, *inputs):
        return recorder().record_function(function, inputs, upstream)
    if callable(output):
        with enable_grad(), keeping_calls():
            output = output(*_fresh_leaves(output, inputs))
    elif inputs:
        raise TypeError(
            "record: inputs go with a function, as in record(f, x). To give the gradient that "
            "backward starts from, write record(y, upstream=g)"
        )
    if belongs_to_pytorch(output):
        return recorder().record_output(output, upstream)
    return Capture(output, upstream, function).recording()


class Capture:
    """A graph as it stands now, with the user's names for it, ready to be copied."""

    def __init__(self, output: Outputs, upstream: object = None, function: object = None) -> None:
        outputs = _as_outputs(output)
        given = [upstream] if is_tensor(output) else one_for_each(upstream, outputs)
        upstreams = [_as_upstream(g, y) for g, y in zip(given, outputs, strict=True)]
        self._seeds = seeds_for("record", outputs, upstreams)
        self._outputs = [y._new_handle() for y in outputs]
        with no_cycle_collection():
            self._graph = in_forward_order(node for (node, _), _ in self._seeds if node is not None)
            self._names = Names(self._graph, outputs, function)
        self._notes = notes_on_ones(outputs, given)

    def recording(self, backward: bool = True) -> Recording:
        """Without `backward` it has no gradients, and is made in a fraction of the time."""
        # What a checkpoint saves is known only once it has had its turn.
        backward = backward or any(node.checkpointed for node in self._graph)
        with no_cycle_collection():
            transcript = Transcript(self._graph, self._seeds if backward else [])
            nodes = transcript.nodes(self._outputs, self._names)
        on_host = [
            f"{copy.device} has no kernel for {op_name(copy.name)}, so it ran on "
            "the host: its numbers are the CPU's."
            for node, copy in zip(self._graph, nodes, strict=True)
            if node.ran_on_host
        ]
        released = [] if transcript.is_complete else [f"{RELEASED}."]
        return Recording(
            nodes,
            roots=tuple(filter(None, (transcript.link(edge) for edge, _ in self._seeds))),
            notes=tuple(dict.fromkeys([*self._notes, *released, *on_host])),
            seeds=tuple(transcript.value(seed) for _, seed in self._seeds),
            grad_fns=tuple(self._graph),
        )


@contextmanager
def no_cycle_collection() -> Iterator[None]:
    """A copy makes many objects and no garbage. Searching them for cycles would double its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def count_nodes(output: Outputs) -> int:
    """How many nodes a recording would have, without running backward."""
    return len(reachable(y.grad_fn for y in _as_outputs(output) if y.grad_fn is not None))


def _as_outputs(output: object) -> list[Tensor]:
    outputs: list[Any] = list(output) if isinstance(output, tuple | list) else [output]
    for y in outputs:
        if not is_tensor(y):
            raise TypeError(
                f"record: the output must be a workbench tensor, or several, got "
                f"{type(y).__name__}. Compute it from wb.tensor(..., requires_grad=True)"
            )
    return outputs


def one_for_each(upstream: object, outputs: Sequence[object]) -> Sequence[object]:
    if upstream is None:
        return [None] * len(outputs)
    if not isinstance(upstream, tuple | list) or len(upstream) != len(outputs):
        raise ValueError(
            f"record: there are {len(outputs)} outputs, so upstream must be a tuple with one "
            "gradient for each"
        )
    return upstream


def notes_on_ones(outputs: Sequence[Any], upstreams: Sequence[object]) -> list[str]:
    return [
        f"The output has shape {tuple(y.shape)}, so backward starts from a gradient of ones, as it "
        "would for output.sum(). Pass upstream= to start from another."
        for y, g in zip(outputs, upstreams, strict=True)
        if g is None and y.numel() != 1
    ]


def _as_upstream(given: object, output: Tensor) -> Tensor:
    if given is None:
        return output._filled(1)
    return given if is_tensor(given) else tensor(given, dtype=output.dtype, device=output.device)


def _fresh_leaves(function: Callable[..., Any], inputs: Sequence[object]) -> list[object]:
    """Stand-ins for the inputs, so that the graph starts at them and writes do not get out.

    If no input requires a gradient, every float tensor does: there would be nothing to see.
    """
    arguments: list[object] = [tensor(x) if isinstance(x, np.ndarray) else x for x in inputs]
    track_all = not any(is_tensor(x) and x.requires_grad for x in arguments)
    names = parameter_names(function)
    for position, x in enumerate(arguments):
        if is_tensor(x):
            leaf = arguments[position] = x._new_handle(linked=False)
            leaf.requires_grad_(x.requires_grad or (track_all and x.is_floating_point()))
            leaf.name = x.name or names.get(position)
    return arguments


def parameter_names(function: Callable[..., Any]) -> dict[int, str]:
    function = function.forward if isinstance(function, Module) else function
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # Some built-in functions have no signature.
        return {}
    return {at: p.name for at, p in enumerate(parameters) if p.kind < p.VAR_POSITIONAL}

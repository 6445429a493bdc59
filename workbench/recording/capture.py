"""`record`: copy a live graph, and what one backward pass sends through it."""

from __future__ import annotations

import inspect
import linecache
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from workbench.autograd.differentiate import seeds_for
from workbench.autograd.engine import walk
from workbench.autograd.grad_mode import enable_grad
from workbench.autograd.graph import AccumulateGrad, Edge, GradFn, Gradients, reachable
from workbench.autograd.variable import is_tensor
from workbench.creation import tensor
from workbench.recording.nodes import Link, Node, Output, Source
from workbench.recording.recording import Recording
from workbench.recording.values import RELEASED, Value
from workbench.tensor import Tensor

Outputs = Tensor | Sequence[Tensor]


def record(
    output: Outputs | Callable[..., Outputs], /, *inputs: object, upstream: object = None
) -> Recording:
    """Record the graph behind `output`, or behind `f(*inputs)`, and one backward pass through it.

    `upstream` is the gradient that the pass starts from, and defaults to ones. With several outputs
    it has one entry for each. No `.grad` changes and nothing is released, but hooks do run.
    """
    if callable(output):
        with enable_grad():
            output = output(*_fresh_leaves(output, inputs))
    elif inputs:
        raise TypeError(
            "record: inputs go with a function, as in record(f, x). To give the gradient that "
            "backward starts from, write record(y, upstream=g)"
        )
    outputs = _as_outputs(output)
    given = [upstream] if is_tensor(output) else _one_for_each(upstream, outputs)
    upstreams = [_as_upstream(g, y) for g, y in zip(given, outputs, strict=True)]
    seeds = seeds_for("record", outputs, upstreams)

    graph = reachable(node for (node, _), _ in seeds if node is not None)
    positions = {node: position for position, node in enumerate(graph)}
    arrived = {step.node: step.upstreams for step in walk(seeds, inspecting=True)}
    cut_off = _behind_released_values(graph)
    labels = {y._edge()[0]: str(y.name) for y in outputs if y.name}
    nodes = [
        _copy_node(node, labels.get(node, ""), positions, arrived.get(node), node in cut_off)
        for node in graph
    ]

    notes = [
        f"The output has shape {y.shape}, so backward starts from a gradient of ones, as it would "
        "for output.sum(). Pass upstream= to start from another."
        for y, g in zip(outputs, given, strict=True)
        if g is None and y.numel() != 1
    ]
    if not all(node.has_values for node in graph):
        notes.append(f"{RELEASED}.")
    roots = [link for edge, _ in seeds if (link := _link(edge, positions)) is not None]
    return Recording(tuple(nodes), tuple(roots), tuple(dict.fromkeys(notes)))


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


def _one_for_each(upstream: object, outputs: list[Tensor]) -> Sequence[object]:
    if upstream is None:
        return [None] * len(outputs)
    if not isinstance(upstream, tuple | list) or len(upstream) != len(outputs):
        raise ValueError(
            f"record: there are {len(outputs)} outputs, so upstream must be a tuple with one "
            "gradient for each"
        )
    return upstream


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
    names = _parameter_names(function)
    for position, x in enumerate(arguments):
        if is_tensor(x):
            leaf = arguments[position] = x._new_handle(linked=False)
            leaf.requires_grad_(x.requires_grad or (track_all and x.is_floating_point()))
            leaf.name = x.name or names.get(position)
    return arguments


def _parameter_names(function: Callable[..., Any]) -> dict[int, str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # Some built-in functions have no signature.
        return {}
    return {at: p.name for at, p in enumerate(parameters) if p.kind < p.VAR_POSITIONAL}


def _behind_released_values(graph: list[GradFn]) -> set[GradFn]:
    """The nodes that a rule with no values would have sent a gradient to.

    Other paths may still reach them, but part of a sum must not be shown as the gradient.
    """
    blocked = [node for node in graph if not node.has_values]
    return set(reachable(fed for node in blocked for fed, _ in node.next_functions if fed))


def _link(edge: Edge, positions: dict[GradFn, int]) -> Link | None:
    node, output = edge
    return None if node is None else Link(positions[node], output)


def _value(x: Tensor) -> Value:
    return Value.on_device(x._current()._array, x._backend)


def _copy_node(
    node: GradFn,
    label: str,
    positions: dict[GradFn, int],
    arrived: Gradients | None,
    cut_off: bool,
) -> Node:
    leaf = node.variable if isinstance(node, AccumulateGrad) else None
    if arrived is None or cut_off:
        arrived = [None] * len(node.outputs)
    _, dtype, backend = node.outputs[0]
    file, line = node.source
    return Node(
        name=node.name(),
        label=label if leaf is None else str(leaf.name or ""),
        dtype=dtype.name,
        device=backend.name,
        source=Source(file, line, linecache.getline(file, line).strip()),
        formula=node.formula(),
        settings={name: _plain(setting) for name, setting in node.settings().items()},
        inputs=tuple(_link(edge, positions) for edge in node.next_functions),
        outputs=tuple(
            Output(shape, None if g is None else _value(g))
            for (shape, _, _), g in zip(node.outputs, arrived, strict=True)
        ),
        saved={
            name: Value(kept.shape, kept.dtype.name, kept.backend.name, kept.array, kept.backend)
            for name, kept in node.saved.items()
        },
        value=None if leaf is None else _value(leaf),
        cut_off=cut_off,
    )


def _plain(setting: object) -> object:
    """A Function's ctx may hold anything, even a tensor that would keep a whole graph alive."""
    if setting is None or isinstance(setting, int | float | str):
        return setting
    if isinstance(setting, tuple | list):
        return tuple(map(_plain, setting))
    if is_tensor(setting) or isinstance(setting, np.ndarray):
        return f"{type(setting).__name__} of shape {setting.shape}"
    return str(setting)

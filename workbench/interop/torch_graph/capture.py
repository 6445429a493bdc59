"""`record` for PyTorch: its graph, and one backward pass through it, as a Recording."""

import heapq
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.autograd.graph import get_gradient_edge

from workbench.interop.torch_graph.backward import Backward
from workbench.interop.torch_graph.names import Names
from workbench.interop.torch_graph.rules import describe_rule, is_leaf
from workbench.interop.torch_graph.saved import SavedReader
from workbench.interop.torch_graph.trace import Trace
from workbench.interop.torch_graph.values import Copies, dtype_name
from workbench.recording.capture import no_cycle_collection, notes_on_ones, one_for_each
from workbench.recording.nodes import Link, Node, Output
from workbench.recording.recording import Recording
from workbench.recording.values import Value


def record_function(
    function: Callable[..., Any], inputs: Sequence[object], upstream: object
) -> Recording:
    """Watching the forward pass adds each node's line, module and output."""
    copies = Copies()
    trace = Trace(copies)
    output = trace.run(function, inputs)
    return _record(output, upstream, copies, trace)


def record_output(output: object, upstream: object) -> Recording:
    copies = Copies()
    return _record(output, upstream, copies, Trace(copies))


def _record(output: object, upstream: object, copies: Copies, trace: Trace) -> Recording:
    outputs = _as_outputs(output)
    given = [upstream] if isinstance(output, torch.Tensor) else one_for_each(upstream, outputs)
    seeds = [_as_seed(g, y) for g, y in zip(given, outputs, strict=True)]
    edges = [get_gradient_edge(y) for y in outputs]
    graph = _in_forward_order([edge.node for edge in edges])
    positions = {node: position for position, node in enumerate(graph)}

    reader = SavedReader(graph, copies)
    backward = Backward(graph, reader.blocked, copies)
    backward.run(outputs, seeds)
    names = Names(trace)
    places = trace.places(graph)
    results = dict(trace.results)
    results |= {(e.node, e.output_nr): copies.of(y) for e, y in zip(edges, outputs, strict=True)}

    def copy(node: Any) -> Node:
        saved, settings = reader.saved[node], reader.settings[node]
        rule = describe_rule(node, settings)
        value = copies.of(node.variable) if is_leaf(node) else None
        source, modules = places[node]
        outputs = [
            Output(
                () if each.is_nested_tensor else tuple(each.shape),
                backward.arrived.get((node, at)),
                value or results.get((node, at)) or _saved_result(node, saved),
            )
            for at, each in enumerate(node._input_metadata)
        ]
        return Node(
            name="AccumulateGrad" if value else node.name().removeprefix("torch::autograd::"),
            label=names.label(node),
            dtype=dtype_name(node._input_metadata[0].dtype),
            device=str(node._input_metadata[0].device),
            source=source,
            formula=rule.formula,
            settings=settings | rule.settings,
            inputs=rule.padded(
                None if fed is None else Link(positions[fed], at) for fed, at in node.next_functions
            ),
            outputs=tuple(outputs),
            saved=saved,
            value=value,
            cut_off=node in backward.cut_off,
            input_names=rule.input_names,
            sent=rule.padded(backward.sent[node]) if node in backward.sent else (),
            rule=rule.code,
            modules=tuple(call._replace(name=names.of_module(each)) for each, call in modules),
            is_parameter=is_leaf(node) and isinstance(node.variable, torch.nn.Parameter),
            restored_by=reader.restored_by.get(node),
        )

    with no_cycle_collection():
        nodes = tuple(map(copy, graph))
    starts = tuple(filter(None, map(copies.gradient, seeds)))
    notes = [*notes_on_ones(outputs, given), *reader.notes, *backward.notes]
    if copies.unreadable:
        kinds = " and ".join(sorted(copies.unreadable))
        notes.append(f"The values and gradients of {kinds} tensors cannot be shown.")
    return Recording(
        nodes,
        roots=tuple(Link(positions[edge.node], edge.output_nr) for edge in edges),
        notes=tuple(dict.fromkeys(notes)),
        seeds=starts if len(starts) == len(seeds) else (),
    )


def _saved_result(node: Any, saved: dict[str, Value]) -> Value | None:
    return saved.get("result") if len(node._input_metadata) == 1 else None


def _as_outputs(output: object) -> list[torch.Tensor]:
    outputs = list(output) if isinstance(output, tuple | list) else [output]
    if not outputs:
        raise ValueError("record: there is no output. Return the tensor whose graph you want")
    for y in outputs:
        if not isinstance(y, torch.Tensor):
            raise TypeError(
                f"record: with PyTorch, each output must be a torch.Tensor, got "
                f"{type(y).__name__}. Return only the tensors whose graph you want"
            )
        if not y.requires_grad:
            raise RuntimeError(
                "record: this PyTorch tensor has no graph. Compute it from a tensor with "
                "requires_grad=True, outside torch.no_grad() and without detach()"
            )
    return outputs


def _as_seed(given: object, output: torch.Tensor) -> torch.Tensor:
    if given is None:
        return torch.ones_like(output)
    seed = torch.as_tensor(given, dtype=output.dtype, device=output.device).detach()
    if seed.shape != output.shape:
        raise ValueError(
            f"record: upstream has shape {tuple(seed.shape)}, and must have that of the output, "
            f"{tuple(output.shape)}"
        )
    return seed


def _in_forward_order(roots: list[Any]) -> list[Any]:
    """The reverse of the order in which PyTorch runs them: of the nodes that are ready, the newest.

    Sorting would not do, since each thread numbers its nodes by itself.
    """
    uses: Counter[Any] = Counter()
    found = {root: at for at, root in enumerate(dict.fromkeys(roots))}
    unvisited = list(found)
    while unvisited:
        for fed in _fed_by(unvisited.pop()):
            uses[fed] += 1
            if fed not in found:
                found[fed] = len(found)
                unvisited.append(fed)

    def entry(node: Any) -> tuple[int, int, Any]:
        return -node._sequence_nr(), -found[node], node

    ready = sorted(entry(node) for node in found if uses[node] == 0)
    order = []
    while ready:
        order.append(heapq.heappop(ready)[-1])
        for fed in _fed_by(order[-1]):
            uses[fed] -= 1
            if uses[fed] == 0:
                heapq.heappush(ready, entry(fed))
    return order[::-1]


def _fed_by(node: Any) -> list[Any]:
    return [fed for fed, _ in node.next_functions if fed is not None]

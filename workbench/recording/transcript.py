"""Copying our own engine's graph into plain nodes."""

from collections.abc import Iterable, Sequence

import numpy as np

from workbench.autograd.engine import Step, walk
from workbench.autograd.graph import AccumulateGrad, Edge, GradFn, reachable
from workbench.autograd.variable import is_tensor
from workbench.backends.protocol import Array, Backend
from workbench.nn.parameter import Parameter
from workbench.recording.names import Names
from workbench.recording.nodes import Link, ModuleCall, Node, Output, Source
from workbench.recording.rules import Rules
from workbench.recording.values import Value, dtype_name
from workbench.tensors.tensor import Tensor
from workbench.utils.checkpoint import Checkpoint


def in_forward_order(roots: Iterable[GradFn]) -> list[GradFn]:
    """The graph, with each leaf just before its first use.

    A leaf's own node can be far older: it lasts for as long as any earlier graph does.
    """
    graph = reachable(roots)
    ordered: dict[GradFn, None] = {}
    for node in graph:
        if not isinstance(node, AccumulateGrad):
            for fed, _ in node.next_functions:
                if isinstance(fed, AccumulateGrad):
                    ordered.setdefault(fed)
            ordered[node] = None
    return [*(node for node in graph if node not in ordered), *ordered]


class Transcript:
    """One backward pass through a graph, with all that it sent and read."""

    def __init__(self, graph: list[GradFn], seeds: Sequence[tuple[Edge, Tensor]]) -> None:
        self._graph = graph
        self._positions = {node: position for position, node in enumerate(graph)}
        self._values: dict[int, Value] = {}
        self._sources: dict[tuple[int, int], Source] = {}
        self._rules = Rules()
        self._saved = {node: self._saved_by(node) for node in graph if node.arrays != {}}
        self._restored_by: dict[GradFn, int] = {}
        self._steps: dict[GradFn, Step] = {}
        with np.errstate(all="ignore"):
            for step in walk(seeds, inspecting=True):
                self._steps[step.node] = step
                if isinstance(step.node, Checkpoint):
                    self._note_restored(step.node)

        blocked = [
            node for node, saved in self._saved.items() if any(v.released for v in saved.values())
        ]
        self.is_complete = not blocked
        # Other paths may still reach these, but part of a sum must not be shown as the gradient.
        self._cut_off = set(
            reachable(fed for node in blocked for fed, _ in node.next_functions if fed)
        )

    def nodes(self, outputs: Sequence[Tensor], names: Names) -> tuple[Node, ...]:
        results = self._forward_values(outputs)
        with_modules = list(zip(self._graph, names.modules(self._graph), strict=True))
        calls: tuple[ModuleCall, ...] = ()
        copies, user = [], self._graph[-1]
        for node, modules in reversed(with_modules):
            if not isinstance(node, AccumulateGrad):  # A leaf belongs where it is first used.
                user, calls = node, modules
            copies.append(
                self._copy(node, names.labels.get(node, ""), self._source(user), calls, results)
            )
        return tuple(reversed(copies))

    def link(self, edge: Edge) -> Link | None:
        node, output = edge
        return None if node is None else Link(self._positions[node], output)

    def value(self, x: Tensor) -> Value:
        return self._shared(x._current()._array, x._backend)

    def _gradient(self, g: Tensor | None) -> Value | None:
        return None if g is None else self.value(g)

    def _shared(self, array: Array, backend: Backend) -> Value:
        """Most arrays turn up twice or more, as what one node sent and the next received."""
        if (value := self._values.get(id(array))) is None:
            value = self._values[id(array)] = Value.on_device(array, backend)
        return value

    def _saved_by(self, node: GradFn) -> dict[str, Value]:
        return {
            name: Value(kept.shape, dtype_name(kept.dtype), kept.backend.name, None, kept.backend)
            if kept.array is None
            else self._shared(kept.array, kept.backend)
            for name, kept in node.saved.items()
        }

    def _note_restored(self, checkpoint: Checkpoint) -> None:
        """Its nodes have their values now, and will drop them again after their own turns."""
        for node in checkpoint._nodes:
            if node.checkpointed and node.has_values and node in self._positions:
                self._saved[node] = self._saved_by(node)
                self._restored_by[node] = self._positions[checkpoint]

    def _forward_values(self, outputs: Sequence[Tensor]) -> dict[Edge, Value]:
        results = {y._edge(): self.value(y) for y in outputs}
        for node, saved in self._saved.items():
            for name, (_, origin) in node.places().items():
                if not (value := saved[name]).released:
                    results[(node, origin) if isinstance(origin, int) else origin] = value
        for node in self._graph:
            for index, y in enumerate(node.call.outputs if node.call else ()):
                results[node, index] = self.value(y)
        return results

    def _source(self, node: GradFn) -> Source:
        code, offset = node._call_site
        if (source := self._sources.get((id(code), offset))) is None:
            source = self._sources[id(code), offset] = Source.at(*node.source)
        return source

    def _constants(self, node: GradFn, names: tuple[str, ...]) -> dict[str, Value]:
        if node.call is None:
            return {}
        inputs = zip(names, node.call.inputs, node.next_functions, strict=False)
        return {name: self.value(x) for name, x, (fed, _) in inputs if is_tensor(x) and not fed}

    def _copy(
        self,
        node: GradFn,
        label: str,
        source: Source,
        modules: tuple[ModuleCall, ...],
        results: dict[Edge, Value],
    ) -> Node:
        leaf = node.variable if isinstance(node, AccumulateGrad) else None
        if leaf is not None:  # What the graph saved comes first: the leaf may have been updated.
            results.setdefault((node, 0), self.value(leaf))
        cut_off = node in self._cut_off
        step = None if cut_off else self._steps.get(node)
        arrived = step.upstreams if step else [None] * len(node.outputs)
        sent = step.gradients if step else ()
        rule = self._rules.of(node)
        _, dtype, backend = node.outputs[0]
        return Node(
            name=rule.name,
            label=label,
            dtype=dtype_name(dtype),
            device=backend.name,
            is_software=backend.is_software,
            source=source,
            formula=rule.formula,
            settings={name: _plain(setting) for name, setting in node.settings().items()},
            inputs=tuple(map(self.link, node.next_functions)),
            outputs=tuple(
                Output(node.outputs[at][0], self._gradient(g), results.get((node, at)))
                for at, g in enumerate(arrived)
            ),
            saved=self._saved.get(node, {}),
            value=None if leaf is None else results[node, 0],
            cut_off=cut_off,
            input_names=rule.input_names,
            sent=tuple(map(self._gradient, sent)),
            constants=self._constants(node, rule.input_names),
            rule=rule.code,
            modules=modules,
            is_parameter=isinstance(leaf, Parameter),
            restored_by=self._restored_by.get(node),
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

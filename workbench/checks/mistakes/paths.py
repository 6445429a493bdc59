"""Finding a path that is left out, by looking inside the `forward` of a Function.

If `forward` is written in tensor ops, it has a graph of its own, and the gradient is a sum over the
paths in it. The engine's rules only propose what one path carries. Finite differences still decide
whether that is what the backward pass lacks.
"""

from collections import defaultdict
from typing import Any

import numpy as np

from workbench.autograd import Function, FunctionCtx, enable_grad
from workbench.autograd.engine import walk
from workbench.autograd.graph import Edge, GradFn, reachable
from workbench.checks.arrays import Floats
from workbench.checks.mistakes.findings import Finding, input_in_words, jacobian_tables
from workbench.checks.mistakes.jacobians import Jacobians
from workbench.checks.subjects.callables import CallableSubject
from workbench.checks.subjects.tensors import float_tensors, seeds_of
from workbench.recording.nodes import Source, op_name
from workbench.tensors.tensor import Tensor

MOST_NODES = 60  # Each costs a few backward passes.
LONGEST_LINE = 60


def left_out_path(
    jacobians: Jacobians, function: type[Function], subject: CallableSubject, position: int
) -> Finding | None:
    arguments = subject.arguments_with({})
    checked = [x for x, each in zip(arguments, subject.arguments, strict=True) if each.is_checked]
    leaf = checked[position]._edge()
    outputs = _with_graph(function, arguments)
    if len(reachable(y.grad_fn for y in outputs if y.grad_fn)) > MOST_NODES:
        return None

    # By node and input, what flows along that edge to the leaf. None stands for all of the inputs.
    carried: dict[tuple[GradFn, int | None], list[Floats]] = defaultdict(list)
    for upstream in jacobians.upstreams:
        seeds = seeds_of(outputs, subject.shaped_as_outputs(upstream))
        for node, _, sent in list(walk(seeds, targets=[leaf])):
            flows = {
                input: _arriving_at(leaf, node.next_functions[input], gradient)[jacobians.elements]
                for input, gradient in enumerate(sent)
                if gradient is not None
            }
            if flows:
                carried[node, None].append(np.sum(list(flows.values()), 0))
            for input, flow in flows.items():
                carried[node, input].append(flow)

    # Whole nodes first, and of those the newest, which is the one that a formula would name.
    for path in sorted(carried, key=lambda path: path[1] is not None):
        if jacobians.explained_by(jacobians.numeric - np.transpose(carried[path])):
            return Finding(
                "missing-term",
                f"the gradient for {jacobians.name} leaves out the path through "
                f"{_in_words(*path)}: add that term",
                jacobian_tables(jacobians, "The last table is what that path carries."),
            )
    return None


def _with_graph(function: type[Function], arguments: list[Any]) -> list[Tensor]:
    ctx = [] if function.setup_context else [FunctionCtx((True,) * len(arguments))]
    with enable_grad():
        return float_tensors(function.forward(*ctx, *arguments))


def _arriving_at(leaf: Edge, start: Edge, gradient: Tensor) -> Floats:
    steps = walk([(start, gradient)], targets=[leaf])
    (arrived,) = next(step.upstreams for step in steps if step.node is leaf[0])
    assert arrived is not None
    return np.asarray(arrived.numpy(), np.float64).ravel()


def _in_words(node: GradFn, input: int | None) -> str:
    op = op_name(node.name())
    if input is not None:
        op = f"the {input_in_words(node, input)} of {op}"
    line = Source.at(*node.source).text
    return f"{op} in forward's `{line}`" if 0 < len(line) <= LONGEST_LINE else f"{op} in forward"

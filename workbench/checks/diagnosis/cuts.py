"""Finding where a graph was cut, when every node's rule is right and the gradient is still wrong.

After `detach()`, `no_grad` or a trip through NumPy, a value that depends on the input enters a node
as a constant. Run the function on slightly different inputs, and such a constant moves.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from workbench.autograd import enable_grad
from workbench.autograd.engine import walk
from workbench.autograd.graph import GradFn, Gradients
from workbench.checks.arrays import Floats
from workbench.checks.diagnosis.culprits import Trace
from workbench.checks.mistakes.findings import input_in_words
from workbench.checks.scales import epsilon, finite
from workbench.checks.subjects.callables import CallableSubject
from workbench.checks.subjects.tensors import seeds_of, upload, vector_jacobian_product
from workbench.tensors.tensor import Tensor

MOST_CONSTANTS = 500


class Cut(NamedTuple):
    names: list[str]  # Of the trace's nodes. A run in another dtype may have other ones.
    node: int  # The position among them of the one that takes the constant.
    input: str  # In words, such as "second input".
    is_total: bool  # No gradient at all arrives by another path.


def find_cut(subject: CallableSubject, position: int) -> Cut | None:
    """The cut that loses the most, if the cuts together account for the error.

    Some lose nothing, such as that of the maximum which softmax subtracts.
    """
    rng, x = np.random.default_rng(0), subject.inputs[position]
    step = epsilon(subject.precision) ** (1 / 3)
    shift = step * np.minimum(x.scales, 1) * rng.standard_normal(x.values.shape)
    upstream = rng.standard_normal(subject.output.shape)
    here = Trace(subject)
    ahead, behind = (Trace(subject, {position: x.values + side * shift}) for side in (1, -1))
    if len({tuple(node.name() for node in trace.nodes) for trace in (here, ahead, behind)}) > 1:
        return None

    seeds = seeds_of(here.outputs, subject.shaped_as_outputs(upstream))
    arrived = {turn.node: turn.upstreams for turn in walk(seeds)}
    # One constant may be used several times, and its losses may cancel.
    losses: dict[int, list[tuple[float, int, str]]] = defaultdict(list)
    for count, (at, input, change) in enumerate(_moving_constants(ahead, behind)):
        node = here.nodes[at]
        if count < MOST_CONSTANTS and node in arrived and node.call is not None:
            lost = float(finite(_gradient_for(node, input, arrived[node]) * change).sum())
            constant = node.call.inputs[input]
            key = id(constant._array if isinstance(constant, Tensor) else constant)
            losses[key].append((lost, at, input_in_words(node, input)))

    outputs = [subject.to_host(trace.outputs) for trace in (ahead, behind)]
    true = finite(upstream * (outputs[0] - outputs[1]) / 2).sum()
    gradient = subject.gradients(upstream)[position]
    error = true - (gradient * shift).sum()
    totals = {key: sum(lost for lost, _, _ in uses) for key, uses in losses.items()}
    if not totals or not abs(sum(totals.values()) - error) < abs(error) / 10:
        return None
    uses = losses[max(totals, key=lambda key: abs(totals[key]))]
    _, at, name = max(uses, key=lambda use: abs(use[0]))
    return Cut([node.name() for node in here.nodes], at, name, not gradient.any())


def _moving_constants(ahead: Trace, behind: Trace) -> Iterator[tuple[int, int, Floats]]:
    """The position of a node and of its input, and how far that moves for one step."""
    for at, (node, twin) in enumerate(zip(ahead.nodes, behind.nodes, strict=True)):
        assert node.call is not None
        assert twin.call is not None
        pairs = zip(node.call.inputs, twin.call.inputs, node.next_functions, strict=True)
        for input, (one, other, (producer, _)) in enumerate(pairs):
            if producer is None and (change := _half_difference(one, other)).any():
                yield at, input, change


def _half_difference(one: object, other: object) -> Floats:
    """`.item()` cuts the graph too, and leaves a plain number."""
    if isinstance(one, Tensor) and isinstance(other, Tensor) and one.is_floating_point():
        return np.asarray((one.numpy().astype(np.float64) - other.numpy()) / 2)
    if isinstance(one, float) and isinstance(other, float):
        return np.array((one - other) / 2)
    return np.zeros(())


def _gradient_for(node: GradFn, input: int, upstreams: Gradients) -> Floats:
    """What the node would have sent to a constant input."""
    assert node.call is not None
    inputs = [x._new_handle() if isinstance(x, Tensor) else x for x in node.call.inputs]
    if not isinstance(inputs[input], Tensor):
        _, dtype, backend = node.outputs[0]
        inputs[input] = upload(np.array(inputs[input]), dtype, backend)
    leaf = inputs[input].requires_grad_()
    with enable_grad():
        outputs: Sequence[Tensor] = node.run_again(*inputs)
    weights = [y._filled(0) if g is None else g for y, g in zip(outputs, upstreams, strict=True)]
    (gradient,) = vector_jacobian_product(outputs, [leaf], weights, recorded=False)
    return gradient.numpy().astype(np.float64)

"""Finding the node that is to blame when a function made of many ops fails its check.

A wrong gradient flows on through every node behind the faulty one, so looking at gradients blames
them all. Here each node is checked alone, on the inputs that it got.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from workbench.autograd.calls import keeping_calls
from workbench.autograd.function import FunctionNode
from workbench.autograd.graph import GradFn, next_serial_number, reachable
from workbench.checks.arrays import Floats
from workbench.checks.case import Case
from workbench.checks.function_cases import ForwardModeCase, FunctionCase
from workbench.checks.report import Row
from workbench.checks.rows import RowMaker
from workbench.checks.scales import epsilon, finite, norm
from workbench.checks.subjects.arguments import Argument
from workbench.checks.subjects.callables import CallableSubject
from workbench.checks.subjects.libraries import Workbench
from workbench.checks.subjects.replay import replay_of
from workbench.tensors.tensor import Tensor

# A full check takes hundreds of calls of a node, and a screening six.
MOST_CHECKS, MOST_SCREENINGS = 24, 3000
MOST_CHECKED_ELEMENTS = 2**22
MOST_CULPRITS = 4


class Trace:
    """One run of a function in which every node kept its call."""

    def __init__(self, subject: CallableSubject, changed: dict[int, Floats] | None = None) -> None:
        first, arguments = next_serial_number(), subject.arguments_with(changed or {})
        self.leaves: list[Tensor] = []
        for x, argument in zip(arguments, subject.arguments, strict=True):
            if argument.is_array:
                x.name = argument.name
            if argument.is_checked:
                self.leaves.append(x)
        with keeping_calls():
            self.outputs: list[Tensor] = subject.run(arguments)
        roots = [y.grad_fn for y in self.outputs if y.grad_fn is not None]
        self.graph = reachable(roots)
        self.nodes = [node for node in self.graph if node.call and node.serial_number > first]

    def leading_to(self, positions: Sequence[int]) -> set[GradFn]:
        """These inputs' leaves, and the nodes whose gradients reach them."""
        found = {node for i in positions if (node := self.leaves[i]._edge()[0]) is not None}
        for node in self.graph:
            if any(earlier in found for earlier, _ in node.next_functions):
                found.add(node)
        return found


class Culprit(NamedTuple):
    node: GradFn
    case: Case  # The node alone, in the order and mode that failed.
    row: Row
    inputs: list[int]  # Those whose gradient is wrong, as positions in `next_functions`.


def find_culprits(trace: Trace, failed: Row, seed: int) -> tuple[list[Culprit], list[GradFn]]:
    """Nodes that fail by themselves, and suspects with the same rules that went unchecked."""
    wrong = [i for i, each in enumerate(failed.comparisons) if each.verdict == "fail"]
    if failed.order == 2 or not wrong:
        wrong = list(range(len(trace.leaves)))
    on_the_way = trace.leading_to(wrong)
    nodes = [node for node in reversed(trace.nodes) if node in on_the_way]
    is_plain = failed.order == 1 and failed.mode == "reverse" and not failed.forward_mismatch
    candidates = _most_likely_first(nodes)
    is_screened = is_plain and len(nodes) > 1
    suspects = {
        node
        for node in candidates[:MOST_SCREENINGS]
        if not is_screened or _looks_wrong(node, on_the_way)
    }
    candidates.sort(key=lambda node: node not in suspects)

    culprits: list[Culprit] = []
    elements = 0
    for node in candidates[:MOST_CHECKS]:
        is_enough = len(culprits) == MOST_CULPRITS or (culprits and node not in suspects)
        if is_enough or elements > MOST_CHECKED_ELEMENTS:
            break
        suspects.discard(node)
        elements += sum(x.numel() for x in _tensors(node))
        culprits += _confirmed(node, on_the_way, failed, seed)
    rules = {_rule_of(culprit.node) for culprit in culprits}
    return culprits, [node for node in nodes if node in suspects and _rule_of(node) in rules]


def _rule_of(node: GradFn) -> type:
    return node.function if isinstance(node, FunctionNode) else type(node)


def _tensors(node: GradFn) -> list[Tensor]:
    assert node.call is not None
    return [x for x in node.call.inputs if isinstance(x, Tensor)]


def _most_likely_first(nodes: Sequence[GradFn]) -> list[GradFn]:
    """One call of each rule before a second call of any, and the user's rules before ours."""
    seen: Counter[type] = Counter()
    ranks = {}
    for node in nodes:
        seen[_rule_of(node)] += 1
        ranks[node] = seen[_rule_of(node)], _rule_of(node).__module__.startswith("workbench.")
    return sorted(nodes, key=ranks.__getitem__)


def _case_of(node: GradFn, on_the_way: set[GradFn]) -> FunctionCase:
    function, inputs, _ = replay_of(node)
    arguments = [
        _as_argument(name, x, is_wanted=producer in on_the_way)
        for name, x, (producer, _) in zip(
            node.input_names(), inputs, node.next_functions, strict=True
        )
    ]
    return FunctionCase(function, arguments, Workbench())


def _as_argument(name: str, x: object, is_wanted: bool) -> Argument:
    if not isinstance(x, Tensor):
        return Argument(name, x)
    is_checked = is_wanted and x.numel() > 0
    return Argument(name, x.numpy(), is_array=True, is_checked=is_checked, device=x.device.type)


def _looks_wrong(node: GradFn, on_the_way: set[GradFn]) -> bool:
    """A rough test along one random direction. It only decides what is checked first."""
    rng = np.random.default_rng(0)
    try:
        case = _case_of(node, on_the_way)
        can_widen = np.dtype("float64") in _tensors(node)[0]._backend.dtypes
        subject = case.subject(case.device, None, widen=can_widen)
        upstream = rng.standard_normal(subject.output.shape)
        step = epsilon(subject.precision) ** (1 / 3)
        shifts = [
            step * np.minimum(x.scales, 1) * rng.standard_normal(x.values.shape)
            for x in subject.inputs
        ]
        sides = np.array([1, -1, 2, -2])[:, None, None]
        points = {i: x.values + sides * shifts[i] for i, x in enumerate(subject.inputs)}
        losses = finite(subject.outputs_at(points) * upstream).sum((1, 2))
        terms = np.concatenate(list(map(np.multiply, subject.gradients(upstream), shifts)), 1)
    except Exception:  # The full check will say what it can.
        return True
    near, far = (losses[0] - losses[1]) / 2, (losses[2] - losses[3]) / 4
    return bool(abs(terms.sum() - near) > 8 * abs(near - far) + step / 10 * norm(terms))


def _confirmed(node: GradFn, on_the_way: set[GradFn], failed: Row, seed: int) -> Iterator[Culprit]:
    try:
        alone = _case_of(node, on_the_way)
        case: Case = alone.second_order(seed) if failed.order == 2 else alone
        case = ForwardModeCase(alone, seed) if failed.mode == "forward" else case
        row = RowMaker(case, seed).row(alone.device, None, alone.dtype.name)
    except Exception:  # A node that cannot run alone cannot be blamed.
        return
    if row.verdict == "fail" and row.forward_mismatch == failed.forward_mismatch:
        checked = [i for i, argument in enumerate(alone.arguments) if argument.is_checked]
        verdicts = [each.verdict for each in row.comparisons]
        wrong = [i for i, verdict in zip(checked, verdicts, strict=False) if verdict == "fail"]
        yield Culprit(node, case, row, wrong if wrong and failed.order == 1 else checked)

"""Saying what went wrong in a failed check, and where, as far as that is certain.

`culprits` and `cuts` find the node. `explanation` and `mistakes` name what is wrong with it.
"""

import inspect
from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np

from workbench.autograd.function import FunctionNode
from workbench.autograd.graph import GradFn, reachable
from workbench.autograd.source import call_site
from workbench.backends.protocol import HostDType
from workbench.checks.case import Case
from workbench.checks.diagnosis.culprits import Culprit, Trace, find_culprits
from workbench.checks.diagnosis.cuts import find_cut
from workbench.checks.diagnosis.explanation import explain, sharpest_subject, wrong_inputs
from workbench.checks.function_cases import FunctionCase
from workbench.checks.mistakes import Finding
from workbench.checks.report import Diagnosis, Row
from workbench.checks.subjects.callables import CallableSubject
from workbench.checks.subjects.libraries import Workbench
from workbench.recording import Recording, record
from workbench.recording.nodes import Mark, Source

MOST_NODES_RECORDED = 2000
INHERITS = Mark(
    "inherits", "inherits the error", "The gradient that arrives here is already wrong."
)


def diagnose(
    rows: Sequence[Row], cases: Sequence[Case], seed: int, function: FunctionCase | None = None
) -> Diagnosis | None:
    """`function` is the user's own, from which `cases` derive. Its graph is searched."""
    failed = [row for row in rows if row.verdict == "fail"]
    if not failed:
        return None
    row = min(failed, key=_how_telling)
    case = next(case for case in cases if case.name == row.function)
    is_as_given = function is not None and function.dtype.name == row.dtype
    dtype = None if is_as_given else np.dtype(row.dtype)
    circumstances = _circumstances(row, rows)

    if function is not None and isinstance(function.library, Workbench):
        # The search runs the user's code in new ways. If that raises, the verdict still stands.
        with suppress(Exception):
            if found := _at_a_node(function, case, row, dtype, circumstances, seed):
                return found
    settings = {each.name: each.value for each in function.arguments} if function else {}
    finding = explain(case, row, dtype, settings)
    subject = [] if function else [f"for {row.function}"]
    message = _sentence([*subject, *circumstances], finding.message)
    return Diagnosis(finding.kind, message, evidence=finding.evidence)


def _how_telling(row: Row) -> tuple[object, ...]:
    """A wrong value spoils every derivative, and a wrong first derivative spoils the second."""
    is_forward_mode = row.mode == "forward"
    return not row.forward_mismatch, is_forward_mode, row.order, row.device != "cpu", row.resolution


def _circumstances(row: Row, rows: Sequence[Row]) -> list[str]:
    """What sets the failed row apart from those that passed, in words to open a sentence."""
    passed = [each for each in rows if each.function == row.function and each.verdict == "pass"]
    found = {
        "in forward mode": row.mode == "forward",
        f"on {row.device}": not row.forward_mismatch
        and any(each.dtype == row.dtype for each in passed),
        f"in {row.dtype}": any(each.device == row.device for each in passed),
    }
    words = [words for words, applies in found.items() if applies]
    first_order = (each for each in rows if each.order == 1 and each.mode == "reverse")
    if row.order == 2 and not any(each.verdict == "pass" for each in first_order):
        words.append("as far as could be told")
    return words


def _sentence(circumstances: Sequence[str], message: str) -> str:
    text = f"{' '.join(circumstances)}, {message}" if circumstances else message
    # A sentence may begin with the user's name for an input, which has to stay as it is.
    return f"{text[0].upper() if text.split()[0].isalpha() else text[0]}{text[1:]}."


def _at_a_node(
    function: FunctionCase,
    case: Case,
    row: Row,
    dtype: HostDType | None,
    circumstances: Sequence[str],
    seed: int,
) -> Diagnosis | None:
    trace = Trace(function.subject(row.device, dtype))
    culprits, unchecked = find_culprits(trace, row, seed)
    marks: dict[GradFn, Mark] = {}
    if culprits:
        node = culprits[0].node
        finding = _explain_culprit(culprits[0])
        fed = [each.node.next_functions[i][0] for each in culprits for i in each.inputs]
        if not row.forward_mismatch and row.mode == "reverse":
            marks = dict.fromkeys(reachable(filter(None, fed)), INHERITS)
        for each in culprits[1:]:
            reason = _sentence(["checked alone"], each.row.reason)
            marks[each.node] = Mark("culprit", "wrong too", reason)
        for other in unchecked:
            marks[other] = Mark("culprit", "same rule", "Its rule failed at another node.")
    elif cut := _at_a_cut(trace, case, row, dtype):
        node, finding = cut
        leaves = [trace.leaves[position]._edge()[0] for position in wrong_inputs(row)]
        marks = dict.fromkeys(filter(None, leaves), INHERITS)
    else:
        return None

    message = _sentence([f"in {node.name()}", *circumstances], finding.message)
    marks[node] = Mark("culprit", "wrong" if finding.kind == "unknown" else finding.kind, message)
    graph = _marked_graph(trace, marks, row)
    return Diagnosis(finding.kind, message, node.name(), _source_of(node), finding.evidence, graph)


def _explain_culprit(culprit: Culprit) -> Finding:
    node = culprit.node
    names = node.input_names()
    settings = {names[position]: value for position, value in node.plain_inputs().items()}
    function = node.function if isinstance(node, FunctionNode) else None
    return explain(culprit.case, culprit.row, None, settings | node.settings(), function)


def _source_of(node: GradFn) -> Source:
    file, line = node.source
    # In gradcheck(Sigmoid.apply, x) no line of the user's made the node. The rule's is the place.
    if node._call_site == call_site() and isinstance(node, FunctionNode):
        with suppress(OSError, TypeError):
            lines, line = inspect.getsourcelines(node.function.backward)
            file = inspect.getfile(inspect.unwrap(node.function.backward))
            line += next((at for at, text in enumerate(lines) if "def " in text), 0)
    return Source.at(file, line)


def _at_a_cut(
    trace: Trace, case: Case, row: Row, dtype: HostDType | None
) -> tuple[GradFn, Finding] | None:
    if row.order == 2 or row.mode == "forward" or row.forward_mismatch:
        return None
    subject, position = sharpest_subject(case, row, dtype), wrong_inputs(row)[0]
    assert isinstance(subject, CallableSubject)
    if not (cut := find_cut(subject, position)):
        return None
    if cut.names != [node.name() for node in trace.nodes]:
        return None
    name = row.comparisons[position].name
    loss = f"no gradient reaches {name}" if cut.is_total else "that path is left out"
    message = (
        f"the {cut.input} depends on {name} but arrives as a constant, so {loss}: look for the "
        "detach(), .data, .item(), no_grad or NumPy call that made it"
    )
    evidence = explain(case, row, dtype, {}).evidence
    return trace.nodes[cut.node], Finding(
        "zero" if cut.is_total else "missing-term", message, evidence
    )


def _marked_graph(trace: Trace, marks: Mapping[GradFn, Mark], row: Row) -> Recording | None:
    if len(trace.graph) > MOST_NODES_RECORDED:
        return None
    tracked = [i for i, y in enumerate(trace.outputs) if y.requires_grad]
    upstream = [row.upstream[i] for i in tracked] if row.upstream and row.order == 1 else None
    recording = record([trace.outputs[i] for i in tracked], upstream=upstream)
    positions = enumerate(recording.grad_fns)
    return recording.marked({at: marks[node] for at, node in positions if node in marks})

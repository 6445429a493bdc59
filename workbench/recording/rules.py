"""What all the nodes of one op have in common: the names of its inputs, and its rule's code."""

import functools
import inspect
import textwrap
from collections.abc import Callable
from typing import Any, NamedTuple

from workbench.autograd.function import FunctionNode
from workbench.autograd.graph import AccumulateGrad, GradFn
from workbench.autograd.op import Op
from workbench.ops.fused import FusedOp
from workbench.recording.nodes import Source


class Rule(NamedTuple):
    name: str
    formula: str
    input_names: tuple[str, ...]
    code: Source | None


class Rules:
    """Looks each op up once. It lasts for one recording, since a cell may redefine a Function."""

    def __init__(self) -> None:
        self._known: dict[tuple[type, int], Rule] = {}

    def of(self, node: GradFn) -> Rule:
        owner = node.function if isinstance(node, FunctionNode) else type(node)
        key = owner, len(node.next_functions)
        if key not in self._known:
            self._known[key] = Rule(node.name(), node.formula(), node.input_names(), _code(node))
        return self._known[key]


def _code(node: GradFn) -> Source | None:
    if isinstance(node, AccumulateGrad):
        return None
    if isinstance(node, FunctionNode):
        return source_of(getattr(node.function, "backward", None))
    whole = type(node).backward
    parts = [rule[0] for rule in node._rules if rule] if isinstance(node, Op) else []
    is_shared = whole in (Op.backward, FusedOp.backward)  # These only call the parts.
    return _built_in_source(*parts) if is_shared else _built_in_source(whole, *parts)


def source_of(*functions: Any) -> Source | None:
    try:
        found = [inspect.getsourcelines(function) for function in functions]
        file = inspect.unwrap(functions[0]).__code__.co_filename
    except (OSError, TypeError, IndexError, AttributeError):  # As for code typed at a prompt.
        return None
    text = "\n".join(textwrap.dedent("".join(lines)) for lines, _ in found)
    return Source(file, found[0][1], text.rstrip())


_built_in_source: Callable[..., Source | None] = functools.lru_cache(256)(source_of)

"""What all the nodes of one op have in common: the names of its inputs, and its rule's code."""

import functools
from collections.abc import Callable

from workbench.autograd.function import FunctionNode
from workbench.autograd.graph import AccumulateGrad, GradFn
from workbench.autograd.op import Op
from workbench.frameworks.places import Source, source_of
from workbench.frameworks.trace import Rule
from workbench.ops.fused import FusedOp


class Rules:
    """Looks each op up once. It lasts for one recording, since a cell may redefine a Function."""

    def __init__(self) -> None:
        self._known: dict[tuple[type, int], Rule] = {}

    def of(self, node: GradFn) -> Rule:
        owner = node.function if isinstance(node, FunctionNode) else type(node)
        key = owner, len(node.next_functions)
        if key not in self._known:
            is_custom = not owner.__module__.startswith("workbench.")
            self._known[key] = Rule(node.formula(), node.input_names(), _code(node), is_custom)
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


_built_in_source: Callable[..., Source | None] = functools.lru_cache(256)(source_of)

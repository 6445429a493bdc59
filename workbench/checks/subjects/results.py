"""Which tensors in a function's result are checked."""

from collections.abc import Iterator, Mapping
from types import ModuleType
from typing import Any

from workbench.basics.trees import leaves
from workbench.frameworks.protocol import Framework


def checked_outputs(result: Any, framework: Framework) -> list[Any]:
    """Every float tensor, except those that are plainly not meant to have a gradient.

    Those are the ones with no graph that come beside a loss, as a logged metric does, or inside
    an object in the result, as a model's cache does.
    """
    outputs = framework.outputs(result)
    if framework.is_tensor(result) or not framework.sees_inside:
        return outputs

    def has_a_graph(y: Any) -> bool:
        return framework.describe(y).requires_grad is not False

    fields = framework.fields_of(result)
    if isinstance(fields, Mapping) and framework.is_float(loss := fields.get("loss")):
        outputs = [y for y in outputs if y is loss or has_a_graph(y)]
    known = set(map(id, outputs))
    inside = _in_objects(fields, framework, {id(result)})
    return outputs + [y for y in inside if has_a_graph(y) and id(y) not in known]


def _in_objects(tree: Any, framework: Framework, seen: set[int]) -> Iterator[Any]:
    for x in leaves(tree):
        if not (framework.is_array(x) or callable(x) or isinstance(x, ModuleType) or id(x) in seen):
            seen.add(id(x))
            if (fields := framework.fields_of(x)) is not x:
                yield from framework.outputs(fields)
                yield from _in_objects(fields, framework, seen)

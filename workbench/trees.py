"""Tensors nested in tuples, lists and dicts."""

from collections.abc import Callable, Iterable
from typing import Any

from workbench.tensor import Tensor


def map_tensors(function: Callable[[Tensor], Any], tree: Any) -> Any:
    """The same nesting, with each tensor replaced. Anything else stays as it is."""
    if isinstance(tree, Tensor):
        return function(tree)
    if isinstance(tree, dict):
        return {key: map_tensors(function, value) for key, value in tree.items()}
    if isinstance(tree, tuple | list):
        items = [map_tensors(function, item) for item in tree]
        return type(tree)(*items) if hasattr(tree, "_fields") else type(tree)(items)
    return tree


def tensors_in(tree: Any) -> list[Tensor]:
    found: list[Tensor] = []
    map_tensors(found.append, tree)
    return found


def rebuild(tree: Any, replacements: Iterable[Any]) -> Any:
    """`tree` with its tensors replaced, in the order of `tensors_in`."""
    remaining = iter(replacements)
    return map_tensors(lambda _: next(remaining), tree)

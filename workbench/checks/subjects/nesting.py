"""Arrays nested in tuples, lists and dicts, as a flat list and back."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

IsArray: TypeAlias = Callable[[object], bool]


class Flattened(NamedTuple):
    paths: Sequence[str]  # Such as "['layer'][0]". Empty for something that is not nested.
    leaves: Sequence[Any]
    rebuild: Callable[[Sequence[Any]], Any]  # The same nesting, around other leaves.


def flatten(tree: Any, is_array: IsArray) -> Flattened:
    """A container with no array in it, such as a tuple of dims, counts as one leaf."""
    if not any(map(is_array, leaves_of(tree))) or is_array(tree):
        return Flattened([""], [tree], lambda leaves: leaves[0])
    branches = {key: flatten(item, is_array) for key, item in _items(tree)}

    def rebuild(leaves: Sequence[Any]) -> Any:
        rebuilt = rebuild_each(list(branches.values()), leaves)
        if isinstance(tree, dict):
            mapping = copy.copy(tree)  # A subclass may not take a dict in its constructor.
            mapping.update(zip(branches, rebuilt, strict=True))
            return mapping
        return type(tree)(*rebuilt) if hasattr(tree, "_fields") else type(tree)(rebuilt)

    paths = [f"[{key!r}]{path}" for key, branch in branches.items() for path in branch.paths]
    return Flattened(paths, [x for branch in branches.values() for x in branch.leaves], rebuild)


def rebuild_each(trees: Sequence[Flattened], leaves: Sequence[Any]) -> list[Any]:
    """Several trees, from their leaves end to end."""
    remaining = iter(leaves)
    return [tree.rebuild([next(remaining) for _ in tree.leaves]) for tree in trees]


def leaves_of(tree: Any) -> Iterator[Any]:
    if not isinstance(tree, dict | tuple | list):
        yield tree
        return
    for _, item in _items(tree):
        yield from leaves_of(item)


def _items(container: Any) -> Iterable[tuple[Any, Any]]:
    return container.items() if isinstance(container, dict) else enumerate(container)

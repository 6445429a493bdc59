"""The modules of Flax and Equinox. They are known by their classes, and never imported."""

import functools
from collections.abc import Iterator
from typing import Any

from workbench.basics.trees import named_leaves
from workbench.frameworks.calls import dotted
from workbench.frameworks.places import Visit

LIBRARIES = ("flax", "equinox")


def is_module(x: object) -> bool:
    kind: Any = type(x)
    return _is_module_class(kind)


@functools.lru_cache(1024)  # More classes than one program's models have.
def _is_module_class(kind: Any) -> bool:
    return any(
        base.__name__ == "Module" and base.__module__.partition(".")[0] in LIBRARIES
        for base in kind.__mro__
    )


def named_modules(module: Any, prefix: str, seen: set[int]) -> Iterator[tuple[str, Any]]:
    seen.add(id(module))
    yield prefix, module
    members = {key: x for key, x in vars(module).items() if not str(key).startswith("_")}
    for path, child in named_leaves(members, is_module):
        if id(child) not in seen:
            yield from named_modules(child, dotted(prefix + path), seen)


def visit(x: Any) -> Visit | None:
    """A private class is a library's wrapper, such as that of `filter_jit`."""
    if not is_module(x) or type(x).__name__.startswith("_"):
        return None
    # Linen makes its modules during the call, and tells each its path.
    scope: Any = vars(x).get("scope")
    path = ".".join(scope.path) if hasattr(scope, "path") else None
    return Visit(x, type(x).__name__, path)

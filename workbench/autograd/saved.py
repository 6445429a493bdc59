"""The values that a node keeps for its backward rule."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self

from workbench.backends.protocol import Array, Backend

if TYPE_CHECKING:
    from workbench.autograd.graph import Edge
    from workbench.tensor import Tensor


class SavedValue:
    """An array, and where it stands in the graph, so that a rule can be differentiated again.

    `origin` is the edge of an input or a constant. For one of the node's own outputs it is only the
    output's index: an edge would close a cycle. Releasing drops `array` and keeps the rest.
    """

    __slots__ = ("array", "backend", "dtype", "origin", "shape")

    def __init__(self, array: Array, backend: Backend, origin: Edge | int) -> None:
        self.array: Array | None = array
        self.backend = backend
        self.origin = origin
        self.shape = array.shape
        self.dtype = array.dtype


class SavedTensors(tuple["Tensor", ...]):
    """A tuple, as in PyTorch, whose items also have names: `saved[0]` or `saved["input"]`."""

    names: tuple[str, ...]

    def __new__(cls, named: Iterable[tuple[str, Any]]) -> Self:
        by_name = dict(named)
        self = super().__new__(cls, by_name.values())
        self.names = tuple(by_name)
        return self

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str) and key not in self.names:
            raise KeyError(f"nothing was saved as {key!r}: the names are {self.names}")
        return super().__getitem__(self.names.index(key) if isinstance(key, str) else key)

    def __contains__(self, key: object) -> bool:
        return key in self.names if isinstance(key, str) else any(key is each for each in self)

    def __repr__(self) -> str:
        return f"SavedTensors({', '.join(f'{name}={value!r}' for name, value in self.items())})"

    def keys(self) -> tuple[str, ...]:
        return self.names

    def values(self) -> tuple[Tensor, ...]:
        return tuple(self)

    def items(self) -> list[tuple[str, Tensor]]:
        return list(zip(self.names, self, strict=True))

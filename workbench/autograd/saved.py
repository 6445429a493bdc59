"""The values that a node keeps for its backward rule."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeAlias

from workbench.backends.protocol import Array, Backend, HostDType, Shape

if TYPE_CHECKING:
    from workbench.autograd.graph import Edge
    from workbench.tensors.tensor import Tensor


Layout: TypeAlias = tuple[Shape, HostDType, Backend]


class Place(NamedTuple):
    """What a saved array is like, and where it stands in the graph. This outlasts the array.

    `origin` lets a rule be differentiated again. It is the edge of an input or a constant. For one
    of the node's own outputs it is only the output's index: an edge would close a cycle.
    """

    layout: Layout
    origin: Edge | int


class SavedValue(NamedTuple):
    """All that is known of one saved value. `array` is None once it has been released."""

    array: Array | None
    shape: Shape
    dtype: HostDType
    backend: Backend
    origin: Edge | int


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

"""Lists and dicts whose items count as part of a model. Those of a plain list do not."""

from __future__ import annotations

import itertools
import operator
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any, Self

from workbench.nn.modules.module import Module
from workbench.nn.parameter import Parameter
from workbench.tensors.tensor import Tensor


class _Numbered(Module):
    """The list behaviour, over one of the module's registers."""

    _register = "_modules"

    @property
    def _items(self) -> dict[str, Any]:
        items: dict[str, Any] = vars(self)[self._register]
        return items

    def _admitted(self, item: Any) -> Any:
        if not isinstance(item, Module):
            raise TypeError(
                f"{type(self).__name__}: expected modules, got {item!r:.60}. Call a class to get "
                "a module, as in nn.ReLU(), and unpack a list, as in nn.Sequential(*layers)"
            )
        return item

    def _name_at(self, index: int) -> str:
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(
                f"{type(self).__name__}: index {index} is out of range for {len(self)} items"
            )
        return list(self._items)[index]

    def _renumber(self, items: list[Any]) -> None:
        vars(self)[self._register] = {str(i): item for i, item in enumerate(items)}

    def _part(self, span: slice) -> Self:
        return type(self)().extend(list(self)[span])

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items.values())

    def __getitem__(self, index: int | slice) -> Any:
        return self._part(index) if isinstance(index, slice) else self._items[self._name_at(index)]

    def __setitem__(self, index: int, item: Any) -> None:
        self._items[self._name_at(index)] = self._admitted(item)

    def __delitem__(self, index: int | slice) -> None:
        items = list(self)
        del items[index]
        self._renumber(items)

    def append(self, item: Any) -> Self:
        name = next(str(i) for i in itertools.count(len(self)) if str(i) not in self._items)
        self._items[name] = self._admitted(item)
        return self

    def extend(self, items: Iterable[Any]) -> Self:
        for item in list(items):
            self.append(item)
        return self

    def insert(self, index: int, item: Any) -> Self:
        items = list(self)
        items.insert(index, self._admitted(item))
        self._renumber(items)
        return self

    def pop(self, key: int | slice) -> Any:
        item = self[key]
        del self[key]
        return item

    def __iadd__(self, other: Iterable[Any]) -> Self:
        return self.extend(other)

    def __add__(self, other: Iterable[Any]) -> Self:
        return type(self)().extend([*self, *other])


class Sequential(_Numbered):
    """Feeds each module's output to the next. Given one dict, its keys name the modules."""

    def __init__(self, *args: Module | Mapping[str, Module]) -> None:
        super().__init__()
        if len(args) == 1 and isinstance(args[0], Mapping):
            for name, module in args[0].items():
                self.add_module(name, self._admitted(module))
        else:
            self.extend(args)

    def _part(self, span: slice) -> Any:
        return Sequential(dict(list(self._items.items())[span]))

    def forward(self, input: Any) -> Any:
        for module in self:
            input = module(input)
        return input


class ModuleList(_Numbered):
    """A list of modules."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        self.extend(() if modules is None else modules)

    def _listed_children(self) -> list[str]:
        lines, start = [], 0
        for text, run in itertools.groupby(map(repr, self)):
            count = len(list(run))
            span = f"({start}): " if count == 1 else f"({start}-{start + count - 1}): {count} x "
            lines.append(span + text)
            start += count
        return lines


class ParameterList(_Numbered):
    """A list of parameters. Plain tensors become parameters."""

    _register = "_parameters"

    def __init__(self, values: Iterable[Tensor] | None = None) -> None:
        super().__init__()
        self.extend(() if values is None else values)

    def _admitted(self, item: Any) -> Parameter:
        return item if isinstance(item, Parameter) else Parameter(item)

    def _listed_children(self) -> list[str]:
        return [
            f"  ({i}): Parameter containing: [{p.dtype} of size {'x'.join(map(str, p.shape))}]"
            for i, p in enumerate(self)
        ]


class ModuleDict(Module):
    """A dict of modules, in the order of insertion."""

    def __init__(
        self, modules: Mapping[str, Module] | Iterable[tuple[str, Module]] | None = None
    ) -> None:
        super().__init__()
        self.update(() if modules is None else modules)

    def __getitem__(self, key: str) -> Any:
        return self._modules[key]

    def __setitem__(self, key: str, module: Module) -> None:
        self.add_module(key, module)

    def __delitem__(self, key: str) -> None:
        del self._modules[key]

    def __len__(self) -> int:
        return len(self._modules)

    def __iter__(self) -> Iterator[str]:
        return iter(self._modules)

    def keys(self) -> KeysView[str]:
        return self._modules.keys()

    def values(self) -> ValuesView[Any]:
        return self._modules.values()

    def items(self) -> ItemsView[str, Any]:
        return self._modules.items()

    def pop(self, key: str) -> Any:
        return self._modules.pop(key)

    def clear(self) -> None:
        self._modules.clear()

    def update(self, modules: Mapping[str, Module] | Iterable[tuple[str, Module]]) -> None:
        for key, module in dict(modules).items():
            self[key] = module

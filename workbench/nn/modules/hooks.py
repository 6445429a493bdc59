"""Functions that run before and after a module's forward."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    from workbench.nn.modules.module import Module


class RemovableHandle:
    """A registered hook. `remove()`, or the end of a `with` block, takes it off again."""

    def __init__(
        self,
        registered: list[RemovableHandle],
        hook: Callable[..., Any],
        prepend: bool,
        with_kwargs: bool,
    ) -> None:
        self._registered, self.hook, self.with_kwargs = registered, hook, with_kwargs
        registered.insert(0 if prepend else len(registered), self)

    def remove(self) -> None:
        if self in self._registered:
            self._registered.remove(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


@dataclass
class ForwardHooks:
    before: list[RemovableHandle] = field(default_factory=list)
    after: list[RemovableHandle] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.before or self.after)

    def run(self, module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The module's forward, between the hooks. A hook may remove itself as it runs."""
        for handle in list(self.before):
            if handle.with_kwargs:
                args, kwargs = handle.hook(module, args, kwargs) or (args, kwargs)
            elif (changed := handle.hook(module, args)) is not None:
                args = changed if isinstance(changed, tuple) else (changed,)
        output = module.forward(*args, **kwargs)
        for handle in list(self.after):
            given = (args, kwargs) if handle.with_kwargs else (args,)
            if (changed := handle.hook(module, *given, output)) is not None:
                output = changed
        return output

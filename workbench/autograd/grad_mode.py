"""Whether ops record the graph. Each thread has its own mode."""

import functools
import inspect
import threading
from collections.abc import Callable, Generator, Sequence
from typing import Any, Self, TypeAlias, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])
# Is given an op or the name of a way out of the graph, how to run it, and its inputs. It runs it.
Tap: TypeAlias = Callable[[Any, Callable[..., Any], Sequence[Any]], Any]


class _State(threading.local):
    recording = True
    tap: Tap | None = None  # See tap.py.


state = _State()


def is_grad_enabled() -> bool:
    """Whether ops on this thread record the graph."""
    return state.recording


class grad_mode:
    """Record or not, inside a `with` block or a decorated function."""

    def __init__(self, mode: bool) -> None:
        self.mode = mode
        self._outer: list[bool] = []

    def __enter__(self) -> None:
        self._outer.append(state.recording)
        state.recording = self.mode

    def __exit__(self, *exception: object) -> None:
        state.recording = self._outer.pop()

    def __call__(self, function: F) -> F:
        @functools.wraps(function)
        def run(*args: Any, **kwargs: Any) -> Any:
            with grad_mode(self.mode):
                return function(*args, **kwargs)

        @functools.wraps(function)
        def generate(*args: Any, **kwargs: Any) -> Any:
            return (yield from _resumed_in(self.mode, function(*args, **kwargs)))

        return cast(F, generate if inspect.isgeneratorfunction(function) else run)


def _resumed_in(mode: bool, generator: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
    """The mode holds while the generator runs, and not while its caller does."""
    resume: Callable[[Any], Any] = generator.send
    reply = None
    while True:
        try:
            with grad_mode(mode):
                item = resume(reply)
        except StopIteration as stop:
            return stop.value
        try:
            resume, reply = generator.send, (yield item)
        except BaseException as error:
            resume, reply = generator.throw, error


class _FixedMode(grad_mode):
    """Also works as a decorator without brackets."""

    def __new__(cls, function: Callable[..., Any] | None = None) -> Self:
        return super().__new__(cls) if function is None else cast(Self, cls()(function))


class no_grad(_FixedMode):
    """Record nothing: results do not require gradients, and leaves may be updated in place."""

    def __init__(self) -> None:
        super().__init__(False)


class enable_grad(_FixedMode):
    """Record again, inside `no_grad`."""

    def __init__(self) -> None:
        super().__init__(True)


class inference_mode(grad_mode):
    """As `no_grad`. PyTorch's also skips bookkeeping that this engine does not have."""

    def __new__(cls, mode: bool | Callable[..., Any] = True) -> Self:
        return cast(Self, cls()(mode)) if callable(mode) else super().__new__(cls)

    def __init__(self, mode: bool = True) -> None:
        super().__init__(not mode)


class set_grad_enabled(grad_mode):
    """Set the mode at once. As a `with` block or a decorator, restore it afterwards."""

    def __init__(self, mode: bool) -> None:
        super().__init__(bool(mode))
        super().__enter__()

    def __enter__(self) -> None:
        state.recording = self.mode

    def __call__(self, function: F) -> F:
        self.__exit__()
        return super().__call__(function)

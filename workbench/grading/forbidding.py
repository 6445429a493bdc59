"""What an exercise can rule out, although it gives the right numbers."""

from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Literal, TypeAlias

from workbench.frameworks.differentiation import noticing_autograd
from workbench.grading.flaws import Flaw
from workbench.grading.own_code import is_own

Forbidden: TypeAlias = Literal["autograd", "unsummed"]
FORBIDDABLE: tuple[Forbidden, ...] = ("autograd", "unsummed")


def autograd_flaw() -> Flaw:
    hint = "It lets autograd do the work. Derive the gradient, and write out its formula."
    return Flaw(hint, "uses autograd")


@contextmanager
def without_autograd(judge: FrameType | None = None) -> Iterator[None]:
    """Raises a Flaw if an autograd ran. What the `judge` itself starts does not count."""
    calls = []

    def notice(frame: FrameType | None) -> None:
        while judge and frame and frame is not judge and not is_own(frame.f_code):
            frame = frame.f_back
        if frame is not judge:
            calls.append(frame)

    with noticing_autograd(notice):
        yield
    if calls:
        raise autograd_flaw()

"""The one place where a tracer sees the engine work.

A node saves only what its rule reads, and an op that needs no gradient leaves no node at all. So
while a tap is set, every op hands its call over to it, and so does every way out of the graph.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from workbench.autograd.grad_mode import Tap, state


@contextmanager
def tapped(tap: Tap | None) -> Iterator[None]:
    """For this thread. A tap sets None while it runs a call, or it would be handed that again."""
    outer, state.tap = state.tap, tap
    try:
        yield
    finally:
        state.tap = outer

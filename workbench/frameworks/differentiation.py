"""Noticing that some library's autograd is at work.

The calls are recognised by name, so a library that is first imported meanwhile is noticed too, and
so is one that is not a framework of ours.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from types import FrameType
from typing import Any

# By module, the functions that every way of asking for a derivative goes through.
_ENTRANCES = {
    "workbench.autograd.engine": ("walk",),
    "workbench.autograd.forward_mode": ("push_forward",),
    "torch.autograd.graph": ("_engine_run_backward",),
    "torch.autograd.forward_ad": ("make_dual",),
    "jax._src.api": ("vjp", "_vjp", "jvp", "_jvp", "linearize"),
    "autograd.core": ("make_vjp", "make_jvp"),  # HIPS autograd.
}


@contextmanager
def noticing_autograd(notice: Callable[[FrameType], None]) -> Iterator[None]:
    """`notice` is given the frame of each such call on this thread. It slows all Python calls."""

    def on_event(frame: FrameType, event: str, _: object) -> None:
        module = frame.f_globals.get("__name__", "")
        if event == "call" and frame.f_code.co_name in _ENTRANCES.get(module, ()):
            notice(frame)

    outer: Any = sys.getprofile()
    jax = sys.modules.get("jax")
    with jax.disable_jit() if jax else nullcontext():  # Compiled code would run unseen.
        sys.setprofile(on_event)
        try:
            yield
        finally:
            if hasattr(outer, "enable"):  # cProfile's hook is no Python function.
                outer.enable()
            else:
                sys.setprofile(outer)

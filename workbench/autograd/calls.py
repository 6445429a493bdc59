"""Keeping each node's whole call, for those who check or explain a graph.

A node saves only what its rule reads. Running it again takes all of its inputs, and finding where a
NaN began takes its outputs too. That costs memory, so they are kept only on request.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from workbench.autograd.grad_mode import state
from workbench.autograd.variable import is_tensor

if TYPE_CHECKING:
    from workbench.tensors.tensor import Tensor


class Call(NamedTuple):
    """Its tensors stand outside the graph, and later writes do not reach them."""

    inputs: tuple[Any, ...]  # One for each of the node's `next_functions`.
    outputs: tuple[Tensor, ...]  # One for each of the node's `outputs`.


@contextmanager
def keeping_calls() -> Iterator[None]:
    """Nodes that this thread makes inside the block have a `call`, for as long as they live."""
    outer, state.keeping_calls = state.keeping_calls, True
    try:
        yield
    finally:
        state.keeping_calls = outer


def kept_call(inputs: Sequence[Any], outputs: Sequence[Tensor]) -> Call:
    return Call(
        tuple(x._new_handle(linked=False) if is_tensor(x) else x for x in inputs),
        tuple(y._new_handle(linked=False) for y in outputs),
    )

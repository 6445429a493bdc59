"""Ops for whose rules a backend's fused kernel may stand in."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from workbench.autograd.grad_mode import state
from workbench.autograd.graph import Gradients
from workbench.autograd.op import Op
from workbench.backends.protocol import Array

if TYPE_CHECKING:
    from workbench.tensor import Tensor


class FusedOp(Op):
    """A kernel leaves no graph, so it is asked only when backward is not being recorded."""

    def fused_backward(
        self, upstream: Array, saved: Mapping[str, Array]
    ) -> Sequence[Array | None] | None:
        """The kernel's gradient for each input, or None to have the rules run."""
        raise NotImplementedError

    def from_kernel(self, upstream: Tensor | None) -> Gradients | None:
        if state.recording or upstream is None or self.arrays is None:
            return None
        found = self.fused_backward(upstream._current()._array, self.arrays)
        return found and [
            each if each is None else self._wrap(each, self.backend) for each in found
        ]

    def backward(self, upstreams: Gradients, needed: Sequence[bool]) -> Gradients:
        return self.from_kernel(upstreams[0]) or super().backward(upstreams, needed)

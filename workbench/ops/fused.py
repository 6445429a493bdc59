"""Ops for whose rules a backend's fused kernel may stand in."""

from collections.abc import Mapping, Sequence

from workbench.autograd.grad_mode import state
from workbench.autograd.graph import Gradients
from workbench.autograd.op import Op
from workbench.backends.protocol import Array


class FusedOp(Op):
    """A kernel leaves no graph, so it is asked only when backward is not being recorded."""

    def fused_backward(
        self, upstream: Array, saved: Mapping[str, Array]
    ) -> Sequence[Array | None] | None:
        """The kernel's gradient for each input, or None to have the rules run."""
        raise NotImplementedError

    def backward(self, upstreams: Gradients, needed: Sequence[bool]) -> Gradients:
        upstream, found = upstreams[0], None
        if not state.recording and upstream is not None and self.arrays is not None:
            found = self.fused_backward(upstream._current()._array, self.arrays)
        if found is None:
            return super().backward(upstreams, needed)
        pairs = zip(found, needed, strict=True)
        return [self._wrap(each, self.backend) if wanted else None for each, wanted in pairs]

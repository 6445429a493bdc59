"""Gradients waiting at nodes that have not had their turn."""

from __future__ import annotations

import heapq
from typing import TYPE_CHECKING

from workbench.autograd.graph import Edge, GradFn

if TYPE_CHECKING:
    from workbench.tensors.tensor import Tensor


class Pending:
    """The nodes that await their turn, with the sum of what has arrived. The newest goes first.

    Whatever uses a value is newer than the node that made it. So when a node is the newest one
    waiting, nothing more can arrive for it.
    """

    def __init__(self) -> None:
        self.sums: dict[GradFn, list[Tensor | None]] = {}  # One entry for each output.
        self.newest_first: list[tuple[int, GradFn]] = []  # A heap.

    def add(self, edge: Edge, gradient: Tensor) -> None:
        node, index = edge
        assert node is not None
        sums = self.sums.get(node)
        if sums is None:
            sums = self.sums[node] = [None] * len(node.outputs)
            heapq.heappush(self.newest_first, (-node.serial_number, node))
        so_far = sums[index]
        sums[index] = gradient if so_far is None else so_far + gradient

    def newest(self) -> GradFn:
        return self.newest_first[0][1]

    def pop_newest(self) -> tuple[GradFn, list[Tensor | None]]:
        _, node = heapq.heappop(self.newest_first)
        return node, self.sums.pop(node)

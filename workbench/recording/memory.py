"""How much memory saved tensors hold at each moment of the forward and the backward pass."""

from collections.abc import Iterable, Sequence

from workbench.backends.protocol import Storage
from workbench.recording.nodes import Node


def saved_memory(nodes: Sequence[Node]) -> list[int]:
    """Bytes after each node's forward, and then during each node's turn in backward.

    Backward is taken to release each node's values after its turn, as `backward()` does.
    """
    restored: dict[int | None, list[Node]] = {}
    for node in nodes:
        restored.setdefault(node.restored_by, []).append(node)

    tally, timeline = _Tally(), []
    for node in nodes:
        if node.restored_by is None:
            tally.change([node], +1)
        timeline.append(tally.bytes)
    for position in reversed(range(len(nodes))):
        tally.change(restored.get(position, ()), +1)
        timeline.append(tally.bytes)
        tally.change([nodes[position]], -1)
    return timeline


class _Tally:
    """Counts references, since a storage is freed only when its last holder lets go."""

    def __init__(self) -> None:
        self.bytes = 0
        self._holders: dict[tuple[str, Storage], int] = {}

    def change(self, nodes: Iterable[Node], by: int) -> None:
        for node in nodes:
            for value in node.saved.values():
                if (storage := value.storage) is not None:
                    before = self._holders.get((value.device, storage), 0)
                    self._holders[value.device, storage] = before + by
                    if 0 in (before, before + by):
                        self.bytes += by * storage.nbytes

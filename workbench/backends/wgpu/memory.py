"""Device buffers, and the pool that recycles them.

Creating a buffer and its bind groups costs several times as much as a dispatch. So each buffer has
a bind group to itself, which fits every kernel, and the two are reused together.
"""

import weakref
from collections import defaultdict, deque
from dataclasses import dataclass
from typing import Any

SMALLEST = 256  # Never 0: binding an empty buffer aborts the process.
IDLE_BYTES, IDLE_BUFFERS = 256 << 20, 4096  # Heuristics: what is kept for the next training step.
MEMORY_OF_LARGEST = 16  # A heuristic: in about this many batches, a large array is forgotten.


@dataclass(slots=True, eq=False)
class Receipt:
    """Shared by everything that one batch of commands touches."""

    failure: str | None = None


@dataclass(slots=True, eq=False)
class Buffer:
    raw: Any
    capacity: int
    reader: Any = None  # The bind groups, made on first use.
    writer: Any = None
    last_use: Receipt | None = None


@dataclass(slots=True, eq=False, weakref_slot=True)
class Allocation:
    """A buffer on loan from the pool, for as long as some array refers to it."""

    buffer: Buffer
    nbytes: int
    written_in: Receipt | None = None


class BufferPool:
    """Idle buffers by capacity. The caller holds the device's lock.

    Buffers are dropped, never destroyed: work that uses a destroyed one aborts the process.
    """

    def __init__(self) -> None:
        self._loans: dict[weakref.ref[Allocation], Buffer] = {}
        self._ended: deque[weakref.ref[Allocation]] = deque()
        self._idle: defaultdict[int, deque[Buffer]] = defaultdict(deque)
        self.idle_bytes = self._idle_buffers = self._largest_lately = 0

    def lend(self, buffer: Buffer, nbytes: int) -> Allocation:
        allocation = Allocation(buffer, nbytes)
        # An array can die on any thread, even inside this class, so its death is only noted.
        self._loans[weakref.ref(allocation, self._ended.append)] = buffer
        return allocation

    def take(self, capacity: int, unused_in: Receipt | None) -> Buffer | None:
        """An idle buffer, if there is one. With `unused_in`, one which that batch leaves alone."""
        self._shelve_returned()
        self._largest_lately = max(self._largest_lately, capacity)
        shelf = self._idle[capacity]
        if not shelf or (unused_in is not None and shelf[0].last_use is unused_in):
            return None
        self.idle_bytes -= capacity
        self._idle_buffers -= 1
        # The newest is the likeliest to be in a cache, and the oldest to be out of use.
        return shelf.pop() if unused_in is None else shelf.popleft()

    def trim(self) -> None:
        """Give surplus memory back to the driver. Called once for each batch."""
        # While very large arrays are in use, a few of them are worth keeping too.
        self._shrink(max(IDLE_BYTES, 2 * self._largest_lately))
        self._largest_lately -= self._largest_lately // MEMORY_OF_LARGEST

    def clear(self) -> None:
        self._shrink(0)

    def _shrink(self, most_bytes: int) -> None:
        self._shelve_returned()
        while self.idle_bytes > most_bytes:
            self._drop(max(capacity for capacity, shelf in self._idle.items() if shelf))
        while self._idle_buffers > IDLE_BUFFERS:
            self._drop(max(self._idle, key=lambda capacity: len(self._idle[capacity])))

    def _drop(self, capacity: int) -> None:
        self._idle[capacity].popleft()
        self.idle_bytes -= capacity
        self._idle_buffers -= 1

    def _shelve_returned(self) -> None:
        while self._ended:
            buffer = self._loans.pop(self._ended.popleft())
            self._idle[buffer.capacity].append(buffer)
            self.idle_bytes += buffer.capacity
            self._idle_buffers += 1


def capacity_for(nbytes: int) -> int:
    """Round up by at most an eighth, so that arrays of similar sizes can share a buffer."""
    grain = max(SMALLEST, 1 << max(nbytes.bit_length() - 4, 0))
    return max(-(-nbytes // grain), 1) * grain

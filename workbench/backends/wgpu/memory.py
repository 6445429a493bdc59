"""Device buffers, and the pool that recycles them.

Creating a buffer and its bind groups costs several times as much as a dispatch. So each buffer has
a bind group to itself, which fits every kernel, and the two are reused together.
"""

from collections import defaultdict, deque
from dataclasses import dataclass
from typing import Any

SMALLEST = 256  # Never 0: binding an empty buffer aborts the process.
IDLE_BYTES = 256 << 20
IDLE_BUFFERS = 4096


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


class Allocation:
    """A buffer on loan from the pool, for as long as some array refers to it."""

    __slots__ = ("_returned", "buffer", "nbytes", "written_in")

    def __init__(self, buffer: Buffer, nbytes: int, returned: deque[Buffer]) -> None:
        self.buffer, self.nbytes, self._returned = buffer, nbytes, returned
        self.written_in: Receipt | None = None

    def __del__(self) -> None:
        # This can run on any thread, even inside the pool's own code, so it only appends. The
        # buffer is never destroyed: submitting work that uses a destroyed one aborts the process.
        self._returned.append(self.buffer)


class Pool:
    """Idle buffers by capacity. The caller holds the device's lock."""

    def __init__(self) -> None:
        self.returned: deque[Buffer] = deque()
        self._idle: defaultdict[int, deque[Buffer]] = defaultdict(deque)
        self.idle_bytes = self._idle_buffers = 0

    def take(self, capacity: int, unused_in: Receipt | None) -> Buffer | None:
        """An idle buffer, if there is one. With `unused_in`, one which that batch leaves alone."""
        self._shelve_returned()
        shelf = self._idle[capacity]
        if not shelf or (unused_in is not None and shelf[0].last_use is unused_in):
            return None
        self.idle_bytes -= capacity
        self._idle_buffers -= 1
        # The newest is the likeliest to be in a cache, and the oldest to be out of use.
        return shelf.pop() if unused_in is None else shelf.popleft()

    def trim(self, most_bytes: int = IDLE_BYTES) -> None:
        """Give memory back to the driver, the largest buffers first."""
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
        while self.returned:
            buffer = self.returned.popleft()
            self._idle[buffer.capacity].append(buffer)
            self.idle_bytes += buffer.capacity
            self._idle_buffers += 1


def capacity_for(nbytes: int) -> int:
    """Round up by at most an eighth, so that arrays of similar sizes can share a buffer."""
    grain = max(SMALLEST, 1 << max(nbytes.bit_length() - 4, 0))
    return max(-(-nbytes // grain), 1) * grain

"""How the slices of a reduction are shared out among blocks and threads.

It depends on the shape alone, so a result is rounded in the same order on every GPU and every run.
"""

from typing import NamedTuple

from workbench.backends.geometry import Folding, shape_cache

MAX_THREADS = 256  # In a block. A usual size, of which a multiprocessor holds several.
CHUNK = 16  # How many elements a thread holds in registers at once.
WARP = 32  # Threads that run in step. Their loads are fastest when they are adjacent in memory.

# More chunks for each thread spread its fixed costs, but leave fewer blocks to fill a large GPU.
_MAX_CHUNKS = 4
_ENOUGH_BLOCKS = 1024
_PARTS_PER_LANE = 4  # A heuristic, as are those two.


class Tiling(NamedTuple):
    """One launch over an array of shape (batch, outer, kept, inner), as in `Folding`."""

    slices: int
    outer: int
    kept: int
    inner: int
    across: int  # How many slices a block works on.
    lanes: int  # How many of its threads work on each of them.
    run: int  # How many consecutive threads belong to one slice, before the next has its turn.
    span: int  # How many elements of a slice one block covers.
    parts: int  # How many blocks it takes to cover a slice.

    @property
    def threads(self) -> int:
        return self.across * self.lanes

    @property
    def blocks(self) -> int:
        return _divide_up(self.slices, self.across) * self.parts


@shape_cache
def tile_values(folding: Folding) -> Tiling:
    """Arrange the threads so that neighbours in a warp read neighbours in memory."""
    chunks = folding.slices * folding.count // (_ENOUGH_BLOCKS * MAX_THREADS * CHUNK)
    share = CHUNK * min(max(chunks, 1), _MAX_CHUNKS)
    if folding.outer > 1 and folding.inner < WARP:
        # Columns: a slice has few adjacent elements, so a warp reaches over several slices.
        width = folding.inner * min(folding.kept, _divide_up(WARP, folding.inner))
        depth = min(_divide_up(folding.outer, share), MAX_THREADS // width)
        return _tile(folding, lanes=folding.inner * depth, run=folding.inner, share=share)
    # Rows: a slice gets a whole warp or more, unless that leaves under half a chunk to a thread.
    fewest = min(WARP, _divide_up(folding.count, CHUNK // 2))
    lanes = _lanes_for(max(fewest, _divide_up(folding.count, share)))
    return _tile(folding, lanes, run=lanes, share=share)


@shape_cache
def tile_parts(earlier: Tiling) -> Tiling:
    """The launch that merges the (parts, slices) array which `earlier` leaves."""
    # There is little to read, so a short wait matters more than adjacent loads: use many lanes.
    folding = Folding(batch=1, outer=earlier.parts, kept=earlier.slices, inner=1)
    return _tile(folding, _lanes_for(_divide_up(earlier.parts, _PARTS_PER_LANE)), 1, CHUNK)


def _tile(folding: Folding, lanes: int, run: int, share: int) -> Tiling:
    # No thread adds up more than `share` elements in a row, which also bounds the rounding error.
    span = lanes * share
    across, parts = min(folding.slices, MAX_THREADS // lanes), _divide_up(folding.count, span)
    _, outer, kept, inner = folding.shape
    return Tiling(folding.slices, outer, kept, inner, across, lanes, run, span, parts)


def _lanes_for(wanted: int) -> int:
    """The next power of two that fits in a block, so that slices do not straddle warps."""
    return min(1 << (wanted - 1).bit_length(), MAX_THREADS)


def _divide_up(total: int, size: int) -> int:
    return -(-total // size)

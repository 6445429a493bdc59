"""The launch geometry, and the kernels' own index arithmetic on arrays too large to allocate."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.backends.cuda.emulation.cupy_double import empty
from tests.backends.cuda.emulation.host_program import RawModule
from tests.backends.cuda.targets import require_compiler
from workbench.backends.cuda import program
from workbench.backends.cuda.tiling import MAX_THREADS, WARP, tile_parts, tile_values
from workbench.backends.geometry import Folding, fold

MAX_STEPS = 64
# Acts as one block of a larger grid, and lists each thread's slice and offsets.
TRACE = f"""
extern "C" __global__ void trace(Tiling tiling, Index block, Index blocks, Index* visits) {{
    blockIdx.x = block;
    gridDim.x = blocks;
    Walk walk(tiling);
    Index* row = visits + threadIdx.x * {MAX_STEPS + 1};
    for (*row++ = walk.slice; walk.remaining > 0; walk.advance()) *row++ = walk.offset;
}}
"""
SIZES = st.sampled_from([1, 2, 3, 5, 16, 31, 32, 33, 100, 257, 4097])
LARGE_AND_COMMON = [
    ((2**26,), (0,)),
    ((8192, 8192), (1,)),
    ((8192, 8192), (0,)),
    ((2**18, 256), (1,)),
    ((2**21, 32), (0,)),
    ((64, 256, 64, 64), (0, 2, 3)),
    ((64, 1024, 1024), (1,)),
]


def trace(tiling, block):
    """Each thread's slice, and the offsets that it visits, followed by -1."""
    require_compiler()
    module = RawModule(code=program.source() + TRACE, options=program.options(np.dtype("float32")))
    visits = empty((tiling.threads, MAX_STEPS + 1), np.int64)
    arguments = program.as_struct(tiling), np.int64(block), np.int64(tiling.blocks), visits
    module.get_function("trace")((1,), (tiling.threads,), arguments)
    return visits.get()[:, 0], visits.get()[:, 1:]


def assert_block_covers_its_tile(folding, block):
    tiling = tile_values(folding)
    part, tile = divmod(block, tiling.blocks // tiling.parts)
    slices, offsets = trace(tiling, block)
    visited = offsets >= 0
    batch, outer, kept, inner = np.unravel_index(offsets[visited], folding.shape)
    owners, positions = batch * folding.kept + kept, outer * folding.inner + inner
    np.testing.assert_array_equal(owners, np.repeat(slices, visited.sum(axis=1)))
    expected = [
        (owner, position)
        for owner in range(folding.slices)[tile * tiling.across :][: tiling.across]
        for position in range(folding.count)[part * tiling.span :][: tiling.span]
    ]
    assert sorted(zip(owners.tolist(), positions.tolist(), strict=True)) == expected


@given(SIZES, SIZES, SIZES, SIZES)
def test_blocks_visit_each_element_of_their_tile_once(batch, outer, kept, inner):
    folding = Folding(min(batch, 5), outer, kept, inner)
    tiling = tile_values(folding)
    assert tiling.parts * tiling.span >= folding.count > (tiling.parts - 1) * tiling.span
    for block in {0, tiling.blocks // 2, tiling.blocks - 1}:
        assert_block_covers_its_tile(folding, block)


@pytest.mark.parametrize(
    "folding",
    [
        Folding(1, 1, 1, 2**35 + 7),
        Folding(1, 1, 2**33 + 1, 3),
        Folding(1, 3, 2**33 + 1, 1),
        Folding(1, 2**33 + 1, 3, 1),
        Folding(1, 2, 3, 2**32 + 5),
        Folding(2**31 + 1, 2, 2, 2),
    ],
    ids=lambda folding: str(folding.shape),
)
def test_offsets_beyond_32_bits(folding):
    tiling = tile_values(folding)
    assert tiling.blocks < 2**31
    for block in (0, tiling.blocks // 2 - 1, tiling.blocks // 2, tiling.blocks - 1):
        assert_block_covers_its_tile(folding, block)


@pytest.mark.parametrize(("shape", "dims"), LARGE_AND_COMMON, ids=str)
def test_a_large_array_is_read_in_whole_lines_by_many_full_blocks(shape, dims):
    tiling = tile_values(fold(shape, dims))
    assert tiling.threads == MAX_THREADS
    assert tiling.blocks >= 2048
    assert tiling.parts == 1 or tile_parts(tiling).parts == 1
    _, offsets = trace(tiling, block=1)
    by_warp = offsets[:, offsets[0] >= 0].reshape(MAX_THREADS // WARP, WARP, -1)
    assert (np.diff(by_warp, axis=1) == 1).all()


@given(SIZES, SIZES, SIZES)
def test_merging_ends_and_every_launch_fits_a_block(outer, kept, inner):
    launches = [tile_values(Folding(1, outer * 1000, kept, inner))]
    while launches[-1].parts > 1:
        launches.append(tile_parts(launches[-1]))
    assert len(launches) <= 3
    assert all(1 <= t.threads <= MAX_THREADS and t.lanes % t.run == 0 for t in launches)

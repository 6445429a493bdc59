// Which elements a thread visits, and how the threads of a block combine what they find.
// tiling.py chooses the numbers, and defines MAX_THREADS and CHUNK.

// The same fields as Tiling in tiling.py, which explains them.
struct Tiling {
    Index slices, outer, kept, inner;
    Index across, lanes, run, span, parts;
};

// The slices that this block works on, and which part of them.
struct Tile {
    Index first_slice;
    Index part;

    __device__ explicit Tile(const Tiling& tiling) {
        // Neighbouring blocks take neighbouring slices, which for columns share rows of memory.
        unsigned tiles = gridDim.x / unsigned(tiling.parts);
        first_slice = blockIdx.x % tiles * tiling.across;
        part = blockIdx.x / tiles;
    }
};

// A thread's way through its slice: it visits every lanes-th element of the block's part.
struct Walk {
    Index slice;
    Index offset;   // Of the next element in the array.
    int remaining;  // 0 for a thread beyond the last slice, or beyond the end of its part.
    int seat;       // The thread's place in the block, ordered by lane and then by slice.

    __device__ explicit Walk(const Tiling& tiling) {
        Tile tile(tiling);
        unsigned across = tiling.across, lanes = tiling.lanes, run = tiling.run;
        unsigned neighbour = threadIdx.x / run % across;
        unsigned lane = threadIdx.x / (run * across) * run + threadIdx.x % run;
        slice = tile.first_slice + neighbour;
        seat = lane * across + neighbour;

        Index start = tile.part * tiling.span;
        unsigned length = min(tiling.span, tiling.outer * tiling.inner - start);
        remaining = slice < tiling.slices ? (length + lanes - 1 - lane) / lanes : 0;

        Index batch = slice / tiling.kept, kept = slice % tiling.kept;
        Index outer = (start + lane) / tiling.inner, inner = (start + lane) % tiling.inner;
        offset = ((batch * tiling.outer + outer) * tiling.kept + kept) * tiling.inner + inner;

        // No part is as long as this, so the counters can be 32-bit, which is twice as fast.
        const Index FAR = 1 << 30;
        stretch = min(tiling.inner, FAR);
        room = min(tiling.inner - inner, FAR);
        drift = lanes % stretch;
        stride = lanes / stretch * tiling.kept * tiling.inner + drift;
        gap = (tiling.kept - 1) * tiling.inner;
    }

    // Division is slow on a GPU, so the offset is carried forward and never worked out again.
    // Of several steps at once, only the last may leave the stretch.
    __device__ void advance(int steps = 1) {
        remaining -= steps;
        offset += steps * stride;
        room -= steps * drift;
        if (room <= 0) {
            room += stretch;
            offset += gap;
        }
    }

    // Fill `chunk` with the next elements, then zeros, and return how many elements there were.
    // Asking for them all before using any is what keeps the memory bus busy.
    template <typename Wide>
    __device__ int load(const Value* x, Wide (&chunk)[CHUNK]) {
        Value stored[CHUNK] = {};
        int count = min(remaining, CHUNK);
        if (count == CHUNK && room > (CHUNK - 1) * drift) {
            // The usual case. Checks between the loads would take longer than the loads do.
            const Value* next = x + offset;
#pragma unroll
            for (int i = 0; i < CHUNK; i++, next += stride) stored[i] = *next;
            advance(CHUNK);
        } else {
#pragma unroll
            for (int i = 0; i < CHUNK; i++, advance()) {
                if (i < count) stored[i] = x[offset];
            }
        }
#pragma unroll
        for (int i = 0; i < CHUNK; i++) chunk[i] = Real(stored[i]);
        return count;
    }

  private:
    // A slice lies in memory as stretches of adjacent elements, with the other slices in the gaps.
    int stretch;
    int room;   // What is left of the present stretch.
    int drift;  // How much further into a stretch each step lands.
    Index stride, gap;
};

// Adding in pairs makes the rounding error grow with the logarithm of the count.
template <int COUNT, typename Wide>
__device__ Wide pairwise_sum(const Wide* terms) {
    if constexpr (COUNT == 1) {
        return terms[0];
    } else {
        return pairwise_sum<COUNT / 2>(terms) + pairwise_sum<COUNT - COUNT / 2>(terms + COUNT / 2);
    }
}

// Add up the lanes of each slice, in pairs. Thread i gets the total of the block's slice i.
// Every thread of the block must call this, because it holds barriers.
template <typename Partial>
__device__ Partial add_lanes(Partial own, const Walk& walk, const Tiling& tiling) {
    __shared__ Partial seats[MAX_THREADS];
    seats[walk.seat] = own;
    __syncthreads();
    unsigned across = tiling.across;
    for (unsigned lanes = tiling.lanes; lanes > 1; lanes = (lanes + 1) / 2) {
        // The first threads do the work, so that whole warps fall idle, not half of each.
        if (threadIdx.x < lanes / 2 * across) {
            seats[threadIdx.x] = seats[threadIdx.x] + seats[threadIdx.x + (lanes + 1) / 2 * across];
        }
        __syncthreads();
    }
    return seats[threadIdx.x];
}

// The slice whose total `add_lanes` gave this thread, or -1.
__device__ Index slice_to_report(const Tiling& tiling) {
    Index slice = Tile(tiling).first_slice + threadIdx.x;
    return threadIdx.x < tiling.across && slice < tiling.slices ? slice : -1;
}

// Add up what the blocks of an earlier launch found for their parts.
template <typename Partial>
__device__ Partial add_parts(const Partial* partials, const Tiling& tiling) {
    Partial total = {};
    Walk walk(tiling);
    for (; walk.remaining > 0; walk.advance()) total = total + partials[walk.offset];
    return add_lanes(total, walk, tiling);
}

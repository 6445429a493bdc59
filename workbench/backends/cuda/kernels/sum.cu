// Sums and means. They are added in double, where no sum of floats overflows or drifts.

// A block that saw only part of a slice leaves its total for the next launch to merge.
__device__ void report_sum(
    double total, const Tiling& tiling, double* totals, Value* result, double divisor
) {
    Index slice = slice_to_report(tiling);
    if (slice < 0) return;
    if (tiling.parts > 1) {
        totals[Tile(tiling).part * tiling.slices + slice] = total;
    } else {
        result[slice] = Value(Real(total / divisor));
    }
}

extern "C" __global__ void __launch_bounds__(MAX_THREADS) sum_values(
    const Value* __restrict__ x, Tiling tiling, double* totals, Value* result, double divisor
) {
    double total = 0;
    Walk walk(tiling);
    while (walk.remaining > 0) {
        double chunk[CHUNK];
        walk.load(x, chunk);
        total += pairwise_sum<CHUNK>(chunk);
    }
    report_sum(add_lanes(total, walk, tiling), tiling, totals, result, divisor);
}

extern "C" __global__ void __launch_bounds__(MAX_THREADS) sum_parts(
    const double* __restrict__ parts, Tiling tiling, double* totals, Value* result, double divisor
) {
    report_sum(add_parts(parts, tiling), tiling, totals, result, divisor);
}

// gradient = upstream / N
extern "C" __global__ void __launch_bounds__(MAX_THREADS) mean_backward(
    const Value* __restrict__ upstream, Tiling tiling, Value* gradient
) {
    Walk walk(tiling);
    if (walk.remaining == 0) return;
    Value share(Real(upstream[walk.slice]) / Real(tiling.outer * tiling.inner));
    for (; walk.remaining > 0; walk.advance()) gradient[walk.offset] = share;
}

// Variance and standard deviation. `root` chooses the second.

// The summaries are for the next launch to merge or, once they cover whole slices, for backward.
__device__ void report_moments(
    Summary summary, const Tiling& tiling, Summary* summaries,
    Value* spread, Value* mean, Real divisor, bool root
) {
    Index slice = slice_to_report(tiling);
    if (slice < 0) return;
    summaries[Tile(tiling).part * tiling.slices + slice] = summary;
    if (tiling.parts > 1) return;

    Real centre = isinf(summary.centre) ? summary.centre : summary.centre + summary.residual;
    mean[slice] = Value(ldexp(centre, summary.exponent));
    Real variance = summary.squares / divisor;
    spread[slice] = Value(
        root ? ldexp(sqrt(variance), summary.exponent) : ldexp(variance, 2 * summary.exponent)
    );
}

extern "C" __global__ void __launch_bounds__(MAX_THREADS) moments_values(
    const Value* __restrict__ x, Tiling tiling, Summary* summaries,
    Value* spread, Value* mean, Real divisor, bool root
) {
    Summary summary = {};
    Walk walk(tiling);
    while (walk.remaining > 0) {
        Real chunk[CHUNK];
        int count = walk.load(x, chunk);
        // Given a constant count, the compiler drops the masks and the divisions.
        summary = summary + (count == CHUNK ? summarise(chunk, CHUNK) : summarise(chunk, count));
    }
    summary = add_lanes(summary, walk, tiling);
    report_moments(summary, tiling, summaries, spread, mean, divisor, root);
}

extern "C" __global__ void __launch_bounds__(MAX_THREADS) moments_parts(
    const Summary* __restrict__ parts, Tiling tiling, Summary* summaries,
    Value* spread, Value* mean, Real divisor, bool root
) {
    report_moments(add_parts(parts, tiling), tiling, summaries, spread, mean, divisor, root);
}

// var: gradient = upstream * 2 (x - mean) / divisor
// std: gradient = upstream * (x - mean) / (divisor * std), and 0 where std is 0
//
// `gradient` may be `x` itself: a thread writes only the elements that it has read.
extern "C" __global__ void __launch_bounds__(MAX_THREADS) moments_backward(
    const Value* __restrict__ upstream, Tiling tiling, const Summary* __restrict__ summaries,
    const Value* x, Value* gradient, Real divisor, bool root
) {
    Walk reader(tiling), writer = reader;
    if (reader.remaining == 0) return;
    Summary summary = summaries[reader.slice];

    // The powers of two in upstream and in x are applied last, and in two halves, so that nothing
    // overflows or underflows unless the gradient does. In (x - mean) / std, those of x cancel.
    int exponent;
    Real slope = frexp(Real(upstream[reader.slice]), &exponent);
    if (root) {
        slope = summary.squares == 0 ? 0 : slope / (divisor * sqrt(summary.squares / divisor));
    } else {
        slope = 2 * slope / divisor;
        exponent += summary.exponent;
    }
    Real first_half = power_of_two(exponent / 2);
    Real second_half = power_of_two(exponent - exponent / 2);
    Real scale = power_of_two(-summary.exponent);

    while (reader.remaining > 0) {
        Real chunk[CHUNK];
        int count = reader.load(x, chunk);
#pragma unroll
        for (int i = 0; i < CHUNK; i++) {
            Real deviation = (chunk[i] * scale - summary.centre) - summary.residual;
            Value result(deviation * slope * first_half * second_half);
            if (i < count) gradient[writer.offset] = result;
            writer.advance();
        }
    }
}

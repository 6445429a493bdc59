// The count, mean and squared deviations of some values, in a form that can be added to another.
// That lets the forward pass read the input once, and still be as accurate as two passes.

// The values are first divided by 2^exponent, which is exact and brings the largest near 1, where
// no square overflows or underflows.
//
// The mean is held in two parts, centre + residual. Rounded to one number it would be off by up to
// half a unit in its last place, and with a large offset that is as large as the deviations.
struct Summary {
    Real count;
    Real centre, residual;
    Real squares;  // The sum of (x - mean)^2.
    int exponent;
};

static_assert(sizeof(Summary) == SUMMARY_WIDTH * sizeof(Real), "program.py must know the size");

__device__ Real power_of_two(int exponent) { return ldexp(Real(1), exponent); }

// The first `count` values of a chunk, whose other places hold 0. The chunk is overwritten.
__device__ __forceinline__ Summary summarise(Real (&chunk)[CHUNK], int count) {
    // The limits keep 2^-exponent a normal number, even for a peak of 0 or Inf.
    const Real SMALLEST = Arithmetic<Real>::SMALLEST_NORMAL;
    Real peak = SMALLEST;
#pragma unroll
    for (int i = 0; i < CHUNK; i++) peak = fmax(peak, fabs(chunk[i]));
    int exponent = ilogb(fmin(peak, 1 / SMALLEST));

    Real scale = power_of_two(-exponent);
#pragma unroll
    for (int i = 0; i < CHUNK; i++) chunk[i] *= scale;
    Real centre = pairwise_sum<CHUNK>(chunk) / count;

#pragma unroll
    for (int i = 0; i < CHUNK; i++) chunk[i] = i < count ? chunk[i] - centre : 0;
    Real residual = pairwise_sum<CHUNK>(chunk) / count;

#pragma unroll
    for (int i = 0; i < CHUNK; i++) {
        Real deviation = i < count ? chunk[i] - residual : 0;
        chunk[i] = deviation * deviation;
    }
    return {Real(count), centre, residual, pairwise_sum<CHUNK>(chunk), exponent};
}

__device__ Summary rescale(Summary summary, int exponent) {
    Real ratio = power_of_two(summary.exponent - exponent);
    Real squares = summary.squares * ratio * ratio;
    return {summary.count, summary.centre * ratio, summary.residual * ratio, squares, exponent};
}

// The summary of both groups together, by the update of Chan, Golub and LeVeque.
__device__ Summary operator+(Summary one, Summary other) {
    // Start from the larger group's mean, so that an outlier's rounding error gets a small weight.
    Summary large = one.count >= other.count ? one : other;
    Summary small = one.count >= other.count ? other : one;
    if (small.count == 0) return large;
    int exponent = max(large.exponent, small.exponent);
    large = rescale(large, exponent);
    small = rescale(small, exponent);

    Real count = large.count + small.count;
    Real distance = (small.centre - large.centre) + (small.residual - large.residual);
    // Beside an Inf or a NaN the distance is NaN, and only plain addition tells which the mean is.
    if (isnan(distance)) return {count, large.centre + small.centre, distance, distance, exponent};

    Real step = distance * (small.count / count);
    Real squares = large.squares + (small.squares + distance * step * large.count);

    // Move the centre to the new mean. Knuth's two-sum finds exactly what that addition rounds off.
    Real shift = large.residual + step;
    Real centre = large.centre + shift;
    Real moved = centre - large.centre;
    Real residual = (large.centre - (centre - moved)) + (shift - moved);
    return {count, centre, residual, squares, exponent};
}

// What the forward pass of var and std keeps about a slice, for the backward pass.

// All in units of 2^exponent, which brings the largest element near 1, where squares are safe.
// The mean is centre + residual. As one number it would be off by up to half a unit in its last
// place, and with a large offset that is as large as the deviations themselves.
struct Summary {
    exponent: i32,
    centre: Value,
    residual: Value,
    squares: Value,  // Σ(x − mean)²
}

const SUMMARY_FIELDS = 4u;

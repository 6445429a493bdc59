// One pass of mean, var or std. The first summarises elements, and later ones merge summaries.
// The walk gives a thread's first item (x), its result (y) and its part (z).
//
// Each element is read once. A chunk of them is held in registers and gone over three times: for
// its range, its mean and its squares. No wider type is needed for any step.
// include four.wgsl
// include summary.wgsl

const IS_MERGING = $variant;
const CHUNK = 16u;
const BATCH = 8u;

const MEAN = 0u;
const VARIANCE = 1u;

struct Params {
    launch: Launch,
    walk: Walk,
    split: Split,
    divisor: vec2<u32>,
    goal: u32,
    is_last: u32,
}

// The mean is found as pivot + excess / count. The pivot is the point of the elements' range that
// is nearest to 0. So a large offset is removed exactly, a constant slice has no excess at all,
// and data on both sides of 0 is simply summed. No outlier can drag the pivot away from 0.
struct Partial {
    summary: Summary,
    pivot: Value,
    excess: Value,  // Σ(x − pivot)
    count: Value,
}

const PARTIAL_FIELDS = 7u;

@group(0) @binding(0) var<storage, read_write> summaries: array<Value>;
@group(1) @binding(0) var<storage, read_write> means: array<Target>;
@group(2) @binding(0) var<storage, read_write> spreads: array<Target>;
@group(3) @binding(0) var<storage, read> values: array<Source>;

fn pivot_between(lowest: Value, highest: Value) -> Value {
    let pivot = min(max(Value(), lowest), highest);
    // The mean of a slice of Inf is Inf, but Inf − Inf is NaN.
    return select(Value(), pivot, is_finite(pivot));
}

// From Σ(x − centre) and Σ(x − centre)². The centre is about as near to the mean as a float can
// be, and the elements are floats too. So they are no nearer, and one bit at most cancels here.
fn summary_of(exponent: i32, centre: Value, gaps: Value, squares: Value, count: Value) -> Summary {
    let residual = gaps / count;
    return Summary(exponent, centre, residual, squares - gaps * residual);
}

// x − origin for items k to k + 3, and 0 for those past the end.
fn gaps(x: Four, origin: Value, share: Share, k: u32) -> Four {
    return select(Four(), rounded_four(x - origin), k + vec4(0u, 1u, 2u, 3u) < vec4(share.items));
}

fn total(a: Four, b: Four, c: Four, d: Four) -> Value {
    let sums = (a + b) + (c + d);
    return (sums.x + sums.y) + (sums.z + sums.w);
}

// Written out, because an array indexed in a loop may not stay in registers.
fn summarise_chunk(share: Share, k: u32) -> Partial {
    var a = four_at(share, k);
    var b = four_at(share, k + 4u);
    var c = four_at(share, k + 8u);
    var d = four_at(share, k + 12u);
    let low = min(min(a, b), min(c, d));
    let high = max(max(a, b), max(c, d));
    let lowest = min(min(low.x, low.y), min(low.z, low.w));
    let highest = max(max(high.x, high.y), max(high.z, high.w));
    let exponent = max(exponent_of(lowest), exponent_of(highest));
    let scale = power_of_two(-exponent);
    a = rounded_four(a * scale);
    b = rounded_four(b * scale);
    c = rounded_four(c * scale);
    d = rounded_four(d * scale);

    let count = Value(min(CHUNK, share.items - k));
    let pivot = rounded(pivot_between(lowest, highest) * scale);
    let excess = total(
        gaps(a, pivot, share, k),
        gaps(b, pivot, share, k + 4u),
        gaps(c, pivot, share, k + 8u),
        gaps(d, pivot, share, k + 12u),
    );
    let centre = rounded(pivot + excess / count);
    a = gaps(a, centre, share, k);
    b = gaps(b, centre, share, k + 4u);
    c = gaps(c, centre, share, k + 8u);
    d = gaps(d, centre, share, k + 12u);
    let squares = total(a * a, b * b, c * c, d * d);
    let summary = summary_of(exponent, centre, total(a, b, c, d), squares, count);
    return Partial(summary, pivot, excess, count);
}

fn rescale(part: Partial, exponent: i32) -> Partial {
    let old = part.summary;
    let scale = power_of_two(old.exponent - exponent);
    let summary = Summary(
        exponent, rounded(old.centre * scale), old.residual * scale, old.squares * scale * scale,
    );
    return Partial(summary, rounded(part.pivot * scale), part.excess * scale, part.count);
}

fn excess_over(pivot: Value, part: Partial) -> Value {
    return rounded(part.excess + part.count * rounded(part.pivot - pivot));
}

// Σ(x − centre) and Σ(x − centre)²
fn sums_around(centre: Value, part: Partial) -> vec2<Value> {
    let gap = rounded(rounded(part.summary.centre - centre) + part.summary.residual);
    return vec2(part.count * gap, part.summary.squares + part.count * gap * gap);
}

fn merge(one: Partial, other: Partial) -> Partial {
    if is_zero(one.count) {
        return other;
    }
    let exponent = max(one.summary.exponent, other.summary.exponent);
    let a = rescale(one, exponent);
    let b = rescale(other, exponent);
    let count = a.count + b.count;
    let pivot = pivot_between(min(a.pivot, b.pivot), max(a.pivot, b.pivot));
    let excess = excess_over(pivot, a) + excess_over(pivot, b);
    let centre = rounded(pivot + excess / count);
    let sums = sums_around(centre, a) + sums_around(centre, b);
    return Partial(summary_of(exponent, centre, sums.x, sums.y, count), pivot, excess, count);
}

fn read_partial(share: Share, k: u32) -> Partial {
    let fields = Share(share.start + k * share.stride, 1u, PARTIAL_FIELDS);
    let head = four_at(fields, 0u);
    let summary = Summary(i32(head.x), head.y, head.z, head.w);
    return Partial(summary, item_at(fields, 4u), item_at(fields, 5u), item_at(fields, 6u));
}

fn partial_at(share: Share, k: u32) -> Partial {
    if IS_MERGING {
        return read_partial(share, k);
    }
    return summarise_chunk(share, k);
}

// Merging in batches keeps the chains of roundings short.
fn summarise(share: Share) -> Partial {
    let step = select(CHUNK, 1u, IS_MERGING);
    var whole = Partial();
    for (var first = 0u; first < share.items; first += BATCH * step) {
        var batch = Partial();
        for (var k = first; k < min(first + BATCH * step, share.items); k += step) {
            batch = merge(batch, partial_at(share, k));
        }
        whole = merge(whole, batch);
    }
    return whole;
}

fn write_summary(at: u32, summary: Summary) {
    summaries[at] = Value(summary.exponent);
    summaries[at + 1u] = summary.centre;
    summaries[at + 2u] = summary.residual;
    summaries[at + 3u] = summary.squares;
}

fn run(thread: u32) {
    let at = locate(thread);
    let whole = summarise(share_of(at.z, at.x, params.split.stride));
    let summary = whole.summary;
    if params.is_last == 0u {
        let start = at.y * PARTIAL_FIELDS;
        write_summary(start, summary);
        summaries[start + 4u] = whole.pivot;
        summaries[start + 5u] = whole.excess;
        summaries[start + 6u] = whole.count;
        return;
    }
    let mean = rounded(whole.pivot + divide(whole.excess, whole.count));
    means[at.y] = store(mean * power_of_two(summary.exponent));
    if params.goal != MEAN {
        write_summary(at.y * SUMMARY_FIELDS, summary);
        let variance = divide(summary.squares, from_words(params.divisor));
        let is_squared = params.goal == VARIANCE;
        let spread = rounded(select(sqrt_of(variance), variance, is_squared));
        let exponent = summary.exponent * select(1, 2, is_squared);
        spreads[at.y] = store(times_power_of_two(spread, exponent));
    }
}

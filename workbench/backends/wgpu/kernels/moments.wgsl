// One pass of mean, var or std. The first summarises elements, and later ones merge summaries.
//
// A thread reads its few items three times: for their range, their mean and their squares. The
// repeats come from cache, and no wider type is needed for any step.
// include share.wgsl
// include summary.wgsl

const IS_MERGING = $variant;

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

fn field(share: Share, k: u32, offset: u32) -> Value {
    return load(values[share.start + k * share.stride + offset]);
}

// Item k, in units of 2^exponent. An element is a slice of one.
fn item(share: Share, k: u32, exponent: i32) -> Partial {
    if !IS_MERGING {
        let x = rounded(field(share, k, 0u) * power_of_two(-exponent));
        return Partial(Summary(exponent, x, Value(), Value()), x, Value(), Value(1));
    }
    let scale = power_of_two(i32(field(share, k, 0u)) - exponent);
    let summary = Summary(
        exponent,
        rounded(field(share, k, 1u) * scale),
        field(share, k, 2u) * scale,
        field(share, k, 3u) * scale * scale,
    );
    let pivot = rounded(field(share, k, 4u) * scale);
    return Partial(summary, pivot, field(share, k, 5u) * scale, field(share, k, 6u));
}

fn common_exponent_and_pivot(share: Share) -> Partial {
    var exponent = 1 - BIAS;
    var lowest = Value();
    var highest = Value();
    for (var k = 0u; k < share.items; k++) {
        var pivot = field(share, k, 0u);
        var own_exponent = exponent_of(pivot);
        if IS_MERGING {
            own_exponent = i32(pivot);
            pivot = field(share, k, 4u) * power_of_two(own_exponent);
        }
        exponent = max(exponent, own_exponent);
        lowest = select(min(lowest, pivot), pivot, k == 0u);
        highest = select(max(highest, pivot), pivot, k == 0u);
    }
    let pivot = min(max(Value(), lowest), highest) * power_of_two(-exponent);
    var whole = Partial();
    whole.summary.exponent = exponent;
    // The mean of a slice of Inf is Inf, but Inf − Inf is NaN.
    whole.pivot = select(Value(), pivot, is_finite(pivot));
    return whole;
}

fn summarise(share: Share) -> Partial {
    var whole = common_exponent_and_pivot(share);
    let exponent = whole.summary.exponent;
    for (var first = 0u; first < share.items; first += BATCH) {
        var excess = Value();
        for (var k = first; k < min(first + BATCH, share.items); k++) {
            let part = item(share, k, exponent);
            excess += rounded(part.excess + part.count * rounded(part.pivot - whole.pivot));
            whole.count += part.count;
        }
        whole.excess += excess;
    }
    let centre = rounded(whole.pivot + whole.excess / whole.count);
    whole.summary.centre = centre;
    if params.goal == MEAN {
        return whole;
    }

    var sums = vec2<Value>();  // Σ(x − centre) and Σ(x − centre)²
    for (var first = 0u; first < share.items; first += BATCH) {
        var batch = vec2<Value>();
        for (var k = first; k < min(first + BATCH, share.items); k++) {
            let part = item(share, k, exponent);
            let gap = rounded(rounded(part.summary.centre - centre) + part.summary.residual);
            batch += vec2(part.count * gap, part.summary.squares + part.count * gap * gap);
        }
        sums += batch;
    }
    // The centre is about as near to the mean as a float can be, and the elements are floats too.
    // So they are no nearer, and this subtraction cancels one bit at most.
    whole.summary.residual = sums.x / whole.count;
    whole.summary.squares = sums.y - sums.x * whole.summary.residual;
    return whole;
}

fn write_summary(at: u32, summary: Summary) {
    summaries[at] = Value(summary.exponent);
    summaries[at + 1u] = summary.centre;
    summaries[at + 2u] = summary.residual;
    summaries[at + 3u] = summary.squares;
}

fn run(thread: u32) {
    let share = share_of(thread);
    let whole = summarise(share);
    let summary = whole.summary;
    if params.is_last == 0u {
        let at = share.result * PARTIAL_FIELDS;
        write_summary(at, summary);
        summaries[at + 4u] = whole.pivot;
        summaries[at + 5u] = whole.excess;
        summaries[at + 6u] = whole.count;
        return;
    }
    means[share.result] = store(summary.centre * power_of_two(summary.exponent));
    if params.goal != MEAN {
        write_summary(share.result * SUMMARY_FIELDS, summary);
        let variance = summary.squares / from_words(params.divisor);
        let is_squared = params.goal == VARIANCE;
        let spread = rounded(select(sqrt(variance), variance, is_squared));
        let exponent = summary.exponent * select(1, 2, is_squared);
        spreads[share.result] = store(times_power_of_two(spread, exponent));
    }
}

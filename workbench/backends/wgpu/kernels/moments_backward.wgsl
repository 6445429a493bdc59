// The gradient of var, g·2(x − m) / divisor, or of std, g·(x − m) / (divisor·std).
//
// A thread takes several elements of one slice, and finds what they have in common once. The walk
// gives its first element (x), and the slice's upstream gradient (y) and summary (z).
// include four.wgsl
// include summary.wgsl

struct Params {
    launch: Launch,
    walk: Walk,
    split: Split,
    parts: u32,
    inner: u32,  // The gradient's stride along the split axis.
    divisor: vec2<u32>,
    is_root: u32,
}

@group(0) @binding(0) var<storage, read_write> gradients: array<Target>;
@group(1) @binding(0) var<storage, read> values: array<Source>;
@group(2) @binding(0) var<storage, read> upstreams: array<Source>;
@group(3) @binding(0) var<storage, read> summaries: array<Value>;

// The gradient is factor·((x − m) / denominator)·2^exponent. The powers of two in g and in x − m
// are applied together, since either alone might overflow.
struct Rule {
    summary: Summary,
    factor: Value,
    denominator: Value,
    exponent: i32,
}

fn rule_for(summary: Summary, upstream: Value) -> Rule {
    let divisor = from_words(params.divisor);
    let exponent = exponent_of(upstream);
    let factor = rounded(upstream * power_of_two(-exponent));
    if params.is_root == 0u {
        return Rule(summary, factor, divisor / 2.0, exponent + summary.exponent);
    }
    if is_zero(summary.squares) {
        return Rule(summary, Value(), Value(1), 0);
    }
    // In (x − m) / std the units cancel.
    return Rule(summary, factor, sqrt_of(summary.squares * divisor), exponent);
}

fn write_gradient(rule: Rule, x: Value, places: Share, k: u32) {
    let scaled = rounded(x * power_of_two(-rule.summary.exponent));
    let deviation = rounded(rounded(scaled - rule.summary.centre) - rule.summary.residual);
    let product = rounded(rule.factor * rounded(deviation / rule.denominator));
    let gradient = store(times_power_of_two(product, rule.exponent));
    if k < places.items {
        gradients[places.start + k * places.stride] = gradient;
    }
}

fn run(thread: u32) {
    let at = locate(thread);
    let summary = Summary(
        i32(summaries[at.z]), summaries[at.z + 1u], summaries[at.z + 2u], summaries[at.z + 3u],
    );
    let rule = rule_for(summary, load(upstreams[at.y]));

    // Threads are in the gradient's own order, but with `parts` places along the split axis.
    let width = params.parts * params.inner;
    let outer = thread / width;
    let across = thread - outer * width;
    let part = across / params.inner;
    let share = share_of(part, at.x, params.split.stride);
    let places = share_of(part, outer * params.split.size * params.inner + across, params.inner);
    for (var k = 0u; k < share.items; k += 4u) {
        let x = four_at(share, k);
        write_gradient(rule, x.x, places, k);
        write_gradient(rule, x.y, places, k + 1u);
        write_gradient(rule, x.z, places, k + 2u);
        write_gradient(rule, x.w, places, k + 3u);
    }
}

// The gradient of var, g·2(x − m) / divisor, or of std, g·(x − m) / (divisor·std).
// include threads.wgsl
// include walk.wgsl
// include summary.wgsl

struct Params {
    launch: Launch,
    walk: Walk,
    divisor: vec2<u32>,
    is_root: u32,
}

@group(0) @binding(0) var<storage, read_write> gradients: array<Target>;
@group(1) @binding(0) var<storage, read> values: array<Source>;
@group(2) @binding(0) var<storage, read> upstreams: array<Source>;
@group(3) @binding(0) var<storage, read> summaries: array<Value>;

fn run(thread: u32) {
    let at = locate(thread);
    let summary = Summary(
        i32(summaries[at.z]), summaries[at.z + 1u], summaries[at.z + 2u], summaries[at.z + 3u],
    );
    let x = rounded(load(values[at.x]) * power_of_two(-summary.exponent));
    let deviation = rounded(rounded(x - summary.centre) - summary.residual);
    let upstream = load(upstreams[at.y]);
    let divisor = from_words(params.divisor);

    var gradient: Value;
    if params.is_root == 1u {
        // In (x − m) / std the units cancel.
        let slope = rounded(deviation / sqrt(summary.squares * divisor));
        gradient = select(upstream * slope, Value(), is_zero(summary.squares));
    } else {
        // The two exponents are applied together, since either alone might overflow.
        let exponent = exponent_of(upstream);
        let product = rounded(upstream * power_of_two(-exponent)) * (2.0 * deviation / divisor);
        gradient = times_power_of_two(rounded(product), exponent + summary.exponent);
    }
    gradients[thread] = store(gradient);
}

// One pass of a sum, product, maximum or minimum.
// include share.wgsl

struct Params {
    launch: Launch,
    walk: Walk,
    split: Split,
}

@group(0) @binding(0) var<storage, read_write> results: array<Target>;
@group(1) @binding(0) var<storage, read> values: array<Source>;

fn combine(a: Value, b: Value) -> Value { return $variant(a, b); }

// Starting from an item rather than an identity means that a maximum needs no −Inf.
fn combine_batch(share: Share, first: u32) -> Value {
    var result = load(values[share.start + first * share.stride]);
    for (var k = first + 1u; k < min(first + BATCH, share.items); k++) {
        result = combine(result, load(values[share.start + k * share.stride]));
    }
    return result;
}

fn run(thread: u32) {
    let share = share_of(thread);
    var result = Value();
    for (var first = 0u; first < share.items; first += BATCH) {
        let batch = combine_batch(share, first);
        result = select(combine(result, batch), batch, first == 0u);
    }
    results[share.result] = store(result);
}

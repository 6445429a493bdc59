// One pass of a sum, product, maximum or minimum. The walk gives a thread's first item (x), its
// result (y) and its part (z).
//
// Items are combined in pairs, so each meets few roundings. Kahan's method is no use here:
// compilers optimise it away.
// include share.wgsl

struct Params {
    launch: Launch,
    walk: Walk,
    split: Split,
}

@group(0) @binding(0) var<storage, read_write> results: array<Target>;
@group(1) @binding(0) var<storage, read> values: array<Source>;

// `b` starts at item k, if there is one. With no identity to pad with, a maximum needs no −Inf.
fn combine(a: Value, b: Value, share: Share, k: u32) -> Value {
    return select(a, $variant(a, b), k < share.items);
}

fn two(share: Share, k: u32) -> Value {
    return combine(item_at(share, k), item_at(share, k + 1u), share, k + 1u);
}

fn four(share: Share, k: u32) -> Value {
    return combine(two(share, k), two(share, k + 2u), share, k + 2u);
}

fn eight(share: Share, k: u32) -> Value {
    return combine(four(share, k), four(share, k + 4u), share, k + 4u);
}

fn run(thread: u32) {
    let at = locate(thread);
    let share = share_of(at.z, at.x, params.split.stride);
    var result = Value();
    for (var k = 0u; k < share.items; k += 8u) {
        let batch = eight(share, k);
        result = select($variant(result, batch), batch, k == 0u);
    }
    results[at.y] = store(result);
}

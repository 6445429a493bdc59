// The running sum or product within each block, or else only each block's total.
// include lines.wgsl

struct Params {
    launch: Launch,
    walk: Walk,
    lines: Lines,
    block: u32,
    wants_totals: u32,
}

// The scanned totals of the blocks.
@group(2) @binding(0) var<storage, read> carries: array<Value>;

fn combine(a: Value, b: Value) -> Value { return $variant(a, b); }

fn run(thread: u32) {
    let at = locate(thread);
    let wants_totals = params.wants_totals == 1u;
    let block = select(at.z / params.block, at.z, wants_totals);
    let first = block * params.block;
    let end = select(at.z + 1u, min(first + params.block, params.lines.size), wants_totals);
    var result = value_at(at, first);
    for (var k = first + 1u; k < end; k++) {
        result = combine(result, value_at(at, k));
    }
    if !wants_totals && block > 0u {
        result = combine(carries[at.y + (block - 1u) * params.lines.second_stride], result);
    }
    results[thread] = store(result);
}

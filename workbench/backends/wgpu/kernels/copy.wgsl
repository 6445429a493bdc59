// Copies between any two layouts, and converts between dtypes.
// include threads.wgsl
// include walk.wgsl

struct Params {
    launch: Launch,
    walk: Walk,
}

@group(0) @binding(0) var<storage, read_write> results: array<Target>;
@group(1) @binding(0) var<storage, read> values: array<Source>;

fn run(thread: u32) {
    let at = locate(thread);
    results[at.y] = store(load(values[at.x]));
}

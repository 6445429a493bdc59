// How one pass of a reduction deals a slice out among threads.
// include threads.wgsl
// include walk.wgsl

// A thread sums in batches of this many, and then sums the batches. Each term thus meets few
// roundings, as in a pairwise sum. Kahan's method is no use here: compilers optimise it away.
const BATCH = 8u;

struct Split {
    size: u32,
    parts: u32,
    stride: u32,
    unused: u32,
}

struct Share {
    start: u32,
    stride: u32,
    items: u32,
    result: u32,
}

// Part p takes items p, p + parts, p + 2·parts, ..., so that neighbours read side by side.
fn share_of(thread: u32) -> Share {
    let at = locate(thread);
    let parts = params.split.parts;
    let items = (params.split.size - at.z + parts - 1u) / parts;
    return Share(at.x, parts * params.split.stride, items, at.y);
}

// How an axis is dealt out among threads. It is cut into blocks of lanes·most items, and the lanes
// of a block take its items in turn. So neighbours read side by side, and none reads far afield.
// include threads.wgsl
// include walk.wgsl

struct Split {
    size: u32,
    stride: u32,
    lanes: u32,
    most: u32,
}

struct Share {
    start: u32,
    stride: u32,
    items: u32,
}

// One part of an axis whose item number `part` lies at `at`.
fn share_of(part: u32, at: u32, stride: u32) -> Share {
    let split = params.split;
    let skipped = part / split.lanes * split.lanes * (split.most - 1u);
    let items = (split.size - part - skipped + split.lanes - 1u) / split.lanes;
    return Share(at + skipped * stride, split.lanes * stride, min(items, split.most));
}

// Past the end, the last item is repeated. Reads then need no branch, so a GPU can issue several
// together and wait for memory once.
fn item_at(share: Share, k: u32) -> Value {
    return load(values[share.start + min(k, share.items - 1u) * share.stride]);
}

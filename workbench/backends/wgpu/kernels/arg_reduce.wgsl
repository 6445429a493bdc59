// One round of argmax or argmin. Each thread picks a leader from some leaders of the round before.
// include indexed_lines.wgsl

struct Params {
    launch: Launch,
    walk: Walk,
    lines: Lines,
    is_first: u32,
    parts: u32,
    is_max: u32,
}

fn candidate(at: vec3<u32>, k: u32) -> u32 {
    if params.is_first == 1u {
        return k;
    }
    return index_at(at, k);
}

fn beats(a: Value, b: Value) -> bool {
    let is_beyond = select(is_less(a, b), is_less(b, a), params.is_max == 1u);
    return !is_nan(b) && (is_nan(a) || is_beyond);
}

fn run(thread: u32) {
    let at = locate(thread);
    var leader = candidate(at, at.z);
    var best = value_at(at, leader);
    for (var k = at.z + params.parts; k < params.lines.second_size; k += params.parts) {
        let position = candidate(at, k);
        let value = value_at(at, position);
        if beats(value, best) || (position < leader && !beats(best, value)) {
            leader = position;
            best = value;
        }
    }
    results[thread] = Words(leader, 0u);
}

// result[i] = values[index[i]], along one dim.
// include indexed_lines.wgsl

struct Params {
    launch: Launch,
    walk: Walk,
    lines: Lines,
}

fn run(thread: u32) {
    let at = locate(thread);
    results[thread] = store(value_at(at, index_at(at, at.z)));
}

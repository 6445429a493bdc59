// A scatter from a short line: each result looks through all of it for its own terms.
// include indexed_lines.wgsl

struct Params {
    launch: Launch,
    walk: Walk,
    lines: Lines,
}

fn run(thread: u32) {
    let at = locate(thread);
    var total = Value();
    for (var k = 0u; k < params.lines.size; k++) {
        if index_at(at, k) == at.z {
            total = add(total, value_at(at, k));
        }
    }
    results[thread] = store(total);
}

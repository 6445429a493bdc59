// The last step of a scatter from a long line: each result finds its run's total by bisection.
// include indexed_lines.wgsl

struct Params {
    launch: Launch,
    walk: Walk,
    lines: Lines,
}

fn run(thread: u32) {
    let at = locate(thread);
    var low = 0u;
    var high = params.lines.size - 1u;
    while low < high {
        let middle = (low + high) / 2u;
        if index_at(at, middle) < at.z {
            low = middle + 1u;
        } else {
            high = middle;
        }
    }
    results[thread] = store(select(Value(), value_at(at, low), index_at(at, low) == at.z));
}

// One pass of a scatter from a long line, whose indices have been sorted into runs of equals.
//
// Before it, each value is the sum of `gap` terms, starting with its own; after it, of gap·terms.
// Sums stop at the end of the run, so in the end the first value of each run is the run's total.
// include indexed_lines.wgsl

struct Params {
    launch: Launch,
    walk: Walk,
    lines: Lines,
    gap: u32,
    terms: u32,
}

fn run(thread: u32) {
    let at = locate(thread);
    let index = index_at(at, at.z);
    var total = value_at(at, at.z);
    for (var k = 1u; k < params.terms; k++) {
        let position = at.z + k * params.gap;
        if position >= params.lines.size || index_at(at, position) != index {
            break;
        }
        total = add(total, value_at(at, position));
    }
    results[thread] = store(total);
}

// The adjoint of sliding windows: result[j] sums values[i, k] over i·hop + k·dilation = j.
// include lines.wgsl

struct Params {
    launch: Launch,
    walk: Walk,
    lines: Lines,
    first: u32,  // This dispatch adds the terms from first to end along k.
    end: u32,
    term_stride: u32,
    hop: u32,
    dilation: u32,
}

fn run(thread: u32) {
    let at = locate(thread);
    var total = Value();
    for (var k = params.first; k < params.end && k * params.dilation <= at.z; k++) {
        let start = at.z - k * params.dilation;
        let window = start / params.hop;
        if window * params.hop == start && window < params.lines.size {
            total += value_at(at + vec3(k * params.term_stride, 0u, 0u), window);
        }
    }
    results[thread] = store(total);
}

// One pass of a stable merge sort of positions: sorted runs of `width` are merged in pairs.
// include indexed_lines.wgsl

struct Params {
    launch: Launch,
    walk: Walk,
    lines: Lines,
    width: u32,
    is_descending: u32,
}

fn position_at(at: vec3<u32>, place: u32) -> u32 {
    if params.width == 1u {
        return place;
    }
    return index_at(at, place);
}

fn is_smaller(a: Value, b: Value) -> bool {
    return !is_nan(a) && (is_nan(b) || is_less(a, b));
}

// A tie goes to the left run, which keeps equal values in their order.
fn right_goes_first(at: vec3<u32>, left: u32, right: u32) -> bool {
    let a = value_at(at, position_at(at, left));
    let b = value_at(at, position_at(at, right));
    return select(is_smaller(b, a), is_smaller(a, b), params.is_descending == 1u);
}

fn run(thread: u32) {
    let at = locate(thread);
    let before = at.z & (2u * params.width - 1u);
    let start = at.z - before;
    let border = min(start + params.width, params.lines.size);
    let end = min(border + params.width, params.lines.size);

    // Bisect for how many of the results before this one come from the left run.
    var low = before - min(before, end - border);
    var high = min(before, border - start);
    while low < high {
        let middle = (low + high) / 2u;
        if right_goes_first(at, start + middle, border + before - middle - 1u) {
            high = middle;
        } else {
            low = middle + 1u;
        }
    }
    let left = start + low;
    let right = border + before - low;
    let takes_right = left == border || (right < end && right_goes_first(at, left, right));
    results[thread] = Words(position_at(at, select(left, right, takes_right)), 0u);
}

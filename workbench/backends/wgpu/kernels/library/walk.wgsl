// From a flat index to a position in each of up to three strided operands.

struct Walk {
    origin: vec3<u32>,
    rank: u32,
    axes: array<vec4<u32>, 8>,  // Innermost first: the three strides, then the size.
}

fn locate(index: u32) -> vec3<u32> {
    var at = params.walk.origin;
    var rest = index;
    var axis = params.walk.axes[0];
    // The outermost axis needs no division, so contiguous operands need none at all.
    for (var dim = 1u; dim < params.walk.rank; dim++) {
        let outer = rest / axis.w;
        at += (rest - outer * axis.w) * axis.xyz;
        rest = outer;
        axis = params.walk.axes[dim];
    }
    return at + rest * axis.xyz;
}

// What the two matmul kernels share. The walk runs over pieces of the inner dim and over the batch.
// It gives where the piece starts in a (x), in b (y), and along the inner dim (z).
// include walk.wgsl

struct Params {
    launch: Launch,
    walk: Walk,
    rows: u32,
    columns: u32,
    depth: u32,
    piece: u32,
    a_strides: vec2<u32>,
    b_strides: vec2<u32>,
}

@group(0) @binding(0) var<storage, read_write> products: array<Target>;
@group(1) @binding(0) var<storage, read> a_values: array<Source>;
@group(2) @binding(0) var<storage, read> b_values: array<Source>;

// Terms are summed in batches of this many, which keeps the chains of roundings short.
const BATCH = 16u;

fn depth_of_piece(at: vec3<u32>) -> u32 {
    return min(params.piece, params.depth - at.z);
}

fn a_at(at: vec3<u32>, row: u32, k: u32) -> Value {
    return load(a_values[at.x + row * params.a_strides.x + k * params.a_strides.y]);
}

fn b_at(at: vec3<u32>, k: u32, column: u32) -> Value {
    return load(b_values[at.y + k * params.b_strides.x + column * params.b_strides.y]);
}

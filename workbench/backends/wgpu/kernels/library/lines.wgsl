// For kernels that work along one dim. locate() gives where the thread's line starts in each of
// the two inputs (x and y), and how far along the line its result lies (z).
// include threads.wgsl
// include walk.wgsl

struct Lines {
    stride: u32,
    second_stride: u32,
    size: u32,
    second_size: u32,
}

@group(0) @binding(0) var<storage, read_write> results: array<Target>;
@group(1) @binding(0) var<storage, read> values: array<Source>;

fn value_at(at: vec3<u32>, position: u32) -> Value {
    return load(values[at.x + position * params.lines.stride]);
}

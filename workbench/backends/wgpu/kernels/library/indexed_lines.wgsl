// For kernels along one dim whose second input holds int64 positions.
// include lines.wgsl

@group(2) @binding(0) var<storage, read> indices: array<vec2<u32>>;

fn index_at(at: vec3<u32>, position: u32) -> u32 {
    return indices[at.y + position * params.lines.second_stride].x;
}

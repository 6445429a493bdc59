// Every kernel defines a struct Params that starts with a Launch. Params hold only u32 values and
// vectors of them, because OpenGL would lay anything else out differently.

struct Launch {
    threads: u32,
    columns: u32,  // One row of the grid has at most 65,535 workgroups, so there may be several.
    zero: u32,     // Always 0, which the compiler cannot know.
    unused: u32,
}

@group(0) @binding(1) var<uniform> params: Params;

fn workgroup_index(id: vec3<u32>) -> u32 {
    return id.y * params.launch.columns + id.x;
}

// The entry point of a kernel whose threads work alone. The kernel defines `run`.

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let thread = workgroup_index(id) * WORKGROUP + lane;
    // A write out of range may land anywhere in the buffer.
    if thread < params.launch.threads {
        run(thread);
    }
}

// Four floats of a Share at a time.
// include share.wgsl

alias Four = vec4<Value>;

fn four_at(share: Share, k: u32) -> Four {
    return Four(
        item_at(share, k), item_at(share, k + 1u), item_at(share, k + 2u), item_at(share, k + 3u),
    );
}

fn rounded_four(x: Four) -> Four {
    return Four(rounded(x.x), rounded(x.y), rounded(x.z), rounded(x.w));
}

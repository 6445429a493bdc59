// 64-bit integers as two words, the low one first, since WebGPU promises only 32 bits.

alias Words = vec2<u32>;

fn from_i32(x: i32) -> Words {
    return Words(bitcast<u32>(x), bitcast<u32>(x >> 31u));
}

fn is_below_zero(x: Words) -> bool {
    return x.y >= 0x80000000u;
}

fn add_words(a: Words, b: Words) -> Words {
    let low = a.x + b.x;
    return Words(low, a.y + b.y + u32(low < a.x));
}

fn negate_if(condition: bool, x: Words) -> Words {
    return select(x, add_words(~x, Words(1u, 0u)), condition);
}

// The 32 bits that follow the first `skipped`, which is below 32. WGSL takes a shift modulo 32, so
// one that may reach 32 is made in two steps.
fn word_at(x: Words, skipped: u32) -> u32 {
    return (x.y << skipped) | ((x.x >> 1u) >> (31u - skipped));
}

// The full product of two words, from the products of their halves.
fn wide_product(a: u32, b: u32) -> Words {
    let x = vec2(a & 0xffffu, a >> 16u);
    let y = vec2(b & 0xffffu, b >> 16u);
    let middle = x.y * y.x + ((x.x * y.x) >> 16u);
    let carried = x.x * y.y + (middle & 0xffffu);
    return Words(a * b, x.y * y.y + (middle >> 16u) + (carried >> 16u));
}

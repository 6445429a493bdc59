// The trigonometric functions, good to a few units in the last place in both formats.
//
// WGSL promises only three digits of sin, and only within ±π. In f64 the builtins return garbage.
// include series.wgsl

const PI = 3.141592653589793;

// The binary digits of 1/2π, from 64 places before the point.
const TURNS_PER_RADIAN = array<u32, 40>(
    0x00000000u, 0x00000000u, 0x28be60dbu, 0x9391054au, 0x7f09d5f4u, 0x7d4d3770u, 0x36d8a566u,
    0x4f10e410u, 0x7f9458eau, 0xf7aef158u, 0x6dc91b8eu, 0x909374b8u, 0x01924bbau, 0x82746487u,
    0x3f877ac7u, 0x2c4a69cfu, 0xba208d7du, 0x4baed121u, 0x3a671c09u, 0xad17df90u, 0x4e64758eu,
    0x60d4ce7du, 0x272117e2u, 0xef7e4a0eu, 0xc7fe25ffu, 0xf7816603u, 0xfbcbc462u, 0xd6829b47u,
    0xdb4d9fb3u, 0xc9f2c26du, 0xd3d18fd9u, 0xa797fa8bu, 0x5d49eeb1u, 0xfaf97c5eu, 0xcf41ce7du,
    0xe294a4bau, 0x9afed7ecu, 0x47e35742u, 0x1580cc11u, 0xbf1edaeau,
);

// |x| = quarters·π/2 + rest, up to whole turns, with the rest within ±π/4.
struct Reduced {
    quarters: u32,
    rest: Value,
}

// Payne and Hanek's method: multiply x by 1/2π in integers, skipping the digits that would only
// count whole turns. It keeps every digit for any finite x.
fn reduce_angle(x: Value) -> Reduced {
    if abs(x) <= PI / 4.0 {
        return Reduced(0u, abs(x));
    }
    let parts = scientific(x);
    let digits = to_words((magnitude_bits(x) & ~EXPONENT_MASK) | (Bits(1) << FRACTION_BITS));
    let skipped = u32(max(parts.exponent, -1) + 64 - i32(FRACTION_BITS));

    // From the last word of the product to the first. The later words are also gathered as a
    // fraction, and so is its complement, which would cancel if it were found by subtracting.
    var word = 0u;
    var carry = Words();
    var past = Value();
    var short = Value();
    for (var place = select(3u, 6u, IS_DOUBLE); place > 0u; place--) {
        past = (past + Value(word)) / WORD;
        short = (short + Value(~word)) / WORD;
        let at = skipped / 32u + place;
        let turns = word_at(Words(TURNS_PER_RADIAN[at], TURNS_PER_RADIAN[at - 1u]), skipped % 32u);
        let low = add_words(wide_product(digits.x, turns), Words(carry.x, 0u));
        let high = add_words(wide_product(digits.y, turns), Words(carry.y, 0u));
        carry = add_words(high, Words(low.y, 0u));
        word = low.x;
    }
    const WITHIN_QUARTER = 0x3fffffffu;
    let rounds_up = (word >> 29u) & 1u;
    past += Value(word & WITHIN_QUARTER);
    short += Value(~word & WITHIN_QUARTER);
    let rest = select(past, -short, rounds_up == 1u);
    return Reduced((word >> 30u) + rounds_up, rest * (2.0 * PI / WORD));
}

// sin(quarters·π/2 + rest)
fn sine(quarters: u32, rest: Value) -> Value {
    let square = rest * rest;
    let odd = rest + rest * square * sin_series(square);
    let even = 1.0 + square * cos_series(square);
    let size = select(odd, even, (quarters & 1u) == 1u);
    return select(size, -size, (quarters & 2u) == 2u);
}

fn as_odd_function(result: Value, x: Value) -> Value {
    return select(not_a_number(), select(result, neg_of(result), has_minus(x)), is_finite(x));
}

fn sin_of(x: Value) -> Value {
    let reduced = reduce_angle(x);
    return as_odd_function(sine(reduced.quarters, reduced.rest), x);
}

fn cos_of(x: Value) -> Value {
    let reduced = reduce_angle(x);
    return select(not_a_number(), sine(reduced.quarters + 1u, reduced.rest), is_finite(x));
}

fn tan_of(x: Value) -> Value {
    let reduced = reduce_angle(x);
    let cosine = sine(reduced.quarters + 1u, reduced.rest);
    return as_odd_function(divide(sine(reduced.quarters, reduced.rest), cosine), x);
}

// atan2, folded by symmetry into the first sixteenth of a turn.
fn angle(y: Value, x: Value) -> Value {
    let smaller = min(abs(x), abs(y));
    let larger = max(abs(x), abs(y));
    // 0/0 counts as 0, and Inf/Inf as 1.
    let slope = select(divide(smaller, larger), Value(u32(!is_zero(larger))), smaller == larger);
    let is_steep = slope > 0.41421356237309503;
    let small = select(slope, divide(slope - 1.0, slope + 1.0), is_steep);
    var result = small + small * small * small * atan_series(small * small);
    result = select(result, rounded(result) + PI / 4.0, is_steep);
    result = select(result, PI / 2.0 - rounded(result), abs(y) > abs(x));
    result = select(result, PI - rounded(result), has_minus(x));
    return unless_nan(with_sign_of(result, y), x, y);
}

// √(1 − x²), without the cancellation near ±1.
fn other_side(x: Value) -> Value {
    return select(sqrt_of(rounded(1.0 - x) * rounded(1.0 + x)), not_a_number(), abs(x) > 1.0);
}

fn atan_of(x: Value) -> Value { return angle(x, Value(1)); }
fn asin_of(x: Value) -> Value { return angle(x, other_side(x)); }
fn acos_of(x: Value) -> Value { return angle(other_side(x), x); }

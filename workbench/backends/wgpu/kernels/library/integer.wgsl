// Arithmetic for bool, int32 and int64. All are computed in 64 bits and cut to size when stored.
// include words.wgsl

alias Value = Words;

const ONE = Value(1u, 0u);

fn from_words(words: Words) -> Value { return words; }
fn is_nan(x: Value) -> bool { return false; }
fn is_equal(a: Value, b: Value) -> bool { return all(a == b); }

fn is_less(a: Value, b: Value) -> bool {
    return select(bitcast<i32>(a.y) < bitcast<i32>(b.y), a.x < b.x, a.y == b.y);
}

fn neg_of(x: Value) -> Value { return negate_if(true, x); }
fn abs_of(x: Value) -> Value { return negate_if(is_below_zero(x), x); }

fn sign_of(x: Value) -> Value {
    return negate_if(is_below_zero(x), Value(u32(!is_equal(x, Value())), 0u));
}

fn add(a: Value, b: Value) -> Value { return add_words(a, b); }
fn sub(a: Value, b: Value) -> Value { return add_words(a, neg_of(b)); }
fn maximum(a: Value, b: Value) -> Value { return select(a, b, is_less(a, b)); }
fn minimum(a: Value, b: Value) -> Value { return select(a, b, is_less(b, a)); }
fn bit_and(a: Value, b: Value) -> Value { return a & b; }
fn bit_or(a: Value, b: Value) -> Value { return a | b; }
fn bit_xor(a: Value, b: Value) -> Value { return a ^ b; }

fn mul(a: Value, b: Value) -> Value {
    return wide_product(a.x, b.x) + Value(0u, a.x * b.y + a.y * b.x);
}

fn power(base: Value, exponent: Value) -> Value {
    var result = ONE;
    var square = base;
    var bits = exponent;
    while !is_equal(bits, Value()) {
        result = select(result, mul(result, square), (bits.x & 1u) == 1u);
        square = mul(square, square);
        bits = Value((bits.x >> 1u) | (bits.y << 31u), bits.y >> 1u);
    }
    return result;
}

struct Division {
    quotient: Value,
    rest: Value,
}

fn shift_in(x: Value, bit: u32) -> Value {
    return Value((x.x << 1u) | bit, (x.y << 1u) | (x.x >> 31u));
}

fn divide_unsigned(a: Value, b: Value) -> Division {
    if (a.y | b.y) == 0u {
        return Division(Value(a.x / b.x, 0u), Value(a.x % b.x, 0u));
    }
    // Long division: the bits of a leave at the top as those of the quotient enter below.
    var quotient = a;
    var rest = Value();
    for (var bit = 0u; bit < 64u; bit++) {
        rest = shift_in(rest, quotient.y >> 31u);
        let fits = select(rest.y > b.y, rest.x >= b.x, rest.y == b.y);
        rest = select(rest, sub(rest, b), fits);
        quotient = shift_in(quotient, u32(fits));
    }
    return Division(quotient, rest);
}

// Rounds down, as Python does. It works on magnitudes: OpenGL gets % wrong for negative operands.
fn divide(a: Value, b: Value) -> Division {
    let magnitudes = divide_unsigned(abs_of(a), abs_of(b));
    let is_negative = is_below_zero(a) != is_below_zero(b);
    let quotient = negate_if(is_negative, magnitudes.quotient);
    let rest = negate_if(is_below_zero(a), magnitudes.rest);
    if is_negative && !is_equal(rest, Value()) {
        return Division(sub(quotient, ONE), add(rest, b));
    }
    return Division(quotient, rest);
}

fn floor_divide(a: Value, b: Value) -> Value { return divide(a, b).quotient; }
fn remainder(a: Value, b: Value) -> Value { return divide(a, b).rest; }

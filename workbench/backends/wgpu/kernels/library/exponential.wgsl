// exp, log and the functions built on them, good to a few units in the last place in both formats.
//
// The builtins will not do. In f64 they return garbage. In f32, log has no correct digit near 1 nor
// tanh near 0, exp loses two digits on large arguments, and pow needs a base above 0.
// include series.wgsl

const LN2 = 0.6931471805599453;
// The head has so few bits that its product with any exponent is exact.
const LN2_HEAD = select(Value(0.693115234375), Value(0.6931471803691238), IS_DOUBLE);
const LN2_TAIL = select(Value(3.1946184945309417e-5), Value(1.9082149292705877e-10), IS_DOUBLE);
// Beyond this, exp is 0 or infinite.
const EXP_REACH = select(110.0, 750.0, IS_DOUBLE);

// A number as an exact head and a small tail, which together have more digits than a Value.
struct Extended {
    head: Value,
    tail: Value,
}

// exp(x) = (1 + excess)·2^exponent
struct Growth {
    excess: Value,
    exponent: i32,
}

fn growth(x: Extended) -> Growth {
    let doublings = round((x.head + x.tail) / LN2);
    let rest = rounded(x.head - doublings * LN2_HEAD) + rounded(x.tail - doublings * LN2_TAIL);
    return Growth(rest + rest * rest * exp_series(rest), i32(doublings));
}

fn growth_of(x: Value) -> Growth {
    return growth(Extended(clamp(x, -EXP_REACH, EXP_REACH), Value()));
}

// exp(x)·2^shift
fn shifted_exp(x: Value, shift: i32) -> Value {
    let found = growth_of(x);
    return unless_nan(times_power_of_two(1.0 + found.excess, found.exponent + shift), x, x);
}

fn exp_of(x: Value) -> Value { return shifted_exp(x, 0); }

fn expm1_of(x: Value) -> Value {
    let found = growth_of(clamp(x, Value(-40), Value(40)));
    let scale = power_of_two(found.exponent);
    let result = select(rounded(scale - 1.0) + scale * found.excess, exp_of(x), x > 40.0);
    return with_sign_of(unless_nan(result, x, x), x);
}

fn sinh_of(x: Value) -> Value {
    let excess = expm1_of(abs(x));
    let near_zero = 0.5 * (excess + divide(excess, excess + 1.0));
    return with_sign_of(select(near_zero, shifted_exp(abs(x), -1), abs(x) > 20.0), x);
}

fn cosh_of(x: Value) -> Value {
    let rising = shifted_exp(abs(x), -1);
    return rising + 0.25 / rising;
}

fn tanh_of(x: Value) -> Value {
    let excess = expm1_of(2.0 * min(abs(x), Value(20)));
    return unless_nan(with_sign_of(divide(excess, excess + 2.0), x), x, x);
}

fn sigmoid_of(x: Value) -> Value {
    let small = exp_of(-abs(x));  // At most 1, so neither tail overflows.
    return divide(select(Value(1), small, has_minus(x)), 1.0 + small);
}

fn erf_of(x: Value) -> Value {
    const TWO_OVER_ROOT_PI = 1.1283791670955126;
    let size = min(abs(x), Value(6));
    let square = size * size;
    var result = TWO_OVER_ROOT_PI * size * erf_series(square);
    if size > 1.25 {
        // The series cancels too much out here, where the continued fraction of erfc is quick.
        var fraction = Value();
        for (var n = select(10, 50, IS_DOUBLE); n > 0; n--) {
            fraction = Value(2 * n * (2 * n - 1)) / (2.0 * square + Value(4 * n + 1) - fraction);
        }
        result = 1.0 - TWO_OVER_ROOT_PI * size * exp_of(-square) / (2.0 * square + 1.0 - fraction);
    }
    return unless_nan(with_sign_of(result, x), x, x);
}

// log |x|, for finite x other than 0. With x = (1 + f)·2^e, it is e·ln 2 + 2·atanh(f / (2 + f)).
fn extended_log(x: Value) -> Extended {
    let parts = scientific(x);
    let is_large = parts.fraction > 1.4142135623730951;
    let exponent = Value(parts.exponent + i32(is_large));
    let f = rounded(select(parts.fraction, 0.5 * parts.fraction, is_large) - 1.0);

    let ratio = rounded(f / (2.0 + f));
    let ratio_head = head_of(ratio);
    let missed = rounded(rounded(f - 2.0 * ratio_head) - ratio_head * head_of(f));
    let ratio_tail = (missed - ratio_head * rounded(f - head_of(f))) / (2.0 + f);
    let square = ratio * ratio;
    let higher_terms = ratio * square * log_series(square);
    let small = rounded(2.0 * ratio_tail + higher_terms + exponent * LN2_TAIL);

    let head = head_of(exponent * LN2_HEAD + 2.0 * ratio_head + small);
    return Extended(head, rounded(rounded(exponent * LN2_HEAD - head) + 2.0 * ratio_head) + small);
}

fn log_of(x: Value) -> Value {
    if is_nan(x) || x < 0.0 {
        return not_a_number();
    }
    let logarithm = extended_log(x);
    let result = select(x, logarithm.head + rounded(logarithm.tail), is_finite(x));
    return select(result, -infinity(), x == 0.0);
}

fn log1p_of(x: Value) -> Value {
    let sum = rounded(1.0 + x);
    let logarithm = log_of(sum);
    // The slope of log, times what the sum rounded away.
    let adjusted = rounded(logarithm) + (x - rounded(sum - 1.0)) / sum;
    return with_sign_of(select(logarithm, adjusted, is_finite(logarithm)), x);
}

// |base|^exponent. exp multiplies the error of its argument, hence the extra digits.
fn power_of_magnitude(base: Value, exponent: Value) -> Value {
    let logarithm = extended_log(base);
    let head = head_of(exponent);
    let tail = rounded(exponent - head) * logarithm.head + exponent * rounded(logarithm.tail);
    let is_ordinary = is_finite(base) && base != 0.0 && is_finite(exponent);
    if !is_ordinary || abs(exponent * logarithm.head) > EXP_REACH {
        return select(Value(), infinity(), (abs(base) > 1.0) == (exponent > 0.0));
    }
    let found = growth(Extended(rounded(head * logarithm.head), rounded(tail)));
    return times_power_of_two(1.0 + found.excess, found.exponent);
}

fn multiplied_out(base: Value, exponent: u32) -> Value {
    var result = Value(1);
    var square = base;
    for (var bits = exponent; bits != 0u; bits >>= 1u) {
        result = select(result, result * square, (bits & 1u) == 1u);
        square *= square;
    }
    return result;
}

fn power(base: Value, exponent: Value) -> Value {
    if is_zero(exponent) || (!is_nan(base) && base == 1.0) {
        return Value(1);
    }
    let is_whole = floor(exponent) == exponent;
    if is_nan(base) || is_nan(exponent) || (is_finite(base) && base < 0.0 && !is_whole) {
        return not_a_number();
    }
    let size = select(power_of_magnitude(base, exponent), Value(1), abs(base) == 1.0);
    // Powers such as 15⁵ and 49^½ are expected to be exact, and these two ways make them so.
    let is_exact = floor(base) == base && size < power_of_two(i32(FRACTION_BITS) + 1);
    if is_whole && exponent > 0.0 && exponent <= select(Value(4), Value(63), is_exact) {
        return multiplied_out(base, u32(exponent));
    }
    if exponent == 0.5 && base > 0.0 {
        return sqrt_of(base);
    }
    let is_odd = is_whole && floor(0.5 * exponent) != 0.5 * exponent;
    return select(size, with_sign_of(size, base), is_odd);
}

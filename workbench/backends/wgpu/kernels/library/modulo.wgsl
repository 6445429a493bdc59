// Python's % and // for floats. WGSL's % is a − b·trunc(a / b), which is far from exact.

// |a| mod |b|, with the sign of a. Every subtraction is exact and removes at least one leading bit.
fn truncated_remainder(a: Value, b: Value) -> Value {
    if !is_finite(a) || is_nan(b) || b == 0.0 {
        return not_a_number();
    }
    let divisor = scientific(b);
    var rest = abs(a);
    for (var bit = 0; bit < 3 * BIAS && rest >= abs(b); bit++) {
        let current = scientific(rest);
        let exponent = current.exponent - i32(current.fraction < divisor.fraction);
        rest -= rounded(times_power_of_two(divisor.fraction, exponent));
    }
    return with_sign_of(rest, a);
}

fn wraps_round(rest: Value, b: Value) -> bool {
    return !is_zero(rest) && has_minus(rest) != has_minus(b);
}

fn remainder(a: Value, b: Value) -> Value {
    let rest = truncated_remainder(a, b);
    return with_sign_of(select(rest, rest + b, wraps_round(rest, b)), b);
}

fn floor_divide(a: Value, b: Value) -> Value {
    let rest = truncated_remainder(a, b);
    let near = divide(a - rest, b) - select(Value(), Value(1), wraps_round(rest, b));
    let whole = floor(near) + select(Value(), Value(1), near - floor(near) > 0.5);
    return select(with_sign_of(whole, a / b), a / b, is_zero(b));
}

// The format in which float64 is computed.
// include float.wgsl

alias Value = f64;
alias Bits = u64;

const FRACTION_BITS = 52u;
const BIAS = 1023;
const SIGN_MASK = 0x8000000000000000lu;
const EXPONENT_MASK = 0x7ff0000000000000lu;

fn from_words(words: Words) -> Value { return bitcast<f64>(u64(words.x) | (u64(words.y) << 32u)); }
fn to_words(bits: Bits) -> Words { return Words(u32(bits), u32(bits >> 32u)); }

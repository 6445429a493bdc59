// The format in which float16 and float32 are computed.
// include float.wgsl

alias Value = f32;
alias Bits = u32;

const FRACTION_BITS = 23u;
const BIAS = 127;
const SIGN_MASK = 0x80000000u;
const EXPONENT_MASK = 0x7f800000u;

fn from_words(words: Words) -> Value { return bitcast<f32>(words.x); }
fn to_words(bits: Bits) -> Words { return Words(bits, 0u); }

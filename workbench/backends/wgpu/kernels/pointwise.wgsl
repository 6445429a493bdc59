// One expression of up to three broadcast operands. The expressions are in pointwise.py.
//
// Each op is a dispatch of its own. In one shader, a compiler would simplify log(exp(x)) to x, and
// a lesson about an unstable formula would show nothing.
// include threads.wgsl
// include walk.wgsl

// An operand is a number or comes from its buffer. Deciding that at run time saves shaders.
struct Operand {
    words: vec2<u32>,
    is_number: u32,
    unused: u32,
}

struct Params {
    launch: Launch,
    walk: Walk,
    first: Operand,
    second: Operand,
    choice: u32,
}

@group(0) @binding(0) var<storage, read_write> results: array<Target>;
@group(1) @binding(0) var<storage, read> firsts: array<Source>;
@group(2) @binding(0) var<storage, read> seconds: array<Source>;
@group(3) @binding(0) var<storage, read> conditions: array<i32>;

fn number_or(operand: Operand, element: Source) -> Value {
    return select(load(element), from_words(operand.words), operand.is_number == 1u);
}

fn first(at: vec3<u32>) -> Value {
    return number_or(params.first, firsts[at.x]);
}

fn second(at: vec3<u32>) -> Value {
    return number_or(params.second, seconds[at.y]);
}

// One bit for each way in which a comparison can come out: less, equal, greater or unordered.
fn outcome(a: Value, b: Value) -> u32 {
    let ordered = select(select(4u, 2u, is_equal(a, b)), 1u, is_less(a, b));
    return select(ordered, 8u, is_nan(a) || is_nan(b));
}

fn run(thread: u32) {
    let at = locate(thread);
    results[thread] = $variant;
}

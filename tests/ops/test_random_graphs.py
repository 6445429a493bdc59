"""A random expression has the same value and derivatives on every device, and in PyTorch."""

from hypothesis import given, settings
from hypothesis import strategies as st

import workbench as wb
from tests.ops.cases import Values
from tests.ops.evaluation import arrays_for, assert_close, gradients, like, pattern, to_numpy
from workbench.checks.op_catalogue import Call

SHAPES = [(3, 4), (4,), (3, 1), ()]
LEAVES = arrays_for(Call(*[Values(*shape) for shape in SHAPES]), "float64")
TOLERANCE = {"float16": 5e-2, "float32": 1e-4, "float64": 1e-11}


def full(x):
    return x.expand(3, 4)


def overwritten(a, b):
    result = full(a).clone()
    result[1:, ::2] *= full(b)[:2, 1::2]
    return result


# Each step takes two earlier values, and gives one that broadcasts to (3, 4). All are smooth, so
# rounding cannot send two devices down different branches, and none is steep.
STEPS = {
    "add": lambda m, a, b: a + b,
    "sub": lambda m, a, b: a - 0.5 * b,
    "mul": lambda m, a, b: a * b.tanh(),
    "div": lambda m, a, b: a / (2 + b.cos()),
    "pow": lambda m, a, b: (1 + a.sigmoid()) ** b.sin(),
    "log": lambda m, a, b: (a * a).log1p() + b.atan().exp(),
    "sum": lambda m, a, b: full(a).sum(0) / 3,
    "mean": lambda m, a, b: full(a + b).mean(1, keepdim=True),
    "var": lambda m, a, b: full(a.sin()).var(0) + b,
    "prod": lambda m, a, b: full(a.cos()).prod(1, keepdim=True),
    "cumsum": lambda m, a, b: full(a).cumsum(1) / 4,
    "softmax": lambda m, a, b: full(a).softmax(0) * b,
    "logsumexp": lambda m, a, b: full(a).logsumexp((0, 1)),
    "matmul": lambda m, a, b: full(a.tanh()) @ full(b.sin()).T @ full(a.cos()) / 8,
    "einsum": lambda m, a, b: m.einsum("ij,kj->j", full(a), full(b.tanh())) / 6,
    "reshape": lambda m, a, b: full(a).T.reshape(3, 4).flip(1),
    "index": lambda m, a, b: full(a)[[2, 0, 2]].roll(1, 1),
    "cat": lambda m, a, b: m.cat([full(a)[:, 3:], full(b)[:, :3]], 1),
    "triangles": lambda m, a, b: full(a).tril() + full(b).triu(1),
    "assign": lambda m, a, b: overwritten(a, b.tanh()),
}
# An operand is counted back from the newest value, so that most graphs are deep and reuse values.
PROGRAMS = st.lists(
    st.tuples(st.sampled_from(list(STEPS)), st.integers(1, 4), st.integers(1, 9)),
    min_size=2,
    max_size=7,
)


def evaluate(library, program, device, dtype):
    """The value, the gradient, and the Hessian times a vector."""
    place = {"device": device, "dtype": getattr(library, dtype)}
    leaves = [library.tensor(x, requires_grad=True, **place) for x in LEAVES]
    values = list(leaves)
    for name, a, b in program:
        values.append(STEPS[name](library, values[-a], values[-b % len(values)]))
    y = values[-1] + values[-2]
    first = gradients(library, [y], [like(library, pattern(y.shape, 0), y)], leaves, True)
    along = [like(library, pattern(x.shape, 1), x) for x in leaves]
    return [to_numpy(x) for x in (y, *first, *gradients(library, first, along, leaves))]


def assert_agree(these, those, dtype):
    for position, (found, expected) in enumerate(zip(these, those, strict=True)):
        assert_close(f"result {position}", found, expected, TOLERANCE[dtype])


@settings(max_examples=150)
@given(PROGRAMS)
def test_the_cpu_agrees_with_pytorch(torch, program):
    results = [evaluate(library, program, "cpu", "float64") for library in (wb, torch)]
    assert_agree(*results, "float64")


def test_every_device_agrees_with_the_cpu(device, dtype):
    @settings(max_examples=15)
    @given(PROGRAMS)
    def check(program):
        expected = evaluate(wb, program, "cpu", "float64")
        assert_agree(evaluate(wb, program, device, dtype), expected, dtype)

    check()

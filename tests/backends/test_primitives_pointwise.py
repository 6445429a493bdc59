"""The table of scalar functions, comparisons and `where`."""

import math
import operator
from typing import get_args

import numpy as np
import pytest

from tests.backends.conformance import (
    SPECIAL,
    assert_values,
    epsilon,
    layouts,
    rounded,
    sample,
    wide,
)
from workbench.backends.protocol import Binary, Relation, Unary

UNARY = {
    "neg": np.negative, "abs": np.abs, "sign": np.sign, "floor": np.floor, "ceil": np.ceil,
    "round": np.rint, "sqrt": np.sqrt, "exp": np.exp, "expm1": np.expm1, "log": np.log,
    "log1p": np.log1p, "sin": np.sin, "cos": np.cos, "tan": np.tan, "asin": np.arcsin,
    "acos": np.arccos, "atan": np.arctan, "sinh": np.sinh, "cosh": np.cosh, "tanh": np.tanh,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)), "erf": np.vectorize(math.erf),
}  # fmt: skip
BINARY = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide, "pow": np.power,
    "atan2": np.arctan2, "maximum": np.maximum, "minimum": np.minimum,
    "floor_divide": np.floor_divide, "remainder": np.remainder,
}  # fmt: skip
BITWISE = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}
INTEGER = BITWISE | {
    "add": operator.add, "sub": operator.sub, "mul": operator.mul, "maximum": max, "minimum": min,
    "floor_divide": operator.floordiv, "remainder": operator.mod,
}  # fmt: skip

EXACT = {"neg", "abs", "sign", "floor", "ceil", "round", "maximum", "minimum", "floor_divide"}
ARITHMETIC = {"add", "sub", "mul", "div", "sqrt", "remainder"}
# GPUs bound only the absolute error of these, so it is relatively large next to their zeros.
ABSOLUTE = {"sin", "cos", "tan", "log", "acos"}

MODERATE = [0.01, 0.1, 0.3, 0.49, 0.5, 0.7, 0.9, 0.999, 1, 1.001, 1.25, 1.5, 2, 2.5, 3, 3.5, 6, 10]
INTEGERS = {
    "int32": [1, -1, 2, -3, 7, -7, 46_340, -40_000],
    "int64": [1, -1, 3, -7, 2**31, -(2**31) - 5, 2**32 - 1, 2**32, -(2**40) - 3, 2**53 + 1],
}


def ulps_of(function):
    return 0 if function in EXACT else 3 if function in ARITHMETIC else 32


def reference(function, *operands, dtype):
    with np.errstate(all="ignore"):
        return rounded((UNARY | BINARY)[function](*map(wide, operands)), dtype)


def assert_unary(backend, function, values, ulps, atol=0.0):
    result = backend.unary(function, backend.from_host(values))
    assert_values(backend, result, reference(function, values, dtype=values.dtype), ulps, atol)


def test_every_function_of_the_protocol_has_a_reference():
    assert set(UNARY) == set(get_args(Unary))
    assert set(BINARY | BITWISE) == set(get_args(Binary))


@pytest.mark.parametrize("function", UNARY)
def test_unary_functions_at_ordinary_and_special_values(backend, dtype, function):
    values = np.array([*SPECIAL, *MODERATE, *np.negative(MODERATE)], dtype)
    atol = 8 * epsilon(dtype) if function in ABSOLUTE else 0.0
    assert_unary(backend, function, values, ulps_of(function), atol)


@pytest.mark.parametrize("function", ["expm1", "log1p", "sinh", "tanh", "asin", "atan", "erf"])
def test_small_arguments_keep_their_digits(backend, dtype, function):
    small = np.array([1e-30, 1e-12, 1e-7, 1e-4, 2e-3])
    assert_unary(backend, function, np.concatenate([small, -small]).astype(dtype), ulps=32)


@pytest.mark.parametrize("function", sorted(set(UNARY) - {"sin", "cos", "tan"}))
def test_large_arguments_saturate_or_overflow(backend, dtype, function):
    large = np.array([20, 50, 80, 100, 1000, 2**23 + 1, 1e20, np.finfo(dtype).max / 2])
    # The error of exp grows with its argument: WGSL allows 3 + 2|x| units in the last place.
    ulps = 256 if function in ("exp", "expm1", "sinh", "cosh", "sigmoid") else ulps_of(function)
    assert_unary(backend, function, rounded(np.concatenate([large, -large]), dtype), ulps)


@pytest.mark.parametrize("function", ["sin", "cos"])
def test_sine_and_cosine_hold_over_many_periods(backend, dtype, function):
    values = np.array([-1000, -77.7, 31.4, 100, 355], dtype)
    assert_unary(backend, function, values, ulps=1, atol=2000 * epsilon(dtype))


@pytest.mark.parametrize("function", BINARY)
def test_binary_functions_on_all_pairs_of_values(backend, dtype, function):
    # -0.0 is left out: dividing by it shows the sign of zero, which a GPU may lose.
    values = np.array([np.nan, np.inf, -np.inf, 0, 1, -1, 0.5, -0.75, 2, -2, 3, -3, 5.5], dtype)
    a, b = values[:, None], values
    result = backend.binary(function, backend.from_host(a), backend.from_host(b))
    assert_values(backend, result, reference(function, a, b, dtype=dtype), ulps_of(function))


@pytest.mark.parametrize("function", BINARY)
def test_a_number_may_stand_on_either_side(backend, dtype, function):
    values = np.array([-2.5, -1, 0, 0.25, 3, np.nan], dtype)
    x, ulps = backend.from_host(values), ulps_of(function)
    for number in (2, -3, 0.5, 0):
        expected = reference(function, values, number, dtype=dtype)
        assert_values(backend, backend.binary(function, x, number), expected, ulps)
        expected = reference(function, number, values, dtype=dtype)
        assert_values(backend, backend.binary(function, number, x), expected, ulps)


def test_remainder_and_floor_divide_agree_with_each_other(backend, dtype):
    # These quotients lie next to whole numbers, where rounding may pick either neighbour.
    a, b = np.array([1, -1, 6, 0.7], dtype), np.array([0.1, 0.1, -0.3, 0.1], dtype)
    x, y = backend.from_host(a), backend.from_host(b)
    whole = wide(backend.to_host(backend.binary("floor_divide", x, y)))
    rest = wide(backend.to_host(backend.binary("remainder", x, y)))
    np.testing.assert_allclose(whole * wide(b) + rest, wide(a), rtol=4 * float(np.finfo(dtype).eps))


def test_a_number_keeps_its_digits_and_range(backend, dtype):
    values = np.array([3, 50_000], dtype)
    x = backend.from_host(values)
    for function, number in [("mul", 0.1), ("div", 100_000), ("sub", 70_000.0), ("add", np.inf)]:
        expected = reference(function, values, number, dtype=dtype)
        assert_values(backend, backend.binary(function, x, number), expected, ulps=3)


@pytest.mark.parametrize("integer", INTEGERS)
def test_integer_neg_abs_and_sign(backend, integer):
    values = np.array([0, *INTEGERS[integer]], integer)
    for function in ("neg", "abs", "sign"):
        result = backend.unary(function, backend.from_host(values))
        assert_values(backend, result, UNARY[function](values))


@pytest.mark.parametrize("integer", INTEGERS)
@pytest.mark.parametrize("function", INTEGER)
def test_integer_arithmetic_agrees_with_python(backend, integer, function):
    exact, limit = INTEGER[function], np.iinfo(integer).max
    pairs = [(a, b) for a in [0, *INTEGERS[integer]] for b in INTEGERS[integer]]
    pairs = [pair for pair in pairs if abs(exact(*pair)) <= limit]
    a, b = (backend.from_host(column) for column in np.array(pairs, integer).T)
    expected = np.array([exact(*pair) for pair in pairs], integer)
    assert_values(backend, backend.binary(function, a, b), expected)

    number, values = INTEGERS[integer][-1], [5, -3]
    x = backend.from_host(np.array(values, integer))
    expected = np.array([[exact(v, number), exact(number, v)] for v in values], integer)
    assert_values(backend, backend.binary(function, x, number), expected[:, 0])
    assert_values(backend, backend.binary(function, number, x), expected[:, 1])


@pytest.mark.parametrize(("integer", "top"), [("int32", 19), ("int64", 39)])
def test_integer_powers_are_exact(backend, integer, top):
    bases, exponents = [-3, -1, 0, 1, 2, 3], [0, 1, 2, 5, top]
    a = backend.from_host(np.array(bases, integer)[:, None])
    b = backend.from_host(np.array(exponents, integer))
    expected = np.array([[base**exponent for exponent in exponents] for base in bases], integer)
    assert_values(backend, backend.binary("pow", a, b), expected)
    assert_values(backend, backend.binary("pow", a, top), expected[:, -1:])
    assert_values(backend, backend.binary("pow", 3, b), expected[-1])


@pytest.mark.parametrize("function", BITWISE)
def test_logic_on_bools(backend, function):
    a, b = np.array([[False], [True]]), np.array([False, True])
    x, y = backend.from_host(a), backend.from_host(b)
    assert_values(backend, backend.binary(function, x, y), BITWISE[function](a, b))
    assert_values(backend, backend.binary(function, y, True), BITWISE[function](b, True))


@pytest.mark.parametrize("function", get_args(Relation))
def test_comparisons_in_every_dtype(backend, function):
    exact = getattr(operator, function)
    for dtype in backend.dtypes:
        listed = {"b": [False, True], "f": [*SPECIAL, 1, -1, 2.5]}.get(dtype.kind)
        values = np.array(listed or INTEGERS[dtype.name], dtype)
        x, number = backend.from_host(values), values[-1].item()
        column = backend.from_host(values[:, None])
        assert_values(backend, backend.compare(function, column, x), exact(values[:, None], values))
        assert_values(backend, backend.compare(function, x, number), exact(values, number))
        assert_values(backend, backend.compare(function, number, x), exact(number, values))


def test_a_number_beyond_float16_is_still_less_than_inf(backend, dtype):
    x = backend.from_host(np.array([60_000, np.inf], dtype))
    assert_values(backend, backend.compare("gt", x, 100_000), [False, True])


def test_where_picks_from_arrays_and_numbers(backend):
    mask = sample((3, 1, 4), "bool")
    condition = backend.from_host(mask)
    for dtype in backend.dtypes:
        a, b = sample((2, 4), dtype, seed=1), sample((), dtype, seed=2)
        x, y = backend.from_host(a), backend.from_host(b)
        assert_values(backend, backend.where(condition, x, y), np.where(mask, a, b))
        assert_values(backend, backend.where(condition, x, b.item()), np.where(mask, a, b))
        assert_values(backend, backend.where(condition, b.item(), x), np.where(mask, b, a))


def test_where_ignores_the_value_that_it_does_not_pick(backend, dtype):
    condition = backend.from_host(np.array([True, False, False]))
    x = backend.from_host(np.array([np.nan, np.inf, 1], dtype))
    assert_values(backend, backend.where(condition, 0, x), np.array([0, np.inf, 1], dtype))
    expected = np.array([np.nan, -np.inf, -np.inf], dtype)
    assert_values(backend, backend.where(condition, x, -np.inf), expected)


@pytest.mark.parametrize("shape", [(), (0,), (3, 0), (2, 3, 5), (2, 1, 2, 2, 3, 2, 2)])
def test_operands_may_have_any_shape_and_layout(backend, dtype, shape):
    a, b = sample(shape, dtype), sample(shape, dtype, seed=1)
    others = reversed(list(layouts(backend, b)))
    for x, y in zip(layouts(backend, a), others, strict=True):
        assert_values(backend, backend.unary("neg", x), -a)
        assert_values(backend, backend.unary("sigmoid", x), reference("sigmoid", a, dtype=dtype), 8)
        assert_values(backend, backend.binary("sub", x, y), a - b, ulps=1)
        less = backend.compare("lt", x, y)
        assert_values(backend, less, a < b)
        assert_values(backend, backend.where(less, x, y), np.minimum(a, b))


def test_an_empty_operand_broadcasts(backend):
    a, b = (backend.from_host(np.ones(shape, np.float32)) for shape in [(0, 1), (1, 3)])
    assert_values(backend, backend.binary("add", a, b), np.ones((0, 3), np.float32))


def test_millions_of_elements_are_all_reached(backend):
    # More than 65,535 groups of 64 threads, the most that one dimension of a grid may hold.
    a, b = np.arange(2100, dtype=np.int32)[:, None] * 2001, np.arange(2001, dtype=np.int32)
    assert_values(backend, backend.binary("add", backend.from_host(a), backend.from_host(b)), a + b)

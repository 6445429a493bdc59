"""Reductions, scans, sorting, gather and scatter."""

import math

import numpy as np
import pytest

from tests.backends.conformance import LONG, assert_values, epsilon, layouts, rounded, sample, wide

REDUCTIONS = ["sum", "prod", "max", "min"]
NAN, INF = np.nan, np.inf
AWKWARD_ROWS = [
    [2, 7, 7, -1, -1],
    [1, NAN, INF, NAN, -INF],
    [NAN, 3, 1, 3, 2],
    [-INF, -INF, -INF, -INF, -INF],
    [INF, 1, INF, -INF, 4],
    [-0.0, 0, -0.0, 0, -0.0],
    [-3, -2, -5, -2, -5],
]


def exactly(function, values, **options):
    """NumPy's answer, computed in 64 bits and brought back to the dtype of `values`."""
    with np.errstate(all="ignore"):
        widened = wide(values) if values.dtype.kind == "f" else values
        return rounded(getattr(np, function)(widened, **options), values.dtype)


def long_shape(dim):
    return (LONG, 2) if dim == 0 else (2, LONG)


def stable_order(row, descending):
    # Python's sort is stable in both directions.
    keys = [(True, 0) if math.isnan(value) else (False, value) for value in row]
    return sorted(range(len(keys)), key=keys.__getitem__, reverse=descending)


def scattered(values, dim, index, length):
    shape = (*values.shape[:dim], length, *values.shape[dim + 1 :])
    total = np.zeros(shape, np.longdouble if values.dtype.kind == "f" else values.dtype)
    targets = list(np.indices(values.shape))
    targets[dim] = index
    np.add.at(total, tuple(targets), values.astype(total.dtype))
    return total.astype(values.dtype)


@pytest.mark.parametrize("function", REDUCTIONS)
def test_reduce_over_any_dims(backend, dtype, function):
    values = (1 + sample((2, 3, 2, 2, 3), dtype) / 8).astype(dtype)
    ulps = {"sum": 4, "prod": 32}.get(function, 0)
    operands = list(layouts(backend, values))
    for turn, dims in enumerate([(), (0,), (4,), (1, 2), (0, 2, 4), (1, 3), (0, 1, 2, 3, 4)]):
        expected = exactly(function, values, axis=dims, keepdims=True)
        assert_values(backend, backend.reduce(function, operands[turn % 4], dims), expected, ulps)


@pytest.mark.parametrize("function", REDUCTIONS)
def test_reduce_passes_nan_and_inf_on(backend, dtype, function):
    values = np.array(AWKWARD_ROWS, dtype)
    expected = exactly(function, values, axis=1, keepdims=True)
    assert_values(backend, backend.reduce(function, backend.from_host(values), (1,)), expected)


@pytest.mark.parametrize("function", REDUCTIONS)
@pytest.mark.parametrize(("integer", "large"), [("int32", 2**24 + 1), ("int64", 2**53 + 1)])
def test_integer_reductions_are_exact(backend, function, integer, large):
    values = np.array([[large, -3, 2], [-large, -1, -5]], integer)
    expected = exactly(function, values, axis=1, keepdims=True)
    assert_values(backend, backend.reduce(function, backend.from_host(values), (1,)), expected)


@pytest.mark.parametrize("function", REDUCTIONS)
def test_reduce_takes_0d_empty_and_broadcast_arrays(backend, function):
    cases = [((), ()), ((0, 3), (1,)), ((4, 3), (0,))]
    if function in ("sum", "prod"):
        cases += [((0, 3), (0,)), ((2, 0), (0, 1))]
    for shape, dims in cases:
        x = backend.broadcast(backend.from_host(np.array(2, np.float32)), shape)
        expected = exactly(function, np.full(shape, 2, np.float32), axis=dims, keepdims=True)
        assert_values(backend, backend.reduce(function, x, dims), expected)


@pytest.mark.parametrize(
    ("shape", "dims"), [((300_000,), (0,)), ((150_000, 2), (0,)), ((500, 2, 300), (0, 2))]
)
def test_a_long_sum_does_not_drift(backend, dtype, shape, dims):
    # Equal terms round the same way at every step, so a running total is wrong in the third digit.
    values = np.full(shape, 0.1, dtype)
    kept = [1 if dim in dims else size for dim, size in enumerate(shape)]
    expected = np.full(kept, float(values.flat[0]) * (values.size // math.prod(kept)), dtype)
    assert_values(backend, backend.reduce("sum", backend.from_host(values), dims), expected, 16)


@pytest.mark.parametrize("function", REDUCTIONS)
@pytest.mark.parametrize("dim", [0, 1])
def test_reduce_reaches_the_end_of_a_long_axis(backend, function, dim):
    values = np.ones(long_shape(dim), np.float32)
    values[-1, -1], values[-2, -2] = 3, -2
    for dims in [(0,), (1,)]:
        expected = exactly(function, values, axis=dims, keepdims=True)
        assert_values(backend, backend.reduce(function, backend.from_host(values), dims), expected)


@pytest.mark.parametrize("function", ["max", "min"])
def test_arg_reduce_finds_the_first_nan_or_else_the_first_extreme(backend, dtype, function):
    values = np.array(AWKWARD_ROWS, dtype)
    positions = {"max": [1, 1, 0, 0, 0, 0, 1], "min": [3, 1, 0, 0, 3, 0, 2]}[function]
    for x in layouts(backend, values):
        assert_values(backend, backend.arg_reduce(function, x, 1), np.array(positions)[:, None])
    assert_values(
        backend, backend.arg_reduce(function, backend.from_host(values.T), 0), [positions]
    )


@pytest.mark.parametrize("function", ["max", "min"])
@pytest.mark.parametrize("integer", ["int32", "int64"])
def test_arg_reduce_on_integers(backend, function, integer):
    for values in (sample((3, 4, 5), integer), sample((0, 4, 5), integer)):
        expected = getattr(values, "arg" + function)(axis=1, keepdims=True)
        assert_values(backend, backend.arg_reduce(function, backend.from_host(values), 1), expected)


@pytest.mark.parametrize(("function", "extreme"), [("max", 5), ("min", -5)])
def test_arg_reduce_along_a_long_axis(backend, function, extreme):
    values = np.zeros((3, LONG), np.float32)
    values[0, [66_000, 66_001, 69_000]] = values[1, 3] = extreme
    values[1, [67_001, 67_500, 68_096, 70_000]] = NAN
    expected = np.array([[66_000], [67_001], [0]])
    assert_values(backend, backend.arg_reduce(function, backend.from_host(values), 1), expected)
    assert_values(backend, backend.arg_reduce(function, backend.from_host(values.T), 0), expected.T)


@pytest.mark.parametrize("function", ["sum", "prod"])
def test_scan_along_any_dim(backend, dtype, function):
    values = (1 + sample((3, 7, 4), dtype) / 8).astype(dtype)
    for dim, x in zip([0, 1, 2, 1], layouts(backend, values), strict=True):
        expected = exactly("cum" + function, values, axis=dim)
        assert_values(backend, backend.scan(function, x, dim), expected, ulps=4)


@pytest.mark.parametrize("function", ["sum", "prod"])
def test_scan_takes_special_integer_and_empty_arrays(backend, function):
    for values in (
        np.array(AWKWARD_ROWS, np.float32),
        np.array([[2**24 + 1, -3, 2, 0, 1]], np.int32),
        np.array([[2**53 + 1, -3, 2, 0, 1]]),
        np.ones((2, 0), np.float32),
        np.ones((0, 2), np.float32),
    ):
        expected = exactly("cum" + function, values, axis=1)
        assert_values(backend, backend.scan(function, backend.from_host(values), 1), expected)


@pytest.mark.parametrize("dim", [0, 1])
def test_scan_along_a_long_axis(backend, dim):
    tenths = np.full(long_shape(dim), 0.1, np.float32)
    result = backend.scan("sum", backend.from_host(tenths), dim)
    assert_values(backend, result, exactly("cumsum", tenths, axis=dim), ulps=64)
    signs = np.where(sample(long_shape(dim), "bool"), 1, -1).astype(np.float32)
    assert_values(backend, backend.scan("prod", backend.from_host(signs), dim), signs.cumprod(dim))


@pytest.mark.parametrize("descending", [False, True])
def test_argsort_keeps_ties_in_order_and_ranks_nan_highest(backend, dtype, descending):
    values = np.array([*AWKWARD_ROWS, [NAN, -NAN, 1, -NAN, -INF]], dtype)
    expected = np.array([stable_order(row, descending) for row in values])
    for x in layouts(backend, values):
        assert_values(backend, backend.argsort(x, 1, descending), expected)
    assert_values(backend, backend.argsort(backend.from_host(values.T), 0, descending), expected.T)
    vector = backend.from_host(values[-1])
    assert_values(backend, backend.argsort(vector, 0, descending), expected[-1])


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("integer", ["int32", "int64"])
def test_argsort_on_integers(backend, integer, descending):
    limits = np.iinfo(integer)
    values = np.array([0, limits.max, limits.min, -1, limits.max - 1, 0, limits.min], integer)
    result = backend.argsort(backend.from_host(values), 0, descending)
    assert_values(backend, result, stable_order(values.tolist(), descending))


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (3, 1)])
def test_argsort_with_nothing_to_sort(backend, shape):
    x = backend.from_host(np.ones(shape, np.float32))
    assert_values(backend, backend.argsort(x, 1, True), np.zeros(shape, np.int64))


def test_argsort_along_a_long_axis(backend):
    values = sample((LONG,), "int32").astype(np.float32)
    result = backend.argsort(backend.from_host(values), 0, True)
    assert_values(backend, result, stable_order(values.tolist(), True))


@pytest.mark.parametrize("dim", [0, 1, 2])
def test_gather_picks_along_a_dim(backend, dim):
    shape = [3, 4, 2]
    index = np.random.default_rng(0).integers(0, shape[dim], [*shape[:dim], 5, *shape[dim + 1 :]])
    sources = list(np.indices(index.shape))
    sources[dim] = index
    for dtype in backend.dtypes:
        values = sample(shape, dtype)
        for x, positions in zip(layouts(backend, values), layouts(backend, index), strict=True):
            assert_values(backend, backend.gather(x, dim, positions), values[tuple(sources)])


@pytest.mark.parametrize("dim", [0, 1, 2])
def test_scatter_adds_along_a_dim(backend, dim):
    index = np.random.default_rng(0).integers(0, 3, (3, 6, 4))
    for dtype in backend.dtypes - {np.dtype("bool")}:
        values = sample(index.shape, dtype)
        expected = scattered(values, dim, index, 5)
        atol = 8 * epsilon(dtype) if dtype.kind == "f" else 0
        for x, positions in zip(layouts(backend, values), layouts(backend, index), strict=True):
            assert_values(backend, backend.scatter(x, dim, positions, 5), expected, 2, atol)


def test_an_index_may_be_broadcast(backend):
    values = np.array([[1, 2], [NAN, 4], [INF, 6]], np.float32)
    index = backend.broadcast(backend.from_host(np.array([[2], [0], [2]])), (3, 2))
    x = backend.from_host(values)
    assert_values(backend, backend.gather(x, 0, index), values[[2, 0, 2]])
    expected = np.array([[NAN, 4], [0, 0], [INF, 8]], np.float32)
    assert_values(backend, backend.scatter(x, 0, index, 3), expected)


@pytest.mark.parametrize(("rows", "picks", "length"), [(2, 0, 3), (0, 2, 3), (2, 0, 0)])
def test_an_index_may_be_empty(backend, rows, picks, length):
    index = backend.from_host(np.zeros((rows, picks), np.int64))
    picked = backend.gather(backend.from_host(np.ones((rows, length), np.float32)), 1, index)
    assert_values(backend, picked, np.ones((rows, picks), np.float32))
    expected = np.zeros((rows, length), np.float32)
    assert_values(backend, backend.scatter(picked, 1, index, length), expected)


def test_gather_and_scatter_along_a_long_axis(backend):
    values, order = sample((LONG,), "float32"), np.random.default_rng(0).permutation(LONG)
    index = backend.from_host(order)
    shuffled = backend.gather(backend.from_host(values), 0, index)
    assert_values(backend, shuffled, values[order])
    assert_values(backend, backend.scatter(shuffled, 0, index, LONG), values)


def test_many_repeats_in_scatter_do_not_drift(backend, dtype):
    values, index = np.full(2 * LONG, 0.1, dtype), np.arange(2 * LONG) % 2
    result = backend.scatter(backend.from_host(values), 0, backend.from_host(index), 3)
    total = float(values[0]) * LONG
    # float64 has no wider type to add in, and its running total keeps 11 digits.
    ulps = LONG if dtype == "float64" else 32
    assert_values(backend, result, np.array([total, total, 0], dtype), ulps)

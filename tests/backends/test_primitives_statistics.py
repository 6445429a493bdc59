"""The fused kernels for mean, var and std, against exact arithmetic on the stored inputs."""

import numpy as np
import pytest

from tests.backends.conformance import LONG, assert_values, epsilon, layouts, rounded, sample, wide
from tests.backends.exact_statistics import ULPS, assert_statistics

pytestmark = pytest.mark.statistics


@pytest.mark.parametrize(
    ("shape", "dims"),
    [
        ((7,), (0,)),
        ((5, 300), (1,)),
        ((300, 5), (0,)),
        ((3, 37, 40), (1,)),
        ((4, 3, 5, 6), (0, 2, 3)),
        ((2, 3, 4, 5), (1, 3)),
        ((2, 3, 2, 3, 2), (0, 2, 4)),
        ((3, 2, 4, 2), (0, 2)),
        ((3, 1, 4), (0, 1, 2)),
    ],
    ids=str,
)
def test_statistics_over_any_dims(backend, dtype, shape, dims):
    assert_statistics(backend, sample(shape, dtype), dims)


def test_statistics_of_any_layout(backend, dtype):
    values = sample((3, 4, 5), dtype)
    for x in layouts(backend, values):
        assert_statistics(backend, values, (0, 2), correction=1.5, x=x)
    repeated = backend.broadcast(backend.from_host(values[0]), values.shape)
    assert_statistics(backend, np.broadcast_to(values[0], values.shape), (0, 2), x=repeated)


@pytest.mark.parametrize(("shape", "dims"), [((), ()), ((3, 1), (1,))])
def test_a_slice_may_be_one_element(backend, dtype, shape, dims):
    assert_statistics(backend, sample(shape, dtype), dims, correction=0)


@pytest.mark.parametrize(("shape", "dims"), [((2, LONG), (1,)), ((LONG, 2), (0,))], ids=str)
def test_slices_may_be_long(backend, dtype, shape, dims):
    assert_statistics(backend, (sample(shape, "int32") / 10 + 170.1).astype(dtype), dims)


@pytest.mark.parametrize("dim", [0, 1])
def test_slices_may_be_many(backend, dim):
    centres = np.arange(LONG, dtype=np.float32)
    x = backend.from_host(np.stack([centres - 1, centres + 1], dim))
    mean = np.expand_dims(centres, dim)
    found = backend.moments(x, (dim,), 1.0, False)
    assert_values(backend, backend.mean(x, (dim,)), mean, ULPS)
    assert_values(backend, found.spread, np.full_like(mean, 2), ULPS)
    gradient = backend.moments_backward(found.mean, x, found.cache, (dim,), 1.0, False)
    assert_values(backend, gradient, np.stack([-2 * centres, 2 * centres], dim), ULPS)


@pytest.mark.parametrize("root", [False, True])
def test_a_constant_slice_has_exactly_no_spread(backend, dtype, root):
    limits = np.finfo(dtype)
    constants = np.array([[0.7], [0], [-1e4 / 3], [limits.max], [limits.tiny * 3]], dtype)
    x = backend.from_host(np.tile(constants, 1001))
    found = backend.moments(x, (1,), 1000.0, root)
    upstream = backend.from_host(np.ones_like(constants))
    gradient = backend.moments_backward(upstream, x, found.cache, (1,), 1000.0, root)
    assert not backend.to_host(found.spread).any()
    assert not backend.to_host(gradient).any()
    assert_values(backend, found.mean, constants)
    assert_values(backend, backend.mean(x, (1,)), constants, ulps=2)


@pytest.mark.parametrize("count", [3, 5000])
def test_a_large_offset_costs_no_digits(backend, dtype, count):
    # Neighbouring floats are 1 apart here, so the mean cannot be stored.
    offset = 1 / float(np.finfo(dtype).eps)
    assert_statistics(backend, (offset + np.resize([0, 1, 3], count)).astype(dtype), (0,))


@pytest.mark.parametrize("position", [0, -1])
def test_an_outlier_costs_no_digits(backend, dtype, position):
    values = (sample((20_000,), "int32") / 999 + 2).astype(dtype)
    values[position] = 30_000
    assert_statistics(backend, values, (0,))


def test_nothing_overflows_or_underflows_on_the_way(backend, dtype):
    limits = np.finfo(dtype)
    for scale in (limits.max / 8, np.sqrt(limits.max) / 3, limits.tiny * 2**10):
        assert_statistics(backend, np.tile(np.array([1, 2, 6], dtype) * scale, 20), (0,))
    assert_statistics(backend, np.array([-0.9, 0.9, 0.8, 0.7, 0.9], dtype) * limits.max, (0,))


def test_slices_of_very_different_scale_do_not_disturb_each_other(backend, dtype):
    limits = np.finfo(dtype)
    scales = np.array([limits.max / 8, 1, limits.tiny * 2**10], dtype)
    x = backend.from_host(np.array([[1], [2], [6]], dtype) * scales)
    expected = rounded(np.sqrt(7) * wide(scales), dtype)[None]
    assert_values(backend, backend.moments(x, (0,), 2.0, True).spread, expected, ULPS)


@pytest.mark.parametrize("root", [False, True])
def test_nan_and_inf_stay_in_their_slice(backend, dtype, root):
    nan, inf = np.nan, np.inf
    rows = [[inf, 1, 2], [1, 2, -inf], [inf, inf, inf], [inf, 0, -inf], [1, nan, 2], [1, 2, 3]]
    x = backend.from_host(np.array(rows, dtype))
    mean = np.array([[inf], [-inf], [inf], [nan], [nan], [2]], dtype)
    found = backend.moments(x, (1,), 2.0, root)
    assert_values(backend, backend.mean(x, (1,)), mean, ULPS)
    assert_values(backend, found.mean, mean, ULPS)
    assert_values(backend, found.spread, np.array([[nan]] * 5 + [[1]], dtype), ULPS)
    upstream = backend.from_host(np.ones_like(mean))
    gradient = backend.to_host(backend.moments_backward(upstream, x, found.cache, (1,), 2.0, root))
    assert not np.isfinite(gradient[:5]).any()
    expected = np.array([-1, 0, 1]) / (2 if root else 1)
    np.testing.assert_allclose(gradient[5], expected, atol=ULPS * epsilon(dtype))


def test_the_upstream_gradient_may_have_any_layout(backend, dtype):
    values, weights = sample((3, 4, 5), dtype), sample((3, 1, 5), dtype, seed=1)
    x = backend.from_host(values)
    cache = backend.moments(x, (1,), 2.0, False).cache
    deviations = wide(values) - wide(values).mean(axis=1, keepdims=True)
    repeated = backend.broadcast(backend.from_host(weights[:1]), weights.shape)
    for upstream in (*layouts(backend, weights), repeated):
        stored = wide(backend.to_host(upstream))
        result = backend.moments_backward(upstream, x, cache, (1,), 2.0, False)
        expected = rounded(stored * deviations, dtype)
        assert_values(backend, result, expected, ULPS, ULPS * epsilon(dtype))
        expected = rounded(np.broadcast_to(stored / 4, values.shape), dtype)
        assert_values(backend, backend.mean_backward(upstream, values.shape, (1,)), expected, 3)


@pytest.mark.parametrize(
    ("shape", "dims"),
    [((), ()), ((2, LONG), (1,)), ((LONG, 2), (0,)), ((2, 3, 2, 3, 2), (0, 2, 4))],
    ids=str,
)
def test_mean_backward_shares_the_upstream_gradient_out(backend, dtype, shape, dims):
    kept = tuple(1 if dim in dims else size for dim, size in enumerate(shape))
    weights = (1000 * sample(kept, "float64")).astype(dtype)
    expected = np.broadcast_to(wide(weights) * weights.size / np.prod(shape), shape)
    result = backend.mean_backward(backend.from_host(weights), shape, dims)
    assert_values(backend, result, rounded(expected, dtype), ulps=3)

"""The kernels' accuracy on every path through them, their freedom from races, and their memory."""

import numpy as np
import pytest

from tests.backends.conformance import assert_values, layouts, rounded, sample, wide
from tests.backends.cuda.emulation import arrays
from tests.backends.cuda.emulation.host_program import RawModule
from tests.backends.exact_statistics import assert_statistics
from tests.targets import FLOATS
from workbench.backends.cuda import statistics, tiling
from workbench.backends.geometry import keepdim_shape

PATHS = {
    "one thread to a row": ((300, 3), (1,)),
    "a warp to a row": ((11, 500), (1,)),
    "rows split across blocks": ((3, 9001), (1,)),
    "one thread to a column": ((5, 300), (0,)),
    "columns split across blocks": ((700, 37), (0,)),
    "few columns": ((2, 3000, 3), (1,)),
    "short stretches": ((400, 5, 7), (0, 2)),
    "stretches shorter than a step": ((200, 2, 49), (0, 2)),
    "stretches longer than a chunk of steps": ((3, 2, 5000), (0, 2)),
    "permuted first": ((9, 2, 30, 2, 20), (0, 2, 4)),
}


def few_distinct(shape, dtype):
    """Exact arithmetic on these is quick, and their mean is far from zero."""
    return (sample(shape, "int32") % 61 / 7 + 1000).astype(dtype)


def all_statistics(backend, x, dims):
    found = backend.moments(x, dims, 3.0, True)
    gradient = backend.moments_backward(found.mean, x, found.cache, dims, 3.0, True)
    results = found.spread, found.mean, gradient, backend.reduce("sum", x, dims)
    return [backend.to_host(result).tobytes() for result in results]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("path", PATHS)
def test_every_path_is_accurate(cuda, dtype, path):
    shape, dims = PATHS[path]
    values = few_distinct(shape, dtype)
    assert_statistics(cuda, values, dims)
    total = rounded(values.sum(dims, np.longdouble, keepdims=True), dtype)
    assert_values(cuda, cuda.reduce("sum", cuda.from_host(values), dims), total, ulps=4)


@pytest.mark.parametrize("path", PATHS)
def test_results_do_not_depend_on_the_order_of_threads(on_host, monkeypatch, path):
    shape, dims = PATHS[path]
    x = on_host.from_host(sample(shape, "float32"))
    forwards = all_statistics(on_host, x, dims)
    monkeypatch.setattr(RawModule, "backwards", True)
    assert all_statistics(on_host, x, dims) == forwards


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("lanes", "share"), [(1, 1), (7, 64), (256, 64)])
def test_tilings_of_huge_arrays_are_accurate_too(cuda, monkeypatch, dtype, lanes, share):
    # Real shapes need tens of millions of elements to get several chunks, or two rounds of merging.
    monkeypatch.setattr(statistics, "tile_values", lambda f: tiling._tile(f, lanes, lanes, share))
    assert_statistics(cuda, few_distinct((3, 2, 7001), dtype), (0, 2))


@pytest.mark.parametrize(
    ("shape", "dims"), [((2**22 + 3,), (0,)), ((2_000_000, 2), (0,))], ids=["row", "columns"]
)
def test_millions_of_values_do_not_drift(cuda, shape, dims):
    values = np.resize(np.array([170.1, 170.4, 169.3, 170.2, 171], np.float32), shape)
    found = cuda.moments(cuda.from_host(values), dims, float(shape[0]), False)
    for result, function in [(found.mean, np.mean), (found.spread, np.var)]:
        expected = function(wide(values), axis=dims, keepdims=True).astype(np.float32)
        assert_values(cuda, result, expected, ulps=4)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("position", [0, 1, 4096, 4999])
def test_an_outlier_of_any_size_costs_no_digits(cuda, dtype, position):
    for outlier in (1e8, -np.sqrt(np.finfo(dtype).max), np.finfo(dtype).max / 2):
        values = few_distinct((5000,), dtype)
        values[position] = outlier
        assert_statistics(cuda, values, (0,))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_zeros_do_not_swamp_tiny_values(cuda, dtype):
    values = np.zeros(5000, dtype)
    values[[7, 4500]] = np.finfo(dtype).tiny * 2**20
    assert_statistics(cuda, values, (0,))


@pytest.mark.parametrize("dtype", FLOATS)
def test_inf_and_nan_survive_every_merge(cuda, dtype):
    values = np.ones((5, 9000), dtype)
    values[0, 0] = values[1, 8999] = values[2, [5, 8000]] = values[3, 17] = np.inf
    values[3, 8500], values[4, 4100] = -np.inf, np.nan
    x, mean = cuda.from_host(values), np.array([[np.inf]] * 3 + [[np.nan]] * 2, dtype)
    found = cuda.moments(x, (1,), 1.0, False)
    assert_values(cuda, found.mean, mean)
    assert_values(cuda, cuda.mean(x, (1,)), mean)
    assert_values(cuda, found.spread, np.full_like(mean, np.nan))


@pytest.mark.parametrize(("scale", "weight"), [(120, -120), (-110, 125), (-110, 20), (0, 125)])
def test_an_extreme_upstream_gradient_overflows_nothing(cuda, scale, weight):
    # The deviations are a few units in the last place of the values.
    deviations = np.array([-1.0, 0, 1]) * 2.0 ** (scale - 22)
    x = cuda.from_host((2.0**scale + deviations).astype(np.float32))
    upstream = cuda.from_host(np.array([2.0**weight], np.float32))
    for root, slopes in [(False, deviations), (True, np.array([-0.5, 0, 0.5]))]:
        cache = cuda.moments(x, (0,), 2.0, root).cache
        gradient = cuda.moments_backward(upstream, x, cache, (0,), 2.0, root)
        assert_values(cuda, gradient, (slopes * 2.0**weight).astype(np.float32), ulps=4)


@pytest.mark.parametrize("path", ["rows split across blocks", "few columns", "permuted first"])
def test_backward_allocates_only_the_gradient(on_host, monkeypatch, path):
    shape, dims = PATHS[path]
    values = sample(shape, "float32")
    upstream = on_host.full(keepdim_shape(shape, dims), 1, values.dtype)
    sizes, allocate = [], arrays.Memory
    monkeypatch.setattr(arrays, "Memory", lambda size: sizes.append(size) or allocate(size))
    for x in layouts(on_host, values):
        cache = on_host.moments(x, dims, 1.0, True).cache
        sizes.clear()
        on_host.moments_backward(upstream, x, cache, dims, 1.0, True)
        assert sizes == [values.nbytes]
        assert_values(on_host, x, values)

"""Transfers, creation and casts."""

import numpy as np
import pytest

from tests.backends.conformance import SPECIAL, assert_values, layouts, rounded, sample

EXACT = ("bool", "int32", "int64")


def test_a_backend_describes_itself(backend):
    assert backend.name in ("cpu", "cuda", "wgpu")
    assert backend.hardware
    assert {np.dtype(name) for name in (*EXACT, "float32")} <= backend.dtypes
    assert all(isinstance(caveat, str) for caveat in backend.caveats())


@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3), (1,), (3, 5)])
def test_values_survive_a_round_trip(backend, shape):
    for dtype in backend.dtypes:
        values = sample(shape, dtype)
        x = backend.from_host(values)
        backend.synchronize()
        assert_values(backend, x, values)


def test_extreme_floats_survive_a_round_trip(backend, dtype):
    limits = np.finfo(dtype)
    values = np.array([*SPECIAL, limits.max, limits.min, limits.tiny, 1 + limits.eps], dtype)
    np.testing.assert_array_equal(backend.to_host(backend.from_host(values)), values)


def test_host_arrays_may_have_any_strides(backend):
    values = sample((4, 6), "float32")
    for view in (values.T, values[::-1, ::2], np.broadcast_to(values[0], (3, 6))):
        assert_values(backend, backend.from_host(view), view)


def test_every_layout_reads_back(backend):
    for dtype in backend.dtypes:
        values = sample((2, 3, 5), dtype)
        for x in layouts(backend, values):
            assert_values(backend, x, values)


def test_no_write_on_the_host_reaches_an_array(backend):
    values = np.ones(3, np.float32)
    x = backend.from_host(values)
    values[0] = 2
    fetched = backend.to_host(x)
    if fetched.flags.writeable:
        fetched[1] = 3
    assert_values(backend, x, np.ones(3, np.float32))


@pytest.mark.parametrize("shape", [(), (0, 2), (3, 5)])
def test_full_repeats_a_number(backend, shape):
    cases = [("bool", True), ("bool", False), ("int32", -7), ("int64", -(2**53) - 1)]
    floats = [dtype for dtype in backend.dtypes if dtype.kind == "f"]
    cases += [(dtype, value) for dtype in floats for value in (0.1, 3, np.nan, -np.inf, 1e300)]
    for dtype, value in cases:
        expected = np.full(shape, rounded(value, dtype))
        assert_values(backend, backend.full(shape, value, np.dtype(dtype)), expected)


def test_small_numbers_cast_between_all_dtypes(backend):
    values = np.array([[0, 1, -1], [2.75, -2.75, 0.5], [-0.5, 2047, -0.0]])
    for source in backend.dtypes:
        stored = values.astype(source)
        x = backend.permute(backend.from_host(stored.T), (1, 0))
        for dtype in backend.dtypes:
            assert_values(backend, backend.cast(x, dtype), stored.astype(dtype))


def test_casts_between_floats_round_and_overflow(backend, dtype):
    values = rounded([*SPECIAL, 0.1, 1 / 3, -1e5, 1e-3, 1e30, -1e300], dtype)
    for other in (other for other in backend.dtypes if other.kind == "f"):
        result = backend.cast(backend.from_host(values), other)
        assert_values(backend, result, rounded(values, other), ulps=1)


def test_all_floats_but_zero_are_true(backend, dtype):
    x = backend.from_host(np.array([*SPECIAL, 1e-3], dtype))
    expected = [True, True, True, False, False, True]
    assert_values(backend, backend.cast(x, np.dtype("bool")), expected)


def test_casts_use_all_bits_of_int64(backend):
    values = np.array([2**32, -(2**32), 2**40 + 2**20, -(2**62), 3, -3, 0])
    x = backend.from_host(values)
    assert_values(backend, backend.cast(x, np.dtype("bool")), values != 0)
    for dtype in backend.dtypes & {np.dtype("float32"), np.dtype("float64")}:
        floats = backend.cast(x, dtype)
        assert_values(backend, floats, values.astype(dtype))
        assert_values(backend, backend.cast(floats, np.dtype("int64")), values)


def test_int32_extremes_survive_widening(backend):
    values = np.array([-(2**31), 2**31 - 1, -1], np.int32)
    widened = backend.cast(backend.from_host(values), np.dtype("int64"))
    assert_values(backend, widened, values.astype(np.int64))
    assert_values(backend, backend.cast(widened, np.dtype("int32")), values)


@pytest.mark.parametrize("shape", [(), (0, 3)])
def test_cast_takes_0d_and_empty_arrays(backend, shape):
    x = backend.from_host(np.full(shape, 2.5, np.float32))
    assert_values(backend, backend.cast(x, np.dtype("int32")), np.full(shape, 2, np.int32))


def test_storage_tells_allocations_apart(backend):
    a, b = (backend.from_host(np.ones(1024, np.float32)) for _ in range(2))
    assert backend.storage(a) == backend.storage(a)
    assert backend.storage(a).key != backend.storage(b).key
    assert 4096 <= backend.storage(a).nbytes < 2 * 4096


def test_a_broadcast_shares_the_storage_of_its_source(backend):
    x = backend.from_host(np.ones(4, np.float32))
    assert backend.storage(backend.broadcast(x, (1000, 4))) == backend.storage(x)

"""The primitives that only move values."""

import numpy as np
import pytest

from tests.backends.conformance import LONG, assert_values, epsilon, layouts, rounded, sample, whole

SPANS = [
    (range(4), range(6)),
    (range(1, 3), range(0, 6, 4)),
    (range(3, -1, -1), range(4, 0, -3)),
    (range(2, 3), range(5, -1, -5)),
    (range(0), range(6)),
    (range(4), range(-1, -1, -1)),
]
# The dim, and the size, step and dilation of its windows.
WINDOWS = [(0, 2, 1, 1), (1, 3, 2, 1), (1, 2, 3, 2), (1, 8, 1, 1), (2, 1, 2, 1)]


def mesh(spans):
    return np.ix_(*[np.array(span, int) for span in spans])


def window_positions(length, size, step, dilation):
    starts = np.arange(0, length - (size - 1) * dilation, step)
    return starts[:, None] + dilation * np.arange(size)


@pytest.mark.parametrize(
    ("before", "after"),
    [((2, 3, 4), (4, 6)), ((6,), (1, 2, 3)), ((), (1, 1)), ((1,), ()), ((0, 3), (3, 0, 2))],
)
def test_reshape_reads_in_c_order(backend, before, after):
    values = sample(before, "float32")
    for x in layouts(backend, values):
        assert_values(backend, backend.reshape(x, after), values.reshape(after))


def test_permute_reorders_dims(backend):
    values = sample((2, 3, 4), "int64")
    for x in layouts(backend, values):
        assert_values(backend, backend.permute(x, (1, 2, 0)), values.transpose(1, 2, 0))


@pytest.mark.parametrize(
    ("before", "after"), [((), ()), ((), (2, 3)), ((3, 1), (2, 3, 4)), ((1, 2), (0, 2))]
)
def test_broadcast_repeats_values(backend, before, after):
    values = sample(before, "float32")
    expected = np.broadcast_to(values, after)
    for x in layouts(backend, values):
        repeated = backend.broadcast(x, after)
        assert_values(backend, repeated, expected)
        assert_values(backend, backend.reshape(repeated, (expected.size,)), expected.ravel())


@pytest.mark.parametrize("spans", SPANS, ids=str)
def test_slice_takes_the_listed_positions(backend, spans):
    values = sample((4, 6), "float32")
    for x in layouts(backend, values):
        assert_values(backend, backend.slice(x, spans), values[mesh(spans)])


@pytest.mark.parametrize("spans", SPANS, ids=str)
def test_unslice_replaces_the_listed_positions_in_a_copy(backend, spans):
    for dtype in backend.dtypes:
        values, patch = sample((4, 6), dtype), sample(tuple(map(len, spans)), dtype, seed=1)
        expected = values.copy()
        expected[mesh(spans)] = patch
        for x, part in zip(layouts(backend, values), layouts(backend, patch), strict=True):
            assert_values(backend, backend.unslice(part, spans, x), expected)
            assert_values(backend, x, values)


def test_unslice_into_a_broadcast_changes_one_element(backend):
    zeros = backend.broadcast(backend.from_host(np.zeros((), np.float32)), (2, 2))
    part = backend.from_host(np.ones((1, 1), np.float32))
    result = backend.unslice(part, (range(1), range(1, 2)), zeros)
    assert_values(backend, result, np.array([[0, 1], [0, 0]], np.float32))


def test_unslice_of_a_0d_array_replaces_it(backend):
    part, x = (backend.from_host(np.array(value, np.float32)) for value in (1, 2))
    assert_values(backend, backend.unslice(part, whole(()), x), np.float32(1))


@pytest.mark.parametrize(("dim", "size", "step", "dilation"), WINDOWS)
def test_windows_slide_along_a_dim(backend, dtype, dim, size, step, dilation):
    values = sample((3, 8, 4), dtype)
    positions = window_positions(values.shape[dim], size, step, dilation)
    expected = np.moveaxis(values.take(positions, dim), dim + 1, -1)
    for x in layouts(backend, values):
        assert_values(backend, backend.windows(x, dim, size, step, dilation), expected)


@pytest.mark.parametrize(("dim", "size", "step", "dilation"), WINDOWS)
def test_overlap_add_returns_each_value_to_its_place(backend, dtype, dim, size, step, dilation):
    shape = (3, 8, 4)
    positions = window_positions(shape[dim], size, step, dilation)
    pieces = sample((*shape[:dim], *positions.shape, *shape[dim + 1 :]), dtype)
    total = np.zeros(shape)
    np.add.at(total, (*[slice(None)] * dim, positions), pieces)
    for x in layouts(backend, np.moveaxis(pieces, dim + 1, -1)):
        result = backend.overlap_add(x, dim, shape[dim], step, dilation)
        assert_values(backend, result, rounded(total, dtype), ulps=2, atol=8 * epsilon(dtype))


def test_windows_of_an_empty_batch(backend):
    pieces = backend.windows(backend.from_host(np.ones((0, 5), np.float32)), 1, 2, 1, 1)
    assert_values(backend, pieces, np.ones((0, 4, 2), np.float32))
    assert_values(backend, backend.overlap_add(pieces, 1, 5, 1, 1), np.ones((0, 5), np.float32))


@pytest.mark.parametrize("size", [2, LONG - 1])
def test_windows_may_be_many_or_long(backend, size):
    values = np.arange(LONG, dtype=np.float32)
    pieces = backend.windows(backend.from_host(values), 0, size, 1, 1)
    assert_values(backend, pieces, values[window_positions(LONG, size, 1, 1)])
    covered = np.array([1, *[2] * (LONG - 2), 1], np.float32)
    assert_values(backend, backend.overlap_add(pieces, 0, LONG, 1, 1), values * covered)


@pytest.mark.parametrize("dim", [0, 1])
def test_concat_joins_parts_of_any_layout(backend, dim):
    for dtype in backend.dtypes:
        pieces = [np.moveaxis(sample((n, 3), dtype, seed=n), 0, dim) for n in (2, 0, 1, 5)]
        parts = [list(layouts(backend, piece))[i] for i, piece in enumerate(pieces)]
        assert_values(backend, backend.concat(parts, dim), np.concatenate(pieces, dim))


@pytest.mark.parametrize(("count", "length"), [(1, 2), (20, 2), (2, 0)])
def test_concat_takes_any_number_of_parts(backend, count, length):
    values = sample((count, length), "float32")
    parts = [backend.from_host(row) for row in values]
    assert_values(backend, backend.concat(parts, 0), values.ravel())

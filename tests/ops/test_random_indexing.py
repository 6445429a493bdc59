"""Random keys read and write the elements that they do in PyTorch, and gradients follow.

PyTorch is asked only whether the cpu names the right elements. Values and gradients follow from
those in NumPy, which also settles what PyTorch leaves open: of repeated writes, the last one stays.
"""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import workbench as wb
from tests.ops.evaluation import pattern


def slices(size, steps):
    ends = st.none() | st.integers(-size - 1, size + 1)
    return st.builds(slice, ends, ends, st.sampled_from(steps))


@st.composite
def shapes_and_keys(draw):
    """A key that is mostly valid. Its arrays may fail to broadcast, and then it must raise."""
    shape = draw(arrays.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4))
    key, dim, has_ellipsis = [], 0, False
    while dim < len(shape) or not key:
        kinds = ["new", "flag"] + ["ellipsis"] * (not has_ellipsis)
        if dim < len(shape):
            kinds = ["array", "array", "integer"] * bool(shape[dim]) + ["slice", "mask", *kinds]
        kind = draw(st.sampled_from(kinds))
        width = 0 if kind in ("new", "flag") else 1
        if kind == "ellipsis":
            item, width, has_ellipsis = ..., draw(st.integers(0, len(shape) - dim)), True
        elif kind == "mask":
            width = draw(st.integers(1, len(shape) - dim))
            item = draw(arrays.arrays(bool, shape[dim : dim + width]))
        elif kind == "slice":
            item = draw(slices(shape[dim], [None, 1, 2, 3]))
        elif kind in ("new", "flag"):
            item = None if kind == "new" else draw(st.booleans())
        else:
            position = st.integers(-shape[dim], shape[dim] - 1)
            sizes = st.sampled_from([(2,), (1,), (3, 1), (3, 2)])
            item = draw(
                arrays.arrays(np.int64, sizes, elements=position) if kind == "array" else position
            )
        key.append(item)
        dim += width
    return shape, tuple(key)


def in_library(library, key, device="cpu"):
    return tuple(library.tensor(k, device=device) if isinstance(k, np.ndarray) else k for k in key)


def places_named(library, shape, key):
    """The flat position of each element of x[key], or None for a key that is refused."""
    try:
        return library.arange(int(np.prod(shape))).reshape(shape)[in_library(library, key)].numpy()
    except IndexError:
        return None


def leaf(values, device):
    return wb.tensor(values, dtype=wb.float32, device=device, requires_grad=True)


def assert_equal(found, expected):
    np.testing.assert_array_equal(found.numpy(), np.asarray(expected, np.float32), strict=True)


def assert_reads(shape, key, places, device):
    values, weights = pattern(shape, 0), pattern(places.shape, 1)
    x = leaf(values, device)
    y = x[key]
    assert_equal(y, values.ravel()[places])
    y.backward(leaf(weights, device).detach())
    assert_equal(x.grad, np.bincount(places.ravel(), weights.ravel(), values.size).reshape(shape))


def assert_writes(shape, key, places, device):
    old, new, weights = pattern(shape, 0), pattern(places.shape, 1) + 4, pattern(shape, 2)
    expected, of_old, of_new = old.copy(), weights.copy(), np.zeros(places.shape)
    for place, last in {place: n for n, place in enumerate(places.flat)}.items():
        expected.flat[place], of_old.flat[place] = new.flat[last], 0
        of_new.flat[last] = weights.flat[place]

    x, value = leaf(old, device), leaf(new, device)
    y = x.clone()
    y[key] = value
    assert_equal(y, expected)
    y.backward(leaf(weights, device).detach())
    assert_equal(x.grad, of_old)
    assert_equal(value.grad, of_new)


@settings(max_examples=600)
@given(shapes_and_keys())
def test_a_key_names_the_elements_that_it_does_in_pytorch(torch, shape_and_key):
    ours, theirs = (places_named(library, *shape_and_key) for library in (wb, torch))
    np.testing.assert_array_equal(ours, theirs, strict=True)


def test_random_keys(device):
    @settings(max_examples=600 if device == "cpu" else 60)
    @given(shapes_and_keys())
    def check(shape_and_key):
        shape, key = shape_and_key
        places, ours = places_named(wb, shape, key), in_library(wb, key, device)
        if places is None:
            with pytest.raises(IndexError, match="index"):
                wb.zeros(shape, device=device)[ours]
        else:
            assert_reads(shape, ours, places, device)
            assert_writes(shape, ours, places, device)

    check()


def test_negative_steps_act_as_in_numpy(device):
    @given(st.tuples(*[slices(size, [-1, -2, -3, 1]) for size in (4, 5)]))
    def check(key):
        places = np.arange(20).reshape(4, 5)[key]
        assert_reads((4, 5), key, places, device)
        assert_writes((4, 5), key, places, device)

    check()


@pytest.mark.parametrize(
    "key",
    [
        [2, 0],
        range(2),
        np.array([[2], [-1]], np.int32),
        np.int64(1),
        [True, False, True],
        ([0, 2], (1, 3)),
        (slice(np.int64(1), None), np.array([True, False, False, True])),
    ],
    ids=repr,
)
def test_lists_and_numpy_values_serve_as_indices(device, key):
    places = np.arange(12).reshape(3, 4)[key]
    assert_reads((3, 4), key, places, device)
    assert_writes((3, 4), key, places, device)

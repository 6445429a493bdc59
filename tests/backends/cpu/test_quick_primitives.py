"""The primitives that cpu does in a way of its own, at sizes that the shared tests do not reach."""

import math

import numpy as np
import pytest

from workbench.backends.cpu.backend import CpuBackend
from workbench.backends.cpu.pointwise import BLOCK, FEW

CPU = CpuBackend()


def test_erf_is_within_three_units_in_the_last_place():
    sizes = np.concatenate([np.linspace(0, 12, BLOCK), np.logspace(-37, 38, 3000)])
    x = np.stack([sizes, -sizes]).astype("float32").T
    found = CPU.unary("erf", x)
    np.testing.assert_allclose(found, np.vectorize(math.erf)(x), rtol=3 * 2.0**-23)
    assert np.abs(found).max() == 1
    assert (np.abs(found[np.abs(x) > 4.1]) == 1).all()


@pytest.mark.parametrize("name", ["bool", "int32", "int64", "float16", "float32", "float64"])
def test_where_keeps_every_bit(name):
    random = np.random.default_rng(0)
    choices = [np.nan, np.inf, -0.0, 0, 2.5, -1] if "float" in name else [0, 1, -7]
    a, b = random.choice(choices, (2, 3, FEW)).astype(name)
    mask, zero, other = random.random((3, FEW)) < 0.5, *np.array([0, choices[2]], name).tolist()
    for pair in [(a, b), (a, zero), (zero, b), (a, other), (other, b), (a[0], b[:, :1])]:
        for condition in (mask, mask[0], np.asfortranarray(mask)):
            found, expected = CPU.where(condition, *pair), np.where(condition, *pair).astype(name)
            assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
            assert found.tobytes() == expected.tobytes()


@pytest.mark.parametrize("name", ["int64", "float16", "float32", "float64"])
def test_the_maximum_with_a_number_passes_nan_on(name):
    values = [np.nan, np.inf, -np.inf, -1, 2] if "float" in name else [-1, 2**60 + 1]
    x = np.array(values * FEW, name)
    for bound in (0, np.nan) if "float" in name else (0,):
        np.testing.assert_array_equal(
            CPU.binary("maximum", x, bound), np.maximum(x, bound), strict=True
        )

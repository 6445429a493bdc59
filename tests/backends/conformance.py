"""What the tests of the primitives share: samples, memory layouts and one comparison."""

import numpy as np

# Some drivers end a shader's loops after 65,535 rounds, and grids have the same limit.
LONG = 70_001
SPECIAL = [np.nan, np.inf, -np.inf, 0.0, -0.0]


def sample(shape, dtype, seed=0):
    """Seeded values of moderate size. int64 ones need more than 32 bits."""
    random = np.random.default_rng(seed)
    if dtype == "bool":
        return np.asarray(random.random(shape) < 0.5)
    if dtype in ("int32", "int64"):
        bound = 2**40 if dtype == "int64" else 1000
        return np.asarray(random.integers(-bound, bound, shape), dtype)
    return np.asarray(random.standard_normal(shape), dtype)


def wide(values):
    return np.asarray(values, np.float64)


def rounded(exact, dtype):
    """The nearest values of `dtype`, which are Inf beyond its range."""
    with np.errstate(all="ignore"):
        return np.asarray(exact).astype(dtype)


def whole(shape):
    return tuple(range(size) for size in shape)


def layouts(backend, values):
    """The same values four times: dense, transposed, reversed, and spaced out after an offset."""
    yield backend.from_host(values)
    backwards = tuple(reversed(range(values.ndim)))
    yield backend.permute(backend.from_host(values.T), backwards)
    mirror = tuple(range(size - 1, -1, -1) for size in values.shape)
    yield backend.slice(backend.from_host(np.asarray(np.flip(values))), mirror)
    padded = np.ones([2 * size + 1 for size in values.shape], values.dtype)
    padded[(slice(1, None, 2),) * values.ndim] = values
    yield backend.slice(backend.from_host(padded), tuple(range(1, n, 2) for n in padded.shape))


def assert_values(backend, result, expected, ulps=0, atol=0.0):
    """`result` has the shape, dtype and values of `expected`.

    Floats may be off by `ulps` times the dtype's epsilon, relatively, plus `atol`. float16 is
    computed in float32 and rounded once, so it never gets more than 1. Denormals may be flushed,
    and the sign of zero lost.
    """
    expected = np.asarray(expected)
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    found = backend.to_host(result)
    assert isinstance(found, np.ndarray)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    if expected.dtype.kind != "f":
        np.testing.assert_array_equal(found, expected)
        return
    limits = np.finfo(expected.dtype)
    rtol = float(limits.eps) * (min(ulps, 1) if expected.dtype == np.float16 else ulps)
    np.testing.assert_allclose(wide(found), wide(expected), rtol, atol + float(limits.tiny))


def epsilon(dtype):
    """The rounding error of the type in which `dtype` is computed."""
    return float(np.finfo("float32" if dtype == "float16" else dtype).eps)

"""Matrix products, and decompositions judged by the identities that define them."""

import numpy as np
import pytest

from tests.backends.conformance import LONG, assert_values, epsilon, layouts, rounded, sample, wide

BATCHES = [(), (2, 3)]


def decompositions(backend, function, *matrices):
    """For each dtype that decomposes: the tolerance, and the factors on the host."""
    for dtype in backend.dtypes & {np.dtype("float32"), np.dtype("float64")}:
        operands = [list(layouts(backend, matrix.astype(dtype)))[1] for matrix in matrices]
        factors = backend.decompose(function, *operands)
        assert isinstance(factors, tuple)
        assert [factor.dtype for factor in factors] == [dtype] * len(factors)
        yield 200 * epsilon(dtype), [wide(backend.to_host(factor)) for factor in factors]


def assert_near(found, expected, tolerance):
    np.testing.assert_allclose(found, expected, tolerance, tolerance, strict=True)


def assert_orthonormal(columns, tolerance):
    products = columns.mT @ columns
    assert_near(products, np.broadcast_to(np.eye(columns.shape[-1]), products.shape), tolerance)


def positive_definite(batch):
    root = sample((*batch, 3, 3), "float64")
    return root @ root.mT / 3 + np.eye(3)


@pytest.mark.parametrize(
    ("left", "right"),
    [((1, 1), (1, 1)), ((3, 5), (5, 2)), ((2, 3, 4, 5), (2, 3, 5, 1)), ((67, 35), (35, 70))],
)
def test_matmul_multiplies_the_last_two_dims(backend, dtype, left, right):
    a, b = sample(left, dtype), sample(right, dtype, seed=1)
    expected, atol = rounded(wide(a) @ wide(b), dtype), 2 * left[-1] * epsilon(dtype)
    others = reversed(list(layouts(backend, b)))
    for x, y in zip(layouts(backend, a), others, strict=True):
        assert_values(backend, backend.matmul(x, y), expected, ulps=2, atol=atol)


@pytest.mark.parametrize("batch", BATCHES)
@pytest.mark.parametrize(("integer", "large"), [("int32", 2**24 + 1), ("int64", 2**53 + 1)])
def test_integer_matmul_is_exact(backend, batch, integer, large):
    a, b = np.array([[large, -2], [3, 4]], integer), np.array([[1, -3], [5, 7]], integer)
    x, y = (backend.broadcast(backend.from_host(matrix), (*batch, 2, 2)) for matrix in (a, b))
    expected = np.array([[large - 10, -3 * large - 14], [23, 19]], integer)
    assert_values(backend, backend.matmul(x, y), np.broadcast_to(expected, (*batch, 2, 2)))


@pytest.mark.parametrize(
    ("left", "right"),
    [((2, 0), (0, 3)), ((2, 2, 0), (2, 0, 3)), ((0, 2), (2, 3)), ((0, 2, 2), (0, 2, 2))],
)
def test_matmul_of_empty_matrices(backend, left, right):
    a, b = (backend.from_host(np.ones(shape, np.float32)) for shape in (left, right))
    assert_values(backend, backend.matmul(a, b), np.zeros((*left[:-1], right[-1]), np.float32))


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((2, LONG), (LONG, 2)),
        ((LONG, 2), (2, 1)),
        ((1, 2), (2, LONG)),
        ((LONG, 1, 2), (LONG, 2, 1)),
    ],
)
def test_any_dim_of_a_matmul_may_be_long(backend, left, right):
    a, b = (sample(shape, "int32", seed) % 5 for seed, shape in enumerate((left, right)))
    x, y = (backend.from_host(matrix.astype(np.float32)) for matrix in (a, b))
    assert_values(backend, backend.matmul(x, y), (a @ b).astype(np.float32))


def test_matmul_accumulates_beyond_float16(backend, dtype):
    a, b = np.array([[300, 1, -300]], dtype), np.array([[300], [1], [300]], dtype)
    result = backend.matmul(backend.from_host(a), backend.from_host(b))
    assert_values(backend, result, np.ones((1, 1), dtype))


def test_matmul_keeps_nan_and_inf_in_their_rows(backend):
    a = backend.from_host(np.array([[np.nan, 1], [np.inf, 1], [2, 1]], np.float32))
    b = backend.from_host(np.array([[1, 0], [1, 1]], np.float32))
    expected = np.array([[np.nan, np.nan], [np.inf, np.nan], [3, 1]], np.float32)
    assert_values(backend, backend.matmul(a, b), expected)


@pytest.mark.parametrize("batch", BATCHES)
def test_solve_undoes_a_product(backend, batch):
    a, x = sample((*batch, 3, 3), "float64") + 5 * np.eye(3), sample((*batch, 3, 2), "float64", 1)
    for tolerance, (solution,) in decompositions(backend, "solve", a, a @ x):
        assert_near(solution, x, tolerance)


@pytest.mark.parametrize("batch", BATCHES)
@pytest.mark.parametrize(
    ("matrix", "expected"), [([[1, 2], [4, 3]], (-1, np.log(5))), ([[1, 2], [2, 4]], (0, -np.inf))]
)
def test_slogdet_gives_sign_and_logarithm(backend, batch, matrix, expected):
    a = np.broadcast_to(wide(matrix), (*batch, 2, 2))
    for tolerance, factors in decompositions(backend, "slogdet", a):
        for found, value in zip(factors, expected, strict=True):
            assert_near(found, np.full(batch, value, float), tolerance)


@pytest.mark.parametrize("batch", BATCHES)
def test_cholesky_reads_and_gives_a_lower_triangle(backend, batch):
    a = positive_definite(batch)
    for tolerance, (lower,) in decompositions(backend, "cholesky", np.tril(a)):
        assert_near(lower @ lower.mT, a, tolerance)
        assert not np.triu(lower, 1).any()


@pytest.mark.parametrize("batch", BATCHES)
def test_eigh_gives_ascending_eigenvalues(backend, batch):
    a = positive_definite(batch)
    for tolerance, (values, vectors) in decompositions(backend, "eigh", np.tril(a)):
        assert_near(vectors * values[..., None, :] @ vectors.mT, a, tolerance)
        assert_orthonormal(vectors, tolerance)
        assert (np.diff(values) >= 0).all()


@pytest.mark.parametrize("shape", [(4, 2), (2, 4), (2, 4, 3)])
def test_qr_is_reduced(backend, shape):
    a = sample(shape, "float64")
    for tolerance, (q, r) in decompositions(backend, "qr", a):
        assert q.shape[-1] == min(shape[-2:])
        assert_near(q @ r, a, tolerance)
        assert_orthonormal(q, tolerance)
        assert not np.tril(r, -1).any()


@pytest.mark.parametrize("shape", [(4, 2), (2, 4), (2, 4, 3)])
def test_svd_is_reduced_and_descending(backend, shape):
    a = sample(shape, "float64")
    for tolerance, (u, s, vh) in decompositions(backend, "svd", a):
        assert_near(u * s[..., None, :] @ vh, a, tolerance)
        assert_orthonormal(u, tolerance)
        assert_orthonormal(vh.mT, tolerance)
        assert (np.diff(s) <= 0).all()


@pytest.mark.parametrize("batch", BATCHES)
def test_singular_and_indefinite_matrices_raise(backend, batch):
    singular, indefinite = (
        backend.from_host(np.broadcast_to(np.array(matrix, np.float32), (*batch, 2, 2)))
        for matrix in ([[1, 2], [2, 4]], [[1, 2], [2, 1]])
    )
    with pytest.raises(np.linalg.LinAlgError):
        backend.decompose("solve", singular, indefinite)
    with pytest.raises(np.linalg.LinAlgError):
        backend.decompose("cholesky", indefinite)

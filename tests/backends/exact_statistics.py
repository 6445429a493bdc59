"""Judging a backend's fused statistics by exact arithmetic on the stored inputs."""

from decimal import Decimal, localcontext

import numpy as np

from tests.backends.conformance import assert_values, epsilon, rounded, wide

ULPS = 8


def slices_of(values, dims):
    """One row for each slice, and the function that puts such rows back."""
    ends = range(-len(dims), 0)
    moved = np.moveaxis(values, dims, ends)
    count = np.prod([values.shape[dim] for dim in dims], dtype=int)
    return moved.reshape(-1, count), lambda rows: np.moveaxis(rows.reshape(moved.shape), ends, dims)


def exact_row(row, divisor):
    """Mean, var and std, then the gradients of var and std, in 60-digit decimals."""
    distinct, positions, repeats = np.unique(wide(row), return_inverse=True, return_counts=True)
    with localcontext(prec=60):
        numbers, divisor = np.array([Decimal(value) for value in distinct]), Decimal(divisor)
        weights = repeats.astype(object)
        shifted = numbers - numbers[0]
        offset = (shifted * weights).sum() / len(row)
        deviations = shifted - offset
        var = (deviations**2 * weights).sum() / divisor
        std = var.sqrt()
        gradients = 2 * deviations / divisor, deviations / (divisor * (std or 1))
        return wide([numbers[0] + offset, var, std]), wide(gradients)[:, positions]


def assert_statistics(backend, values, dims, correction=1, x=None):
    """Check mean, var and std, and both gradients under an uneven upstream gradient."""
    x, dtype = backend.from_host(values) if x is None else x, values.dtype
    rows, restore = slices_of(values, dims)
    divisor = float(rows.shape[1] - correction)
    kept = tuple(1 if dim in dims else size for dim, size in enumerate(values.shape))
    results, gradients = map(np.array, zip(*[exact_row(row, divisor) for row in rows], strict=True))
    mean, *spreads = (column.reshape(kept) for column in results.T)
    weights = np.resize(np.array([1, -0.5, 0.75], dtype), kept)

    # Where terms cancel, the error is relative to the terms and not to their total.
    slack = epsilon(dtype) * (np.abs(wide(rows)) / rows.shape[1]).sum(axis=1).max()
    assert_values(backend, backend.mean(x, dims), rounded(mean, dtype), ULPS, slack)
    for root in (False, True):
        found = backend.moments(x, dims, divisor, root)
        assert_values(backend, found.mean, rounded(mean, dtype), ULPS, slack)
        assert_values(backend, found.spread, rounded(spreads[root], dtype), ULPS)
        upstream = backend.from_host(weights)
        result = backend.moments_backward(upstream, x, found.cache, dims, divisor, root)
        gradient = restore(gradients[:, int(root)]) * wide(weights)
        typical = (np.abs(gradient) / gradient.size).sum()
        atol = ULPS * epsilon(dtype) * typical
        assert_values(backend, result, rounded(gradient, dtype), ULPS, atol)

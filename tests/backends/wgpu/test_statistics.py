"""Data that would expose a weak spot in merging partial statistics without a wider type."""

import numpy as np
import pytest

from tests.backends.conformance import assert_values, sample, wide

EPSILON = float(np.finfo("float32").eps)


@pytest.mark.parametrize("length", [50, 1000, 30_000])
def test_the_mean_of_centred_data_is_as_good_as_a_pairwise_sum(any_api, length):
    values = sample((100, length), "float32")
    exact = wide(values).mean(1)
    found = any_api.to_host(any_api.mean(any_api.from_host(values), (1,)))[:, 0]
    assert np.std(found - exact) < 2 * np.std(values.mean(1) - exact)  # NumPy sums rows pairwise.


def test_whole_numbers_that_cancel_have_mean_zero(any_api):
    x = any_api.from_host(np.tile(np.arange(-3, 4, dtype="float32"), 3001))
    assert_values(any_api, any_api.mean(x, (0,)), np.zeros(1, "float32"))


def hard_slices():
    count, noise = 20_000, wide(sample(20_000, "float32"))
    first = np.arange(count) == 0
    return {
        "one element a step higher": 2.0**23 + 1 + first,
        "a zero before a large offset": np.where(first, 0, 1e6 + noise),
        "a huge first element": np.where(first, 1e15, noise),
        "parts of different scales": noise * 2.0 ** (np.arange(count) % 313 // 3 - 70),
        "two clusters": 1e6 + 1e3 * (np.arange(count) % 313 < 100) + noise,
        "a ramp": 1e7 + np.arange(count),
    }


@pytest.mark.parametrize("name", hard_slices())
def test_var_and_its_gradient_keep_their_digits(any_api, name):
    values = hard_slices()[name].astype("float32")
    centred = wide(values) - np.median(wide(values))  # Even float64 would round the mean too much.
    deviations, divisor = centred - centred.mean(), len(values) - 1.0
    x, one = any_api.from_host(values), any_api.from_host(np.ones(1, "float32"))
    found = any_api.moments(x, (0,), divisor, False)
    variance = np.sum(deviations**2, keepdims=True) / divisor
    assert_values(any_api, found.spread, variance.astype("float32"), ulps=4)
    gradient = any_api.moments_backward(one, x, found.cache, (0,), divisor, False)
    expected = (2 * deviations / divisor).astype("float32")
    assert_values(any_api, gradient, expected, ulps=4, atol=4 * EPSILON * np.abs(expected).mean())


@pytest.mark.parametrize("length", [3, 5000])
def test_inf_gives_an_infinite_mean_and_no_variance(any_api, length):
    values = np.ones((5, length), "float32")
    values[0, 0] = values[1] = values[3, 1] = np.inf
    values[2, -1] = values[3, 2] = -np.inf
    values[4, 0] = np.nan
    x, means = any_api.from_host(values), [[np.inf], [np.inf], [-np.inf], [np.nan], [np.nan]]
    found = any_api.moments(x, (1,), length - 1.0, False)
    assert_values(any_api, any_api.mean(x, (1,)), np.array(means, "float32"))
    assert_values(any_api, found.mean, np.array(means, "float32"))
    assert_values(any_api, found.spread, np.full((5, 1), np.nan, "float32"))


def test_the_backward_pass_allocates_only_the_gradient(fresh, monkeypatch):
    x = fresh.permute(fresh.from_host(sample((7, 300), "float32")), (1, 0))
    found = fresh.moments(x, (0,), 299.0, True)
    shapes, empty = [], fresh.empty
    monkeypatch.setattr(fresh, "empty", lambda *args: shapes.append(args[0]) or empty(*args))
    fresh.moments_backward(found.mean, x, found.cache, (0,), 299.0, True)
    assert shapes == [(300, 7)]

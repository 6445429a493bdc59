"""Inputs on which autograd libraries have gone wrong, with values derived from the formulas."""

from math import inf, log, nan

import numpy as np
import pytest

import workbench as wb

RELATIVE = {"float16": 2e-3, "float32": 1e-5, "float64": 1e-12}
# Large and small powers of two whose squares the dtype cannot hold.
EXTREMES = {"float16": (2.0**9, 2.0**-13), "float32": (2.0**70, 2.0**-90)}
EXTREMES["float64"] = (2.0**600, 2.0**-600)


@pytest.fixture
def leaf(device, dtype):
    return lambda data: wb.tensor(data, dtype=dtype, device=device, requires_grad=True)


def check(found, expected):
    assert found.shape == np.shape(expected)
    np.testing.assert_allclose(found.numpy(), expected, rtol=RELATIVE[found.dtype.name])


def slope(y, x):
    (found,) = wb.autograd.grad(y.sum(), x, create_graph=True)
    assert found.dtype is x.dtype
    return found


def curvature(y, x):
    """The Hessian of the sum of y, times (1, 2, 3, ...)."""
    return slope(slope(y, x) * wb.arange(1, x.numel() + 1).to(x), x)


def test_a_norm_survives_squares_that_overflow_or_vanish(leaf, dtype):
    for scale in EXTREMES[dtype]:
        x = leaf([5 * scale, -12 * scale])
        check(x.norm(), 13 * scale)
        check(slope(x.norm(), x), [5 / 13, -12 / 13])


def test_a_norm_has_no_slope_at_zero(leaf):
    x = leaf([[0, 0], [8, 15]])
    check(slope(x.norm(dim=1), x), [[0, 0], [8 / 17, 15 / 17]])


def test_an_angle_has_its_slope_at_any_radius(leaf, dtype):
    for scale in EXTREMES[dtype]:
        y, x = leaf(3 * scale), leaf(4 * scale)
        check(slope(wb.atan2(y, x), y), 4 / 25 / scale)


def test_a_quotient_has_its_slope_where_the_square_of_the_divisor_is_lost(leaf, dtype):
    for scale in EXTREMES[dtype]:
        divisor = leaf(scale)
        check(slope(leaf(3 * scale) / divisor, divisor), -3 / scale)


def test_lerp_and_round_do_not_overflow_on_the_way(leaf, dtype):
    half = float(np.finfo(dtype).max) / 2
    check(leaf(-1.5 * half).lerp(leaf(1.5 * half), 0.75), 0.75 * half)
    check(leaf([half, 1.25]).round(decimals=2), [half, 1.25])


def test_a_scaled_float16_term_may_be_larger_than_float16_holds():
    narrow = wb.tensor(40000, dtype=wb.float16)
    check(narrow.sub(narrow, alpha=2), -40000)
    check(narrow.addcmul(narrow, narrow, value=-(2.0**-15)), 40000 - 40000**2 / 2**15)


def test_the_zeroth_power_is_flat_everywhere(leaf):
    x = leaf([0, 3, -2])
    check(slope(x**0, x), [0, 0, 0])


def test_a_power_of_zero_is_flat_in_its_exponent(leaf):
    exponent = leaf([2.5, 3])
    check(slope(leaf([0, 5]) ** exponent, exponent), [0, 125 * log(5)])


def test_of_the_whole_powers_only_the_square_curves_at_zero(leaf):
    x = leaf([0, 0, 0, 0])
    check(curvature(x ** leaf([0, 1, 2, 3]).detach(), x), [0, 0, 2 * 3, 0])


def test_whole_powers_of_negative_numbers_are_real(leaf):
    x = leaf([-3, -0.5, 2])
    check(x**3.0, [-27, -0.125, 8])
    check(slope(x**3.0, x), [27, 0.75, 12])


def test_logarithms_of_whole_powers_are_whole(leaf):
    assert leaf([1, 10, 100, 1000, 10000]).log10().tolist() == [0, 1, 2, 3, 4]
    assert leaf(2.0 ** np.arange(-13, 16)).log2().tolist() == list(range(-13, 16))


def test_where_passes_on_a_nan_from_the_branch_that_it_did_not_pick(leaf):
    x = leaf([-9, 25])
    check(slope(wb.where(x > 1, x.sqrt(), 3 * x), x), [nan, 0.1])


def test_masking_before_the_root_cures_that_nan(leaf):
    x = leaf([-9, 0, 25])
    safe = wb.where(x > 1, x, wb.ones_like(x))
    check(slope(wb.where(x > 1, safe.sqrt(), 3 * x), x), [3, 3, 0.1])


def test_ties_share_the_gradient_when_no_index_is_returned(leaf):
    x = leaf([5, 1, 5, 5])
    check(slope(x.max(), x), [1 / 3, 0, 1 / 3, 1 / 3])
    check(slope(x.median(), x), [1 / 3, 0, 1 / 3, 1 / 3])
    check(slope(wb.maximum(x, x), x), [1, 1, 1, 1])
    rows = leaf([[4, 4, 0], [1, 7, 2]])
    check(slope(rows.amax(1), rows), [[0.5, 0.5, 0], [0, 1, 0]])


def test_a_returned_index_takes_all_of_the_gradient(leaf):
    x = leaf([5, 1, 5, 1, 5])
    for values, indices in (x.max(0), x.min(0), x.median(0), x.topk(1)):
        check(slope(values, x), np.arange(5) == indices.item())


def test_each_slope_of_a_product_is_the_product_of_the_others(leaf):
    x, lone = leaf([[5, 0, -7], [0, 3, 0], [2, 3, -1]]), leaf([[0], [0]])
    check(slope(x.prod(1), x), [[0, -35, 0], [0, 0, 0], [-3, -2, 6]])
    check(slope(lone.prod(1), lone), [[1], [1]])


def test_products_curve_rightly_at_two_zeros(leaf):
    x = leaf([0, 5, 0, -2])
    check(curvature(x.prod(), x), [-10 * 3, 0, -10 * 1, 0])
    x = leaf([3, 0, 5, 0])  # The sum of the running product is a + ab + abc + abcd.
    check(curvature(x.cumprod(0), x), [6 * 2, 6 * 1 + 3 * 3 + 15 * 4, 3 * 2, 15 * 2])


def test_a_singular_matrix_has_its_cofactors_as_the_slope_of_its_determinant(device):
    x = wb.tensor([[1.0, 2.0], [2.0, 4.0]], device=device, requires_grad=True)
    check(slope(wb.linalg.det(x), x), [[4, -2], [-2, 1]])
    (bend,) = wb.autograd.grad(slope(wb.linalg.det(x), x)[0, 0], x)
    check(bend, [[0, 0], [0, 1]])


def test_minus_infinity_has_no_weight(leaf):
    x = leaf([[-inf, 0, log(3)], [-inf, -inf, -inf]])
    check(x.logsumexp(1), [log(4), -inf])
    check(slope(x.logsumexp(1), x), [[0, 0.25, 0.75], [0, 0, 0]])
    x = leaf([0, -inf, log(3)])
    check(slope(x.softmax(0)[0], x), [3 / 16, 0, -3 / 16])


def test_equal_logits_are_equally_likely_at_any_size(leaf, dtype):
    x = leaf([EXTREMES[dtype][0] * 64] * 5)
    check(x.log_softmax(0), [-log(5)] * 5)
    check(slope(x.logsumexp(0), x), [0.2] * 5)


def test_the_slope_counts_how_often_an_element_was_read(leaf, device):
    x = leaf([[0, 1, 2], [3, 4, 5]])
    index = wb.tensor([[2, 2, 2, 0], [1, 0, 1, 1]], device=device)
    check(slope(x.gather(1, index), x), [[1, 0, 3], [1, 3, 0]])
    x = leaf([0.001, 2])  # Adding ones in float16 would stall at 2048.
    check(slope(x[wb.zeros(6000, dtype=wb.int64, device=device)], x), [6000, 0])


def test_both_a_new_dim_and_a_stretched_one_are_summed_away(leaf):
    x = leaf([[1], [2], [4]])
    check(slope(x * x.reshape(1, 1, 3), x), [[14], [14], [14]])


def test_a_chain_deeper_than_the_recursion_limit():
    x = wb.tensor([1.0, 2.0], requires_grad=True)
    check(slope(sum([x] * 5000, x), x), [5001, 5001])


def test_a_ladder_of_diamonds_is_not_walked_path_by_path():
    x = y = wb.tensor([1.0, 2.0], requires_grad=True)
    for _ in range(100):
        y = y * 0.25 + y * 0.75
    check(slope(y, x), [1, 1])


def test_nan_to_num_defaults_to_the_limits_of_the_dtype(leaf, dtype):
    limit = float(np.finfo(dtype).max)
    assert leaf([nan, inf, -inf, 2]).nan_to_num().tolist() == [0, limit, -limit, 2]


def test_a_number_is_compared_as_the_tensor_would_store_it(leaf):
    assert (leaf([0.1]) == 0.1).item()
    assert (leaf([0.1]) < 1e30).item()


def test_a_0d_cpu_tensor_may_meet_any_device(leaf):
    x, two = leaf([1, 3]), wb.tensor(2.0, requires_grad=True)
    for y in (x * two, two / x, x.clamp(two), x.masked_fill(x > 1, two), wb.where(x > 1, two, 0)):
        assert y.device == x.device
        assert slope(y, two).device == "cpu"


def test_truncating_division_drops_the_fraction_of_the_rounded_quotient(device):
    x = wb.tensor([1.0, -1.0], device=device)
    assert x.div(0.1, rounding_mode="trunc").tolist() == [10, -10]
    assert x.div(0.1, rounding_mode="floor").tolist() == [9, -10]


def test_lerp_is_exact_at_its_ends_and_between_equal_ones(leaf):
    start, end = leaf([0.1, 1000]), leaf([0.7, 0.001])
    for weight, expected in [(0, start), (1, end), (leaf([1.0]), end)]:
        assert start.lerp(end, weight).tolist() == expected.tolist()
    assert all(start.lerp(start, weight).equal(start) for weight in np.linspace(0, 1, 12))


def test_in_asks_about_elements_at_any_depth(leaf):
    x = leaf([[1, 2], [3, 4]])
    assert 4 in x
    assert 5 not in x


def test_windows_follow_their_tensor_but_take_no_writes(device):
    x = wb.zeros(3, device=device)
    windows = x.unfold(0, 2, 1)
    x[1] = 5
    assert windows.tolist() == [[0, 5], [5, 0]]
    with pytest.raises(RuntimeError, match=r"unfold.*clone"):
        windows[0, 0] = 1


def test_a_tensor_reshaped_in_place_still_shares_its_memory(device):
    x = wb.zeros(2, 2, device=device)
    row, column = x[0], x[:, 1]
    row.unsqueeze_(1)[1, 0] = 5
    x.t_()[1, 1] = 7
    assert (x.tolist(), row.tolist(), column.tolist()) == ([[0, 0], [5, 7]], [[0], [5]], [5, 7])

"""sum, mean, var and std through the public API, on every device."""

import itertools
import warnings

import numpy as np
import pytest

import workbench as wb

pytestmark = pytest.mark.statistics

TOLERANCE = {"float16": 4e-3, "float32": 2e-6, "float64": 1e-13}
DIMS = [None, (), [], 0, -1, (0, 2), (2, 1), [-3, -1], (0, 1, 2)]


def sample(shape, dtype, seed=0):
    return np.random.default_rng(seed).normal(2, 1, shape).astype(dtype)


def assert_close(tensor, expected, dtype):
    expected = np.asarray(expected)
    assert (tensor.shape, tensor.dtype) == (expected.shape, dtype)
    bound = TOLERANCE[dtype]
    np.testing.assert_allclose(tensor.numpy(), expected, bound, bound * np.abs(expected).max())


def closed_form(function, x, axes, correction):
    """The value, and the gradient under an upstream of ones, with the reduced dims kept."""
    count = np.prod([x.shape[axis] for axis in axes])
    deviation = x - x.mean(axes, keepdims=True)
    var = (deviation**2).sum(axes, keepdims=True) / (count - correction)
    return {
        "sum": (x.sum(axes, keepdims=True), np.ones_like(x)),
        "mean": (x.mean(axes, keepdims=True), np.ones_like(x) / count),
        "var": (var, 2 * deviation / (count - correction)),
        "std": (np.sqrt(var), deviation / ((count - correction) * np.sqrt(var))),
    }[function]


@pytest.mark.parametrize("function", ["sum", "mean", "var", "std"])
def test_the_fused_kernel_and_the_rule_both_give_the_closed_form(device, dtype, function):
    data = sample((3, 4, 5), dtype)
    x = wb.tensor(data, device=device, requires_grad=True)
    settings = zip(itertools.product(DIMS, [False, True]), itertools.cycle([1, 0, 1.5]))
    for (dim, keepdim), correction in settings:
        axes = tuple(np.atleast_1d(dim)) if np.size(dim) and dim is not None else (0, 1, 2)
        value, slope = closed_form(function, data.astype(float), axes, correction)
        options = {"correction": correction} if function in ("var", "std") else {}
        y = getattr(x, function)(dim, keepdim=keepdim, **options)
        assert_close(y, value if keepdim else value.squeeze(axes), dtype)
        weights = sample(value.shape, dtype, seed=1)
        upstream = wb.tensor(weights.reshape(y.shape), device=device)
        for recorded in (False, True):
            (gradient,) = wb.autograd.grad(y, x, upstream, retain_graph=True, create_graph=recorded)
            assert_close(gradient, weights * slope, dtype)


@pytest.mark.parametrize("function", ["var", "std"])
def test_hessian_times_a_vector(device, dtype, function):
    data, direction = sample((3, 6), dtype), sample((3, 6), dtype, seed=1)
    x, v = wb.tensor(data, device=device, requires_grad=True), wb.tensor(direction, device=device)
    (gradient,) = wb.autograd.grad(getattr(x, function)(1).sum(), x, create_graph=True)
    (product,) = wb.autograd.grad(gradient, x, v)

    d, u = (a - a.mean(1, keepdims=True) for a in (data.astype(float), direction.astype(float)))
    sigma = np.sqrt((d**2).sum(1, keepdims=True) / 5)
    of_std = u / (5 * sigma) - d * (d * u).sum(1, keepdims=True) / (25 * sigma**3)
    assert_close(product, 2 * u / 5 if function == "var" else of_std, dtype)


@pytest.mark.parametrize("function", ["sum", "mean", "var", "std"])
def test_the_gradient_stays_linked_to_the_upstream_gradient(device, function):
    data = sample((2, 4), "float32")
    x = wb.tensor(data, device=device, requires_grad=True)
    upstream = wb.ones(2, device=device, requires_grad=True)
    (gradient,) = wb.autograd.grad(getattr(x, function)(1), x, upstream, create_graph=True)
    (of_upstream,) = wb.autograd.grad(gradient, upstream, x.detach())
    slope = closed_form(function, data.astype(float), (1,), 1)[1]
    assert_close(of_upstream, (slope * data).sum(1), "float32")


@pytest.mark.parametrize("function", ["var", "std"])
@pytest.mark.parametrize("weights", [(1, None), (None, 1), (2, -3)], ids=str)
def test_either_output_of_a_pair_may_be_used(device, dtype, function, weights):
    data = sample((3, 5), dtype)
    x = wb.tensor(data, device=device, requires_grad=True)
    outputs = getattr(wb, f"{function}_mean")(x, 1, keepdim=True, correction=0)
    forms = [closed_form(each, data.astype(float), (1,), 0) for each in (function, "mean")]
    for output, (value, _) in zip(outputs, forms, strict=True):
        assert_close(output, value, dtype)
    loss = sum(w * y.sum() for w, y in zip(weights, outputs, strict=True) if w)
    expected = sum(w * slope for w, (_, slope) in zip(weights, forms, strict=True) if w)
    for recorded in (False, True):
        (gradient,) = wb.autograd.grad(loss, x, retain_graph=True, create_graph=recorded)
        assert_close(gradient, expected, dtype)


def test_std_has_gradient_zero_on_a_constant_row_at_every_order(device, dtype):
    x = wb.tensor([[0.7] * 3, [1, 2, 6]], dtype=dtype, device=device, requires_grad=True)
    y = x.std(1)
    assert y[0].item() == 0
    for recorded in (False, True):
        (gradient,) = wb.autograd.grad(y.sum(), x, retain_graph=True, create_graph=recorded)
        assert_close(gradient, np.array([[0, 0, 0], [-2, -1, 3]]) / np.sqrt(28), dtype)
    (second,) = wb.autograd.grad((gradient * x.detach()).sum(), x)
    assert second[0].tolist() == [0, 0, 0]


@pytest.mark.parametrize("recorded", [False, True])
def test_neither_an_offset_nor_a_scale_changes_the_gradient_of_std(device, dtype, recorded):
    limits = np.finfo(dtype)
    base = np.array([0.0, 1, 3])
    for data in (base + 1 / float(limits.eps), base * (limits.max / 4), base * limits.tiny * 2**12):
        x = wb.tensor(data.astype(dtype), device=device, requires_grad=True)
        (gradient,) = wb.autograd.grad(x.std(), x, create_graph=recorded)
        assert_close(gradient, np.array([-4, -1, 5]) / 3 / np.sqrt(28 / 3), dtype)


@pytest.mark.parametrize("recorded", [False, True])
def test_a_count_too_large_for_float16_still_divides(device, dtype, recorded):
    x = wb.tensor(np.tile([100, 900], 40_000).astype(dtype), device=device, requires_grad=True)
    std, mean = x.std(correction=0), x.mean()
    assert_close(wb.stack([std, mean]), [400, 500], dtype)
    (gradient,) = wb.autograd.grad(1000 * std + 100 * mean, x, create_graph=recorded)
    assert_close(gradient, np.tile([-900, 1100], 40_000) / 80_000, dtype)


def test_long_sums_stay_accurate_in_unbroadcasting(device):
    bias = wb.zeros(2, device=device, requires_grad=True)
    weights = np.tile(np.float32([0.3, 170.1]), (300_000, 1))
    (bias + wb.zeros(weights.shape, device=device)).backward(wb.tensor(weights, device=device))
    assert_close(bias.grad, weights[0].astype(float) * 300_000, "float32")


@pytest.mark.parametrize("function", ["var", "std"])
@pytest.mark.parametrize("correction", [2, 7.5])
def test_no_degrees_of_freedom_give_inf_or_nan_and_a_warning(device, function, correction):
    x = wb.tensor([[3.0, 3], [3, 5]], device=device, requires_grad=True)
    with pytest.warns(UserWarning, match=f"{function}: N = 2 with correction") as caught:
        y = getattr(x, function)(1, correction=correction)
    assert caught[0].filename == __file__
    np.testing.assert_array_equal(y.numpy(), [np.nan, np.inf])
    y.backward(wb.ones_like(y))
    assert not np.isfinite(x.grad.numpy()).any()


@pytest.mark.parametrize("function", ["sum", "mean", "var", "std"])
@pytest.mark.parametrize(("shape", "dim"), [((0, 4), 1), ((0, 4), 0), ((0,), None)], ids=str)
def test_empty_tensors(device, function, shape, dim):
    x = wb.zeros(shape, device=device, requires_grad=True)
    with warnings.catch_warnings(action="ignore"):
        y = getattr(x, function)(dim)
    expected = np.zeros(shape).sum(dim) + (0 if function == "sum" else np.nan)
    np.testing.assert_array_equal(y.numpy(), expected)
    y.sum().backward()
    assert x.grad.shape == shape


def test_known_values(device):
    table = wb.tensor([[0.5, 1.8, 0.2, -2], [3, -4, 5, 0]], device=device)
    assert table.var(1).tolist() == pytest.approx([2.4892, 15.3333], abs=1e-4)


def test_pytorchs_and_numpys_other_spellings():
    x = wb.tensor([[1.0, 2], [4, 9]])
    assert x.var(False).item() == x.var(unbiased=False).item() == x.var(correction=0).item() == 9.5
    assert x.var(axis=1, keepdims=True).tolist() == x.var(1, True, True).tolist() == [[0.5], [12.5]]
    assert wb.tensor(7.0).mean(-1).item() == 7


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: x.var(3), IndexError, r"var: dim 3 is out of range for shape \(4, 8\)"),
        (lambda x: x.std(-3), IndexError, "std: dim -3 is out of range"),
        (lambda x: x.mean((1, -1)), RuntimeError, "mean: dims .* repeat"),
        (lambda x: x.sum(0, 1), TypeError, "several dims go in a tuple"),
        (lambda x: x.var(1.0), TypeError, "dim must be an integer"),
        (lambda x: x.var(ddof=1), TypeError, "ddof"),
        (lambda x: x.var(dim=0, axis=1), TypeError, "both dim and axis"),
        (lambda x: x.var(unbiased=True, correction=0), TypeError, "both unbiased and correction"),
        (lambda x: x.var(correction=float("nan")), TypeError, "finite number"),
        (lambda x: x.long().mean(), RuntimeError, r"mean: .* int64; convert it with .float\(\)"),
        (lambda x: wb.std(x.numpy()), TypeError, "std: expected a tensor, got ndarray"),
    ],
)
def test_bad_arguments_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call(wb.ones(4, 8))


@pytest.mark.parametrize(
    ("function", "name", "saved"),
    [
        (wb.sum, "SumBackward", ()),
        (wb.mean, "MeanBackward", ()),
        (wb.var, "VarBackward", ("input",)),
        (wb.std, "StdBackward", ("input", "output")),
    ],
)
def test_what_each_node_saves(function, name, saved):
    node = function(wb.rand(4, 8, requires_grad=True), 1).grad_fn
    assert (node.name(), node.saved_tensors.keys()) == (name, saved)
    assert node.settings()["dims"] == (1,)

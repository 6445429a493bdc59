"""What the op catalogue cannot show: accuracy on hard data, chance, warnings and the graph."""

import numpy as np
import pytest

import workbench as wb
import workbench.nn.functional as F

TOLERANCE = {"float16": 2e-3, "float32": 3e-6, "float64": 1e-13}
ROW_NORMALISATIONS = {
    "layer_norm": lambda x: F.layer_norm(x, x.shape[1:]),
    "group_norm": lambda x: F.group_norm(x, 1),
    "batch_norm": lambda x: F.batch_norm(x.T, None, None, training=True).T,
}
every_normalisation = pytest.mark.parametrize(
    "normalise", ROW_NORMALISATIONS.values(), ids=ROW_NORMALISATIONS
)
STEPS = np.array([[0.0, 1.0, 3.0, 7.0, 2.0, 4.0, 6.0]])
UPSTREAM = np.array([[1.0, -2.0, 0.5, 0.25, 3.0, -1.0, 2.0]])


def by_hand(x, upstream, eps=1e-5):
    sigma = np.sqrt(x.var() + eps)
    z = (x - x.mean()) / sigma
    return z, (upstream - upstream.mean() - z * (upstream * z).mean()) / sigma


def assert_normalises(normalise, values, expected, device, dtype, upstream=UPSTREAM):
    """Both ways through backward: from the forward pass's statistics, and from the rule alone."""
    x = wb.tensor(values, dtype=dtype, device=device, requires_grad=True)
    y, g = normalise(x), wb.tensor(upstream, dtype=dtype, device=device)
    found = [y, *[wb.autograd.grad(y, x, g, True, again)[0] for again in (False, True)]]
    for result, wanted in zip(found, [*expected, expected[1]], strict=True):
        assert result.dtype == dtype
        tolerance = TOLERANCE[dtype] * np.abs(wanted).max()
        np.testing.assert_allclose(result.numpy(), wanted, rtol=0, atol=tolerance)


@every_normalisation
def test_a_large_offset_costs_no_digits(normalise, device, dtype):
    offset = 2.0 ** np.finfo(dtype).nmant  # The steps are then single units in the last place.
    assert_normalises(normalise, offset + STEPS, by_hand(STEPS, UPSTREAM), device, dtype)


@every_normalisation
def test_a_constant_row_gives_exact_zeros_and_a_finite_gradient(normalise, device, dtype):
    expected = by_hand(np.zeros((1, 7)), UPSTREAM)
    assert_normalises(normalise, np.full((1, 7), 1000.1), expected, device, dtype)


@every_normalisation
def test_squares_beyond_the_dtype_do_not_overflow(normalise, device, dtype):
    scale = 2.0 ** (np.finfo(dtype).maxexp * 5 // 8)
    z, gradient = by_hand(STEPS, UPSTREAM, eps=0)
    assert_normalises(normalise, STEPS * scale, (z, gradient / scale), device, dtype)


def test_rms_norm_does_not_overflow(device, dtype):
    scale = 2.0 ** (np.finfo(dtype).maxexp * 5 // 8)
    y = F.rms_norm(wb.tensor([scale, -7 * scale], dtype=dtype, device=device), (2,))
    np.testing.assert_allclose(y.numpy(), [0.2, -1.4], rtol=TOLERANCE[dtype])


def test_means_count_past_the_range_of_float16(device, dtype):
    count = 70_000
    x = wb.zeros(count, 2, dtype=dtype, device=device, requires_grad=True)
    losses = [
        F.cross_entropy(x, wb.zeros(count, dtype=wb.int64, device=device)),
        F.mse_loss(x, wb.full_like(x, 3)),
        F.binary_cross_entropy_with_logits(x, wb.ones_like(x)),
    ]
    found = [loss.item() for loss in losses]
    np.testing.assert_allclose(found, [np.log(2), 9, np.log(2)], rtol=TOLERANCE[dtype])
    (sum(losses) * 1000).backward()
    expected = np.array([-0.5, 0.5]) / count + (-6 - 0.5) / (2 * count)
    np.testing.assert_allclose(x.grad[-1].numpy(), 1000 * expected, rtol=2 * TOLERANCE[dtype])


def test_float32_parameters_may_normalise_a_float16_input():
    weight = wb.tensor([2.0, 3.0], requires_grad=True)
    y = F.layer_norm(wb.tensor([1.0, 5.0], dtype=wb.float16), (2,), weight)
    y.sum().backward()
    assert (y.dtype, y.tolist(), weight.grad.dtype) == (wb.float16, [-2, 3], wb.float32)


def test_a_confident_prediction_keeps_its_tiny_loss_and_gradient(device):
    logit = wb.tensor(30.0, device=device, requires_grad=True)
    loss = F.binary_cross_entropy_with_logits(logit, wb.ones_like(logit))
    loss.backward()
    np.testing.assert_allclose([loss.item(), -logit.grad.item()], np.exp(-30), rtol=1e-5)


def test_a_certain_prediction_has_a_finite_gradient(device):
    p = wb.tensor([0.0, 0.0, 1.0], device=device, requires_grad=True)
    F.binary_cross_entropy(p, wb.tensor([0.0, 1.0, 0.0], device=device), reduction="sum").backward()
    np.testing.assert_allclose(p.grad.numpy(), [0, -1e12, 1e12], rtol=1e-6)


def test_pos_weight_can_be_learned():
    weight = wb.tensor([2.0], requires_grad=True)
    target = wb.tensor([1.0, 0.0])
    F.binary_cross_entropy_with_logits(wb.zeros(2), target, pos_weight=weight).backward()
    assert weight.grad.item() == pytest.approx(np.log(2) / 2)


def test_third_derivatives_match_pytorch():
    torch = pytest.importorskip("torch")

    def third(library, layer_norm):
        x = library.tensor(STEPS, requires_grad=True)
        y = library.nn.functional.gelu(layer_norm(x))
        for _ in range(3):
            (y,) = library.autograd.grad((y * library.tensor(UPSTREAM)).sum(), x, create_graph=True)
        return y.detach().numpy()

    expected = third(torch, lambda x: (x - x.mean()) / (x.var(correction=0) + 1e-5).sqrt())
    np.testing.assert_allclose(third(wb, lambda x: F.layer_norm(x, (7,))), expected, rtol=1e-10)


def test_dropout_drops_its_share_and_keeps_the_mean(device, dtype):
    wb.manual_seed(0)
    x = wb.ones(4000, dtype=dtype, device=device, requires_grad=True)
    y = F.dropout(x, 0.75)
    y.sum().backward()
    assert set(y.tolist()) == {0, 4}
    assert (y.numpy() == 0).mean() == pytest.approx(0.75, abs=0.02)
    assert x.grad.tolist() == y.tolist()


def test_one_seed_drops_the_same_elements_on_every_device(device):
    def dropped(device):
        wb.manual_seed(1)
        return [F.dropout(wb.ones(40, device=device)).tolist() for _ in range(2)]

    first, second = dropped(device)
    assert [first, second] == dropped("cpu")
    assert first != second


def test_dropout2d_drops_whole_channels():
    wb.manual_seed(0)
    sums = F.dropout2d(wb.ones(4, 8, 2, 3)).sum((2, 3))
    assert set(sums.flatten().tolist()) == {0, 12}


def test_attention_drops_weights_after_the_softmax():
    wb.manual_seed(0)
    found = F.scaled_dot_product_attention(wb.ones(9, 2), wb.ones(4, 2), wb.eye(4), dropout_p=0.5)
    assert set(found.flatten().tolist()) == {0, 0.5}


def test_a_causal_mask_joins_a_given_one():
    x, no_first_key = wb.zeros(3, 1), wb.tensor([[False, True, True]])
    found = F.scaled_dot_product_attention(x, x, wb.eye(3), no_first_key, is_causal=True)
    assert found.tolist() == [[0, 0, 0], [0, 1, 0], [0, 0.5, 0.5]]


def test_inplace_writes_through_a_view_and_keeps_the_gradient():
    x = wb.tensor([[-1.0, 2.0], [-3.0, 4.0]], requires_grad=True)
    y = x * 1
    F.leaky_relu(y[0], 0.5, inplace=True)
    y.sum().backward()
    assert (y.tolist(), x.grad.tolist()) == ([[-0.5, 2], [-3, 4]], [[0.5, 1], [1, 1]])
    with pytest.raises(RuntimeError, match="relu: a leaf"):
        F.relu(x, inplace=True)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: F.mse_loss(wb.ones(3, 1), wb.ones(3)), r"broadcast to \(3, 3\)"),
        (lambda: F.softmax(wb.ones(2, 3)), "dim=1"),
        (lambda: F.l1_loss(wb.ones(1), wb.ones(1), size_average=False), "reduction='sum'"),
    ],
)
def test_likely_mistakes_warn_at_the_users_line(call, message):
    with pytest.warns(UserWarning, match=message) as caught:
        call()
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("name", "saved", "call"),
    [
        ("Linear", ("input", "weight"), lambda x, w: F.linear(x, w(4, 3), w(4))),
        ("Convolution", ("input", "weight"), lambda x, w: F.conv2d(x, w(1, 2, 2, 2), w(1), 1, 1)),
        ("LayerNorm", ("input", "weight"), lambda x, w: F.layer_norm(x, (3,), w(3), w(3))),
        ("RmsNorm", ("input",), lambda x, w: F.rms_norm(x, (3,))),
        ("GroupNorm", ("input", "weight"), lambda x, w: F.group_norm(x, 2, w(2))),
        ("BatchNorm", ("input",), lambda x, w: F.batch_norm(x, None, None, training=True)),
        ("MaxPool", ("indices",), lambda x, w: F.max_pool2d(x, 2)),
        ("AvgPool", (), lambda x, w: F.avg_pool2d(x, 2)),
        ("Gelu", ("input",), lambda x, w: F.gelu(x)),
        ("Dropout", ("mask",), lambda x, w: F.dropout(x)),
        ("Embedding", ("input",), lambda x, w: F.embedding(wb.tensor([1]), w(2, 3))),
        ("NllLoss", ("target",), lambda x, w: F.nll_loss(w(1, 3), wb.tensor([1]))),
        ("MseLoss", ("input", "target"), lambda x, w: F.mse_loss(x, x.detach())),
    ],
)
def test_a_layer_is_one_node_with_a_formula(name, saved, call):
    def leaf(*shape):
        return wb.ones(shape, requires_grad=True)

    node = call(leaf(2, 2, 3, 3), leaf).grad_fn
    assert (node.name(), node.saved_tensors.names) == (f"{name}Backward", saved)
    assert {parent.name() for parent, _ in node.next_functions if parent} == {"AccumulateGrad"}
    assert node.formula().startswith("∂L/∂")

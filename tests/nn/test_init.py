import numpy as np
import pytest

import workbench as wb
from workbench.nn import init

SCHEMES = [
    ("uniform_", {"a": -1, "b": 3}),
    ("normal_", {"mean": 2, "std": 0.5}),
    ("trunc_normal_", {}),
    ("trunc_normal_", {"mean": 1, "std": 2, "a": 3, "b": 6}),
    ("constant_", {"val": 0.25}),
    ("zeros_", {}),
    ("ones_", {}),
    ("xavier_uniform_", {"gain": 2}),
    ("xavier_normal_", {}),
    ("kaiming_uniform_", {"a": 2}),
    ("kaiming_uniform_", {"mode": "fan_out", "nonlinearity": "relu"}),
    ("kaiming_normal_", {"nonlinearity": "tanh"}),
    ("orthogonal_", {"gain": 2}),
]


@pytest.mark.parametrize(("name", "options"), SCHEMES)
def test_each_scheme_has_pytorchs_distribution(name, options, torch):
    def quantiles(library):
        library.manual_seed(0)
        weight = library.nn.Parameter(library.full((100, 30, 3, 2), 9.0))
        assert getattr(library.nn.init, name)(weight, **options) is weight
        assert weight.is_leaf
        return np.quantile(weight.detach().numpy(), [0.02, 0.2, 0.5, 0.8, 0.98])

    expected = quantiles(torch)
    np.testing.assert_allclose(quantiles(wb), expected, atol=0.025 * np.ptp(expected))


@pytest.mark.parametrize("name", ["kaiming_normal_", "xavier_uniform_", "trunc_normal_"])
def test_a_generator_gives_the_same_values_on_every_device(name, device):
    found = [
        getattr(init, name)(wb.zeros(2, 3, device=d), generator=wb.Generator().manual_seed(4))
        for d in ("cpu", device)
    ]
    assert found[0].tolist() == found[1].tolist()


@pytest.mark.parametrize("shape", [(3, 5), (5, 3)])
def test_orthogonal_has_singular_values_equal_to_the_gain(shape):
    values = init.orthogonal_(wb.zeros(shape), gain=2).numpy()
    np.testing.assert_allclose(np.linalg.svdvals(values), 2, rtol=1e-6)


def test_a_view_or_data_fills_the_parameter():
    weight = wb.nn.Parameter(wb.zeros(2, 3))
    init.eye_(weight.data)
    init.constant_(weight[:, 2], 7)
    assert weight.tolist() == [[1, 0, 7], [0, 1, 7]]


@pytest.mark.parametrize(
    "name", ["linear", "conv2d", "sigmoid", "tanh", "relu", "selu", "leaky_relu"]
)
def test_gains_are_pytorchs(name, torch):
    for slope in (None, 0.2):
        assert init.calculate_gain(name, slope) == torch.nn.init.calculate_gain(name, slope)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: init.xavier_normal_(wb.zeros(3)), r"xavier_normal_: shape \(3,\)"),
        (lambda: init.kaiming_normal_(wb.zeros(2, 2), mode="in"), "mode is 'in'"),
        (lambda: init.calculate_gain("gelu"), "'gelu'"),
        (lambda: init.trunc_normal_(wb.zeros(2), a=1, b=0), "a < b"),
        (lambda: init.eye_(wb.zeros(2)), r"\(2,\)"),
    ],
)
def test_mistakes_are_named(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()

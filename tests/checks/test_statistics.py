"""`check_statistics`: right kernels pass, and broken ones do not."""

import numpy as np
import pytest

import workbench as wb
from tests.checks.rules import normal, with_constant_row

COLUMN_SCALES = np.array([1e-3, 0.1, 1, 30, 1e3])
TABLE = (3 + normal(100, 5)) * COLUMN_SCALES


def on_cpu(data=None, dtypes="float32", **settings):
    return wb.check_statistics(data, devices="cpu", dtypes=dtypes, **settings)


@pytest.mark.statistics
def test_the_kernels_pass_on_every_target(device, dtype):
    report = wb.check_statistics(normal(3, 4), dim=1, devices=device, dtypes=dtype)
    assert [(row.function, row.verdict) for row in report.rows] == [
        ("mean", "pass"),
        ("var", "pass"),
        ("std", "pass"),
    ]
    on_device = {row.references[0].verdict for row in report.rows}
    assert on_device <= ({"pass", "inconclusive"} if dtype == "float16" else {"pass"})


@pytest.mark.statistics
def test_a_kernel_with_the_wrong_divisor_fails_on_every_target(backend, dtype, monkeypatch):
    kernel = backend.moments_backward

    def slightly_off(upstream, *rest):
        return kernel(backend.binary("mul", upstream, 0.75), *rest)

    monkeypatch.setattr(backend, "moments_backward", slightly_off)
    report = wb.check_statistics(normal(4), devices=backend.name, dtypes=dtype)
    assert [row.verdict for row in report.rows] == ["pass", "fail", "fail"]
    assert report.rows[1].error == pytest.approx(0.25, abs=0.01)


@pytest.mark.parametrize("spoil", [lambda y: 1.001 * y, lambda y: np.nan * y])
def test_a_wrong_value_is_a_forward_mismatch(spoil, monkeypatch):
    backend = wb.zeros(1)._backend
    kernel = backend.mean
    monkeypatch.setattr(backend, "mean", lambda x, dims: spoil(kernel(x, dims)))
    report = on_cpu(TABLE, dim=0)
    assert report.rows[0].verdict == "fail"
    assert report.diagnosis.kind == "forward-mismatch"


def test_a_mistake_in_the_smallest_column_alone_fails(monkeypatch):
    backend = wb.zeros(1)._backend
    kernel, factors = backend.moments_backward, np.array([1.01, 1, 1, 1, 1], np.float32)
    monkeypatch.setattr(backend, "moments_backward", lambda *given: kernel(*given) * factors)
    assert [row.verdict for row in on_cpu(TABLE, dim=0).rows] == ["pass", "fail", "fail"]


def test_every_element_of_a_table_is_measured_sharply():
    x = TABLE.astype(np.float32).astype(np.float64)
    deviations = x - x.mean(0)
    slopes = [np.full(x.shape, 1 / 100), 2 * deviations / 99, deviations / (99 * x.std(0, ddof=1))]
    for row, slope in zip(on_cpu(TABLE, dim=0).rows, slopes, strict=True):
        truth = row.upstream[0] * slope
        assert row.verdict == "pass"
        assert (np.abs(row.numeric - truth) <= row.error_bar).all()
        assert (row.error_bar < 1e-7 * np.abs(truth).max(0)).all()
        np.testing.assert_allclose(row.analytic, truth, rtol=1e-5)


def test_overflow_in_float16_is_said_and_is_no_fail():
    mean, var, std = on_cpu(TABLE, dim=0, dtypes=wb.float16).rows
    assert (mean.verdict, var.verdict, std.verdict) == ("pass", "inconclusive", "pass")
    assert var.reason.startswith("1 of 5 outputs overflow float16")


@pytest.mark.parametrize(
    ("data", "dtype_name"),
    [
        (normal(2), "float32"),
        (1e-18 * normal(40), "float32"),
        (1e18 * normal(40), "float32"),
        (1e6 + normal(1000), "float32"),
        (1e-140 * normal(40), "float64"),
        (1e140 * normal(40), "float64"),
        (2.0**45 + np.array([0, 1, 3]), "float64"),
        (np.arange(6), "float32"),
    ],
)
def test_any_scale_and_offset_passes(data, dtype_name):
    assert on_cpu(data, dtype_name)


@pytest.mark.parametrize("count", [8, 100])
def test_a_constant_slice_is_a_kink_of_std_alone(count):
    report = on_cpu(with_constant_row(normal(3, count)), dim=1)
    assert report
    assert [row.kink_count for row in report.rows] == [0, 0, count]


@pytest.mark.parametrize(
    ("data", "settings", "advice"),
    [
        (normal(3), {"correction": 3}, "use a correction below 3"),
        (np.array(2.0), {}, "use a correction below 1"),
        (np.array([[1, 2, 4], [1, np.nan, 3]]), {"dim": 1}, "NaN and Inf in the data"),
    ],
)
def test_an_undefined_statistic_is_inconclusive(data, settings, advice):
    report = on_cpu(data, **settings)
    assert report.verdict == "inconclusive"
    assert advice in report.rows[1].advice


def test_rerun_changes_only_what_it_is_given():
    first = on_cpu(dim=(-1, 0), correction=0.5)
    second = first.rerun(dim=1, keepdim=True)
    assert first
    assert second
    assert (first.settings.shape, first.settings.dims) == ((4, 6, 8), (0, 2))
    assert (second.settings.dims, second.settings.correction) == ((1,), 0.5)
    assert [(row.dtype, row.upstream[0].shape) for row in second.rows] == [
        ("float32", (4, 1, 8))
    ] * 3


@pytest.mark.parametrize(
    ("data", "settings", "error", "message"),
    [
        (np.zeros((0, 3)), {}, ValueError, r"shape \(0, 3\)"),
        (["a"], {}, TypeError, "expected real numbers"),
        (normal(3), {"dim": 1}, IndexError, "dim 1 is out of range"),
        (normal(3), {"keepdim": 1}, TypeError, "keepdim must be True or False"),
        (normal(3), {"correction": np.nan}, TypeError, "correction must be a finite number"),
    ],
)
def test_bad_input_is_explained(data, settings, error, message):
    with pytest.raises(error, match=message):
        on_cpu(data, **settings)

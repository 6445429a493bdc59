"""Statistics of recorded tensors."""

import numpy as np
import pytest

from workbench.recording import Value, summary
from workbench.recording.summary import Summary, summarise


@pytest.mark.parametrize("block_size", [1, 4, 17, 1000])
def test_blocks_add_up_to_the_whole(backend, block_size, monkeypatch):
    monkeypatch.setattr(summary, "BLOCK_SIZE", block_size)
    values = np.random.default_rng(0).normal(100, 3, (3, 2, 5)).astype(np.float32)
    values[0, 0, 1], values[1, 1, 3], values[2, 0, :2] = 0, -np.inf, np.nan
    found = summarise(Value.on_device(backend.from_host(values), backend))
    finite = values[np.isfinite(values)].astype(np.float64)
    assert (found.min, found.max) == (0, finite.max())
    assert (found.mean, found.std) == pytest.approx((finite.mean(), finite.std(ddof=1)), rel=1e-12)
    assert (found.zeros, found.nans, found.infs, found.first_non_finite) == (1, 2, 1, (1, 1, 3))


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (np.zeros((0, 3)), Summary()),
        (np.float32(2.5), Summary(2.5, 2.5, 2.5, None)),
        (np.array(np.nan), Summary(nans=1, first_non_finite=())),
        (np.array([False, False]), Summary(0, 0, 0, 0, zeros=2)),
        (np.array([-3, 0, 3]), Summary(-3, 3, 0, pytest.approx(3), zeros=1)),
        (np.array([-1e300, 0, 1e300]), Summary(-1e300, 1e300, 0, pytest.approx(1e300), zeros=1)),
    ],
)
def test_edge_cases(values, expected):
    assert summarise(Value.on_host(values)) == expected

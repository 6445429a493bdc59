"""NIST's univariate reference datasets, against exact arithmetic on the stored inputs."""

import numpy as np
import pytest

import workbench as wb
from benchmarks.accuracy import read_univariate
from tests.backends.exact_statistics import exact_row
from tests.nist import nist_folder

pytestmark = pytest.mark.statistics

SIZES = {
    "Lew": 200, "Lottery": 218, "Mavro": 50, "Michelso": 100, "PiDigits": 5000,
    "NumAcc1": 3, "NumAcc2": 1001, "NumAcc3": 1001, "NumAcc4": 1001,
}  # fmt: skip
DIGITS = {"float32": 6, "float64": 14}


@pytest.mark.parametrize("name", SIZES)
def test_correct_digits(backend, name):
    data = read_univariate(nist_folder() / "univariate" / f"{name}.txt")
    assert data.shape == (SIZES[name],)
    for dtype in DIGITS.keys() & {supported.name for supported in backend.dtypes}:
        values = data.astype(dtype)
        (mean, var, std), _ = exact_row(values, len(values) - 1)
        three_columns = np.stack([values] * 3, axis=1)
        for table, dim in ((values, None), (three_columns, 0), (three_columns.T, 1)):
            x = wb.tensor(table, device=backend.name)
            results = (x.mean(dim), x.var(dim), x.std(dim), *x.var_mean(dim), *x.std_mean(dim))
            for result, exact in zip(results, (mean, var, std, var, mean, std, mean), strict=True):
                got = result.numpy().astype(np.float64)
                np.testing.assert_allclose(got, exact, rtol=10.0 ** -DIGITS[dtype])

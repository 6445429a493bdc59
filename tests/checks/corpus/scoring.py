"""Running the checker on an example."""

from unittest import mock

import numpy as np

import workbench as wb
from tests.checks.corpus.example import Example
from workbench.checks import Row


def checked(
    example: Example, dtype: str, device: str = "cpu", seed: int = 0, alone: bool = False
) -> Row:
    """The row that `gradcheck` gives with its defaults. If `alone`, float64 is refused."""
    function = example.function("workbench", only=dtype if alone else None)
    with np.errstate(over="ignore"):  # Some of the data is too large for float16.
        inputs = example.inputs("workbench", dtype, device, seed)
    # Naming the mistake comes after the verdict, and has tests of its own.
    with mock.patch("workbench.checks.functions.diagnose", return_value=None):
        return wb.gradcheck(function, *inputs, seed=seed).rows[0]


def breaks_its_promise(example: Example, row: Row, seed: int = 0) -> bool:
    """Whether it passed although its true error is above the stated resolution."""
    if row.verdict != "pass":
        return False
    errors = example.true_error(row.dtype, row.upstream[0], seed)
    return any(e > found.resolution for e, found in zip(errors, row.comparisons, strict=True))

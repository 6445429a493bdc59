"""Correct digits of mean, var and std on NIST's univariate reference datasets.

Each result is compared with exact arithmetic on the stored inputs. The table gives the fewest
digits over the three functions and the nine sets.
"""

import argparse
import math
import re
import statistics
from collections.abc import Callable
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import workbench as wb
from workbench.backends.registry import get_backend

Values = NDArray[np.floating[Any]]


def read_univariate(file: Path) -> Values:
    """The headers differ, but only data lines hold nothing except one number."""
    return np.array(re.findall(r"^\s*(-?\d+\.?\d*)\s*$", file.read_text(), re.MULTILINE), float)


def fewest_digits(convert: Callable[[Values], Any], sets: list[Values], **correction: int) -> float:
    worst = 1e-17
    for values in sets:
        exact, x = [Fraction(float(value)) for value in values], convert(values)
        expected = statistics.mean(exact), statistics.variance(exact), statistics.stdev(exact)
        found = x.mean(), x.var(**correction), x.std(**correction)
        for got, right in zip(found, map(Fraction, expected), strict=True):
            worst = max(worst, abs(Fraction(float(got)) - right) / (abs(right) or 1))
    return max(-math.log10(worst), 0)


def main() -> None:
    import jax
    import torch

    jax.config.update("jax_enable_x64", True)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder that holds Lew.txt and the others")
    files = sorted(parser.parse_args().folder.glob("*.txt"))
    sets = [values for values in map(read_univariate, files) if values.size]
    if not sets:
        parser.error("that folder holds no data sets; name the one with Lew.txt in it")
    print(f"{len(sets)} sets")
    for dtype in map(np.dtype, ("float32", "float64")):
        stored = [values.astype(dtype) for values in sets]
        for backend in map(get_backend, wb.devices()):
            if dtype in backend.dtypes:
                digits = fewest_digits(partial(wb.tensor, device=backend.name), stored)
                print(f"{dtype} {digits:5.1f}  {backend.name}: {backend.hardware}")
        print(f"{dtype} {fewest_digits(torch.tensor, stored):5.1f}  PyTorch {torch.__version__}")
        print(
            f"{dtype} {fewest_digits(jax.numpy.array, stored, ddof=1):5.1f}  JAX {jax.__version__}"
        )
        print(f"{dtype} {fewest_digits(np.array, stored, ddof=1):5.1f}  NumPy {np.__version__}")


if __name__ == "__main__":
    main()

"""The Taylor series behind the transcendental functions, written out in Horner's form."""

from collections.abc import Callable
from math import factorial
from typing import NamedTuple


class Series(NamedTuple):
    """Each length takes the error below a rounding, on the range that the kernels reduce to."""

    coefficient: Callable[[int], float]
    single_terms: int
    double_terms: int


SERIES = {
    # exp(x) = 1 + x + x²·P(x), for |x| ≤ ln(2)/2
    "exp_series": Series(lambda n: 1 / factorial(n + 2), 7, 13),
    # 2·atanh(x) = 2x + x³·P(x²), for |x| ≤ 3 − 2√2
    "log_series": Series(lambda n: 2 / (2 * n + 3), 5, 11),
    # sin(x) = x + x³·P(x²) and cos(x) = 1 + x²·P(x²), for |x| ≤ π/4
    "sin_series": Series(lambda n: (-1) ** (n + 1) / factorial(2 * n + 3), 4, 8),
    "cos_series": Series(lambda n: (-1) ** (n + 1) / factorial(2 * n + 2), 5, 9),
    # atan(x) = x + x³·P(x²), for |x| ≤ tan(π/8)
    "atan_series": Series(lambda n: (-1) ** (n + 1) / (2 * n + 3), 9, 20),
    # erf(x)·√π/2 = x·P(x²), for |x| ≤ 1.25
    "erf_series": Series(lambda n: (-1) ** n / (factorial(n) * (2 * n + 1)), 13, 22),
}


def series_source(double: bool) -> str:
    functions = []
    for name, series in SERIES.items():
        last = (series.double_terms if double else series.single_terms) - 1
        # Value(...) gives the literal its type. Without one it would be rounded to f32.
        steps = [f"var total = Value({series.coefficient(last)!r});"]
        steps += [f"total = total * x + {series.coefficient(n)!r};" for n in reversed(range(last))]
        functions.append(f"fn {name}(x: Value) -> Value {{ {' '.join(steps)} return total; }}")
    return "\n".join(functions)

"""The inputs that answers are tried on."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from workbench.autograd.variable import is_tensor

Arrays: TypeAlias = Sequence[NDArray[Any]]
Interval: TypeAlias = tuple[float, float]
Domain: TypeAlias = Interval | Sequence[Interval | None] | None

MOST_ELEMENTS = 100_000  # A heuristic: a student should not wait long for a verdict.
# A few values may all fall on one side of a branch, so small inputs are drawn several times.
ENOUGH_ELEMENTS, MOST_DRAWS = 12, 8


@dataclass(frozen=True)
class Setting:
    """In place of a shape, an argument that is passed as it is, such as `Setting(0.1)`."""

    value: Any


def settings_in(call: Sequence[Any]) -> dict[int, Any]:
    """By position. A dict, a text or None cannot be a shape, so it needs no `Setting`."""
    return {
        position: each.value if isinstance(each, Setting) else each
        for position, each in enumerate(call)
        if each is None or isinstance(each, Setting | Mapping | str)
    }


def draw_inputs(calls: Sequence[Sequence[Any]], domain: Domain, seed: int) -> list[Arrays]:
    """Each of `calls` has a shape or an array for each input. Floats are exact in float32."""
    rng, drawn = np.random.default_rng(seed), list[Arrays]()
    intervals, settings = _intervals(domain, len(calls[0])), settings_in(calls[0])
    for call in calls:
        if not isinstance(call, tuple | list) or len(call) != len(intervals):
            raise ValueError(
                f"Exercise: each entry of also must list {len(intervals)} shapes, one for each "
                f"input, as in also=[{list(calls[0])!r:.60}]; got {call!r:.60}"
            )
        if repr(settings_in(call)) != repr(settings):
            raise ValueError(
                "Exercise: each entry of also must repeat the settings unchanged; make another "
                "exercise for other settings"
            )
        pairs = [x for at, x in enumerate(zip(call, intervals, strict=True)) if at not in settings]
        sizes = [math.prod(_shape(each)) for each, _ in pairs if not _is_array(each)]
        if sum(sizes) > MOST_ELEMENTS:
            raise ValueError(
                f"Exercise: the inputs have {sum(sizes):,} elements, and {MOST_ELEMENTS:,} is the "
                "most; small shapes such as (3, 5) show a mistake just as well"
            )
        for _ in range(min(math.ceil(ENOUGH_ELEMENTS / min(sizes, default=math.inf)), MOST_DRAWS)):
            drawn.append([_values(*each, rng) for each in pairs])
        if not sizes:
            drawn.append([_values(each, None, rng) for each, _ in pairs])
    return drawn


def free_inputs(call: Sequence[Any]) -> list[bool]:
    """An array beside a shape is held fixed, as a target is, unless it requires grad."""
    call = [x for position, x in enumerate(call) if position not in settings_in(call)]
    marked = [not _is_array(x) or getattr(x, "requires_grad", False) for x in call]
    return marked if any(marked) else [np.asarray(x).dtype.kind == "f" for x in call]


def with_floats_in(dtype: str, arrays: Arrays) -> Arrays:
    return [x.astype(dtype if x.dtype.kind == "f" else x.dtype) for x in arrays]


def _is_array(given: object) -> bool:
    return is_tensor(given) or isinstance(given, np.ndarray)


def _shape(given: Any) -> tuple[int, ...]:
    lengths = given if isinstance(given, tuple | list) else [given]
    if not all(isinstance(n, Integral) and int(n) > 0 for n in lengths):
        raise TypeError(
            f"Exercise: expected a shape such as (3, 5), or an array, for each input; got "
            f"{given!r:.60}. Give any other argument as workbench.grading.Setting(value)"
        )
    return tuple(map(int, lengths))


def _values(given: Any, interval: Interval | None, rng: np.random.Generator) -> NDArray[Any]:
    if _is_array(given):
        return with_floats_in("float64", [np.asarray(given)])[0]
    shape = _shape(given)
    values = rng.normal(size=shape) if interval is None else rng.uniform(*interval, shape)
    return np.asarray(values, np.float32).astype(np.float64)


def _intervals(domain: Any, count: int) -> list[Interval | None]:
    intervals = [domain] * count if domain is None or _is_interval(domain) else domain
    if not (
        isinstance(intervals, tuple | list)
        and len(intervals) == count
        and all(each is None or _is_interval(each) for each in intervals)
    ):
        raise ValueError(
            "Exercise: domain must be (low, high) with finite low < high, or a list with such a "
            f"pair or None for each of the {count} inputs; got {domain!r:.60}"
        )
    return list(intervals)


def _is_interval(given: object) -> bool:
    return (
        isinstance(given, tuple | list)
        and len(given) == 2
        and all(isinstance(end, Real) and math.isfinite(end) for end in given)
        and given[0] < given[1]
    )

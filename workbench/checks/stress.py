"""`stress_check`: choosing the inputs for a check, and shrinking one that reveals a problem."""

import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, islice
from typing import Any, Literal

import numpy as np

from workbench.backends.protocol import Shape
from workbench.basics.dtypes import DTypeLike
from workbench.basics.placement import DeviceLike
from workbench.checks.functions import gradcheck
from workbench.checks.options import read_dtypes, read_seed
from workbench.checks.report import Cause, Obstacle, Problem, Report, StressReport
from workbench.checks.stress_inputs import DOMAINS, PLAIN, TWISTS, Recipe
from workbench.frameworks import KEYS, framework_named

LONG, LONGEST = 1000, 20_000  # Heuristics: lengths at which a running sum starts to drift.
MOST_ELEMENTS = 40_000  # A heuristic: each of the many checks must stay short.
NOTABLE_ROUNDING = 1e-3  # A heuristic: fewer than three right digits are worth a report.
MEANINGS: dict[Cause, str] = {
    "formula": "The formula is wrong",
    "not-finite": "The backward pass gives NaN, in float64 too",
    "rounding": "The formula is right in float64, but rounding or overflow spoils it",
}


def stress_check(
    f: Callable[..., Any],
    *shapes: int | Sequence[int],
    backward: Callable[..., Any] | None = None,
    library: Literal["workbench", "torch", "jax"] = "workbench",
    device: DeviceLike | None = None,
    dtype: DTypeLike = "float32",
    order: int = 1,
    seed: int = 0,
) -> StressReport:
    """Check `f` on inputs that tend to reveal mistakes, given one shape for each of its inputs.

    It tries these shapes, shorter and longer ones, offsets, scales, constant rows and ties. The
    report is that of the smallest input that shows a problem, and `code` makes that input again.
    """
    if library not in KEYS:
        raise ValueError(
            f'stress_check: library must be "workbench", "torch" or "jax", got {library!r:.60}'
        )
    given = _read_shapes(shapes)
    (host_dtype,) = read_dtypes("stress_check", [dtype])
    seed = read_seed("stress_check", seed)
    checker = _Checker(f, backward, library, None if device is None else str(device), order, seed)

    for domain in DOMAINS:
        plain = Recipe(given, domain, PLAIN, host_dtype, seed)
        first = checker.check(plain)  # An error on the shapes as given is the caller's to see.
        if first.rows[0].obstacle is not Obstacle.OUTPUTS_NOT_FINITE:
            break

    found: dict[Cause, Problem] = {}
    verdicts = []
    for recipe in dict.fromkeys(_recipes(plain)):
        report = first if recipe == plain else checker.attempt(recipe)
        if report is None:
            continue
        verdicts.append(report.verdict)
        if (cause := checker.cause(recipe, report)) and cause not in found:
            found[cause] = checker.shrunk(recipe, report, cause)
        if "formula" in found:
            break
    problems = tuple(found[cause] for cause in MEANINGS if cause in found)
    shown = problems[0].report if problems else first
    return StressReport(
        shown.rows,
        shown.diagnosis,
        problems=problems,
        tried=len(verdicts),
        passed=verdicts.count("pass"),
    )


def _read_shapes(given: Sequence[Any]) -> tuple[Shape, ...]:
    shapes = tuple(tuple(each) if isinstance(each, tuple | list) else (each,) for each in given)
    lengths = [length for shape in shapes for length in shape]
    if not shapes or not all(isinstance(n, int | np.integer) and n > 0 for n in lengths):
        raise TypeError(
            f"stress_check: expected a shape with no 0 for each input, got {given!r:.80}; "
            "write stress_check(f, (4, 8)), and fix any other argument with a lambda"
        )
    return tuple(tuple(map(int, shape)) for shape in shapes)


def _recipes(plain: Recipe) -> Iterator[Recipe]:
    """Equal lengths change together, since they may have to match, as in a matrix product."""
    shapes = plain.shapes
    lengths = sorted({length for shape in shapes for length in shape} - {1}, reverse=True)
    short = _resized(shapes, dict.fromkeys(lengths, 2))
    for each in dict.fromkeys([shapes, short]):
        yield from (replace(plain, shapes=each, twist=twist) for twist in TWISTS)
    for longer, twists in ((LONG, TWISTS[:4]), (LONGEST, TWISTS[:2])):
        for length in lengths[:4]:  # A heuristic, to bound the number of checks.
            if long := _stretched(shapes, length, longer):
                yield from (replace(plain, shapes=long, twist=twist) for twist in twists)


def _stretched(shapes: tuple[Shape, ...], length: int, longer: int) -> tuple[Shape, ...] | None:
    """With `length` made `longer`, or as long as is affordable."""
    while longer > length:
        stretched = _resized(shapes, {length: longer})
        if max(map(math.prod, stretched)) <= MOST_ELEMENTS:
            return stretched
        longer //= 2
    return None


def _resized(shapes: Sequence[Shape], lengths: dict[int, int]) -> tuple[Shape, ...]:
    return tuple(tuple(lengths.get(length, length) for length in shape) for shape in shapes)


def _smaller(shapes: tuple[Shape, ...]) -> Iterator[tuple[Shape, ...]]:
    """The boldest steps first: all the dims of one length together, then two of them, then one."""
    lengths = [length for shape in shapes for length in shape]
    for length in sorted(set(lengths), reverse=True):
        equal = [dim for dim, each in enumerate(lengths) if each == length]
        for dims in (equal, *combinations(equal, 2), *combinations(equal, 1)):
            for shorter in _below(length):
                changed = (shorter if dim in dims else each for dim, each in enumerate(lengths))
                yield tuple(tuple(islice(changed, len(shape))) for shape in shapes)


def _below(length: int) -> list[int]:
    return [shorter for shorter in (1, 2, 3, 4, 8, 16, 64, 256, 1024, 4096) if shorter < length]


@dataclass(frozen=True)
class _Checker:
    function: Callable[..., Any]
    backward: Callable[..., Any] | None
    library: str
    device: str | None
    order: int
    seed: int

    def check(self, recipe: Recipe, wide: bool = False) -> Report:
        inputs, framework = recipe.arrays(), framework_named(self.library)
        if framework.converter:
            inputs = list(map(framework.from_data, inputs))
        return gradcheck(
            self.function,
            *inputs,
            backward=self.backward,
            devices="cpu" if wide else self.device,
            dtypes="float64" if wide else recipe.dtype,
            order=self.order,
            seed=self.seed,
        )

    def attempt(self, recipe: Recipe, wide: bool = False) -> Report | None:
        try:
            return self.check(recipe, wide)
        except Exception:  # The function was not made for this shape or these values.
            return None

    def cause(self, recipe: Recipe, report: Report) -> Cause | None:
        """Rounding shrinks in float64, and a wrong formula stays."""
        is_off = any(
            row.error > NOTABLE_ROUNDING or row.obstacle is Obstacle.OUTPUTS_OVERFLOW
            for row in report.rows
        )
        if report or not (report.verdict == "fail" or is_off or _has_nan(report)):
            return None
        wide = self.attempt(recipe, wide=True)
        if report.verdict == "fail":
            # The check itself has told the two apart. A device may have a formula of its own.
            is_right_when_wide = wide and self.device in (None, "cpu")
            return "rounding" if is_right_when_wide else "formula"
        if wide is not None and _has_nan(wide):
            return "not-finite"
        return "rounding" if wide else None

    def shrunk(self, recipe: Recipe, report: Report, cause: Cause) -> Problem:
        """The smallest input found that shows the same problem, with the same diagnosis."""
        kind = report.diagnosis.kind if report.diagnosis else "unknown"
        seen, candidates = {recipe.shapes}, _smaller(recipe.shapes)
        while shapes := next((each for each in candidates if each not in seen), None):
            seen.add(shapes)
            smaller = replace(recipe, shapes=shapes)
            found = self.attempt(smaller)
            if found is None or kind not in ("unknown", found.diagnosis and found.diagnosis.kind):
                continue
            if self.cause(smaller, found) == cause:
                recipe, report, candidates = smaller, found, _smaller(shapes)
        return Problem(
            cause, f"{MEANINGS[cause]}. It shows on {recipe}.", self.code(recipe), report
        )

    def code(self, recipe: Recipe) -> str:
        count = len(recipe.shapes)
        names = ["x"] if count == 1 else [f"x{position}" for position in range(count)]
        imports, inputs = ["import numpy as np", "import workbench as wb"], names
        if converting := framework_named(self.library).converter:
            module, converter = converting
            imports.insert(1, f"import {module}")
            inputs = [f"{module}.{converter}({name})" for name in names]
        options = {
            "backward": self.backward and _name_in_code(self.backward, "backward"),
            "devices": self.device and repr(self.device),
            "dtypes": self.library == "jax" and repr(recipe.dtype.name),  # It may round the input.
            "order": self.order != 1 and self.order,
            "seed": self.seed,
        }
        keywords = [f"{name}={value}" for name, value in options.items() if value]
        call = ", ".join([_name_in_code(self.function, "f"), *inputs, *keywords])
        lines = [*recipe.code(names), f"report = wb.gradcheck({call})", "print(report)"]
        return "\n".join([*imports, "", *lines])


def _has_nan(report: Report) -> bool:
    """In the gradient of a finite value. Inf is left out: it is the true slope of sqrt at 0."""
    rows = [row for row in report.rows if row.obstacle in (None, Obstacle.KINKS)]
    return any(np.isnan(each.analytic).any() for row in rows for each in row.comparisons)


def _name_in_code(function: Callable[..., Any], fallback: str) -> str:
    """What the user is likely to call it."""
    name: str = getattr(function, "__name__", "")
    if inspect.isclass(owner := getattr(function, "__self__", None)):
        return f"{owner.__name__}.{name}"
    is_users = inspect.isfunction(function) and not function.__module__.startswith("workbench")
    return name if is_users and name.isidentifier() else fallback

"""A report as text. The checker's own words are ASCII, so that any terminal can print them."""

from __future__ import annotations

import math
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from workbench.checks.report import Diagnosis, Report, Row

WIDTH = 100  # A wide terminal, or a notebook's cell.
MOST_NAMED = 8  # A missing device's remark is about every function.
HEADINGS = ("function", "device", "dtype", "verdict", "error", "resolution", "decided by")


def as_text(report: Report, compact: bool = False) -> str:
    """With `compact`, a function has one line, with a column for each device and dtype."""
    ran = [row for row in report.rows if row.verdict != "unavailable"]
    table = _grid(ran) if compact else [HEADINGS, *map(_cells, ran)]
    parts = [
        [title_of(report)],
        _aligned(table) if ran else ["Nothing could be run."],
        list(dict.fromkeys(f"{row.device}: {hardware_of(row)}" for row in ran)),
        list(_remarks(report.rows)),
        list(_diagnosis(report.diagnosis)) if report.diagnosis else [],
    ]
    return "\n\n".join("\n".join(lines) for lines in parts if lines)


def title_of(report: Report) -> str:
    return f"Gradient check: {report.verdict} ({tally(report.rows)})"


def tally(rows: Sequence[Row]) -> str:
    counts = Counter(row.verdict for row in rows)
    return ", ".join(f"{count} {verdict}" for verdict, count in counts.items())


def hardware_of(row: Row) -> str:
    return row.hardware + " (software, not a GPU)" * row.is_software


def _aligned(table: Sequence[Sequence[str]]) -> list[str]:
    """One line for each row of cells, in columns."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["  ".join(map(str.ljust, cells, widths)).rstrip() for cells in table]


def _cells(row: Row) -> tuple[str, ...]:
    reference = f"{row.decided_by.device} {row.decided_by.dtype}" if row.decided_by else "-"
    sizes = [f"{size:.1e}" if math.isfinite(size) else "-" for size in (row.error, row.resolution)]
    return row.function, row.device, row.dtype, row.verdict, *sizes, reference


def _grid(rows: Sequence[Row]) -> list[tuple[str, ...]]:
    verdicts = {(row.function, row.device, row.dtype): row.verdict for row in rows}
    places = list(dict.fromkeys((row.device, row.dtype) for row in rows))
    return [
        ("", *(device for device, _ in places)),
        ("function", *(dtype for _, dtype in places)),
        *(
            (function, *(verdicts.get((function, *place), "-") for place in places))
            for function in dict.fromkeys(row.function for row in rows)
        ),
    ]


def _remarks(rows: Sequence[Row]) -> Iterator[str]:
    """Each reason or note once, after the rows that it is about."""
    about: dict[str, list[Row]] = {}
    for row in rows:
        if row.reason:
            about.setdefault(f"{row.verdict}: {row.reason}. {row.advice}.", []).append(row)
        for note in row.notes:
            about.setdefault(f"note: {note}.", []).append(row)
    for remark, group in about.items():
        functions, devices, dtypes = (
            "/".join(dict.fromkeys(getattr(row, key) for row in group))
            for key in ("function", "device", "dtype")
        )
        if (count := functions.count("/") + 1) > MOST_NAMED:
            functions = f"{count} functions"
        yield _wrapped(f"{functions} on {devices} in {dtypes}, {remark}")


def _diagnosis(found: Diagnosis) -> Iterator[str]:
    yield _wrapped(f"Diagnosis ({found.kind}): {found.message}")
    if found.module:
        yield f"    in module {found.module}"
    if found.source:
        yield f"    {found.source.file}:{found.source.line}: {found.source.text}".rstrip()


def _wrapped(text: str) -> str:
    return textwrap.fill(text, WIDTH, subsequent_indent="    ", break_on_hyphens=False)

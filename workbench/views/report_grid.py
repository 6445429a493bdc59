"""A report's rows arranged as a table, for the live view and for its saved picture alike."""

from collections.abc import Sequence
from typing import NamedTuple

from workbench.checks.report import Row
from workbench.checks.table import hardware_of
from workbench.recording.wording import device_label


class Column(NamedTuple):
    device: str
    dtype: str  # "" in the one column of a device on which nothing could run.


class Line(NamedTuple):
    function: str
    cells: list[int | None]  # For each column, a position among the report's rows.


class Grid(NamedTuple):
    columns: list[Column]
    lines: list[Line]
    devices: dict[str, str]  # What each device is, or why it is missing and how to get it.


def arrange(rows: Sequence[Row]) -> Grid:
    labels = device_labels(rows)
    by_device = {labels[name]: [row for row in rows if row.device == name] for name in labels}
    running = {row.device for row in rows if row.verdict != "unavailable"}

    def column_of(row: Row) -> Column:
        return Column(labels[row.device], row.dtype if row.device in running else "")

    columns = list(dict.fromkeys(column_of(row) for own in by_device.values() for row in own))
    positions: dict[str, dict[Column, int]] = {}
    for position, row in enumerate(rows):
        positions.setdefault(row.function, {}).setdefault(column_of(row), position)
    lines = [
        Line(function, [found.get(c) for c in columns]) for function, found in positions.items()
    ]
    return Grid(columns, lines, {device: _describe(own) for device, own in by_device.items()})


def device_labels(rows: Sequence[Row]) -> dict[str, str]:
    software = {row.device for row in rows if row.is_software}
    return {row.device: device_label(row.device, row.device in software) for row in rows}


def sentences(*parts: str) -> str:
    return " ".join(f"{part.rstrip('.')}." for part in parts if part)


def _describe(rows: list[Row]) -> str:
    ran = next((row for row in rows if row.verdict != "unavailable"), None)
    if ran is None:
        return sentences(f"Unavailable: {rows[0].reason}", rows[0].advice)
    return hardware_of(ran)

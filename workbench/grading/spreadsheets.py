"""Reading a table from a CSV file, as a spreadsheet or a platform saved it."""

import csv
import io
import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import NamedTuple

from workbench.grading.text import decoded

MOST_MEGABYTES = 20  # A heuristic: thousands of students by hundreds of columns.
DELIMITERS = ",;\t|"


class SheetError(Exception):
    """A roster or gradebook cannot be used. The message says why, and what to do."""


class Sheet(NamedTuple):
    path: Path
    header: list[str]
    rows: list[list[str]]  # Each is as long as the header.

    def column(self, *titles: str) -> int | None:
        """The first of these that it has, whatever the case and spacing."""
        keys = list(map(title_key, self.header))
        return next((keys.index(key) for key in map(title_key, titles) if key in keys), None)

    def cell(self, row: list[str], *titles: str) -> str:
        return "" if (column := self.column(*titles)) is None else row[column]


def title_key(title: str) -> str:
    return re.sub(r"[\W_]", "", title.casefold())


def read_sheet(path: Path, score: Callable[[Collection[str]], int], wanted: str) -> Sheet:
    """The header is the row whose `title_key`s score best, and the delimiter is what gives it."""
    text = _text_of(path)
    best, found = (0, 0), None
    for delimiter in DELIMITERS:
        try:
            reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            rows = [[" ".join(cell.split()) for cell in row] for row in reader]
        except csv.Error:
            continue
        for number, row in enumerate(rows):
            if (rank := (score(list(map(title_key, row))), -number)) > best and rank[0]:
                best, found = rank, (row, rows[number + 1 :])
    if found is None:
        raise SheetError(f"{path} has no header row with {wanted}; add one, in English")
    header, rows = found
    width = len(header)
    if width == 1:  # Unquoted, the comma in "Last, First" is no delimiter.
        rows = [[", ".join(filter(None, row))] for row in rows]
    rows = [(row + [""] * width)[:width] for row in rows]
    return Sheet(path, header, [row for row in rows if any(row) and row != header])


def read_number(text: str, what: str) -> float:
    """With either decimal sign. 1,000 could be two numbers, and is refused."""
    if not re.fullmatch(r"\d+([.,](\d\d?|\d{4,}))?|\d{1,3}(,\d{3}\.|[. ]\d{3},)\d+", text):
        raise SheetError(f"{what} is {text!r:.40}; write it as a plain number, such as 10 or 7.5")
    whole, _, fraction = text.replace(",", ".").rpartition(".")
    return float(f"{re.sub(r'[. ]', '', whole)}.{fraction}" if whole else fraction)


def _text_of(path: Path) -> str:
    try:
        if not path.is_file():
            raise SheetError(f"{path} is not a file; give a CSV file")
        if path.stat().st_size > MOST_MEGABYTES * 2**20:
            raise SheetError(f"{path} is larger than {MOST_MEGABYTES} MB; keep only this class")
        data = path.read_bytes()
    except OSError as error:
        raise SheetError(f"{path} cannot be read: {error.strerror}") from error
    is_workbook = path.suffix.lower() in (".xls", ".xlsx", ".ods", ".numbers")
    if is_workbook or (text := decoded(data)) is None:
        raise SheetError(f"{path} is not text; save it as CSV")
    return text

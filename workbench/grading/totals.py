"""One mark for each student and exercise, and each student's total."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from workbench.grading.gradebook import Result
from workbench.grading.platforms import Identity
from workbench.grading.roster import Member, Roster
from workbench.grading.students import Student


class Mark(NamedTuple):
    exercise: str
    earned: float | None  # None is for a person to decide.
    possible: float
    verdict: str
    hint: str
    files: tuple[str, ...]


class Total(NamedTuple):
    student: Identity
    marks: Sequence[Mark]  # Empty for one who handed in nothing.
    is_late: bool = False
    member: Member | None = None  # Their entry in the roster.

    @property
    def name(self) -> str:
        return self.member.name if self.member else self.student.name

    @property
    def so_far(self) -> float:
        return sum(mark.earned or 0 for mark in self.marks)

    @property
    def is_decided(self) -> bool:
        return bool(self.marks) and all(mark.earned is not None for mark in self.marks)


def totals_of(
    students: Sequence[Student],
    results: Sequence[Result],
    points: Mapping[str, float],
    roster: Roster | None,
) -> list[Total]:
    rows = defaultdict(list)
    for result in results:
        rows[result.student, result.exercise].append(result)
    members = roster.match([each.identity for each in students]) if roster else {}
    totals = []
    for each in students:
        label = each.identity.label
        marks = [_mark(rows[label, exercise], worth) for exercise, worth in points.items()]
        member = members.get(label)
        is_late = each.is_late or bool(member and member.is_late)
        totals.append(Total(each.identity, marks, is_late, member))
    present = set(map(id, members.values()))
    for member in roster.members if roster else ():
        if id(member) not in present:
            totals.append(Total(Identity("", member.name, id=member.id), (), member=member))
    return totals


def figure(points: float) -> str:
    """To the two decimals that the platforms keep."""
    return f"{points:.2f}".rstrip("0").rstrip(".")


def _mark(rows: Sequence[Result], possible: float) -> Mark:
    """An untouched copy of the handout is no second attempt."""
    rows = [row for row in rows if row.verdict != "not attempted"] or rows
    first, files = rows[0], tuple(row.file for row in rows)
    if len({row.score for row in rows}) > 1:
        each = "; ".join(f"{row.file}: {row.verdict}" for row in rows)
        hint = f"Several files define the answer, and it is not clear which counts. {each}."
        return Mark(first.exercise, None, possible, "files disagree", hint, files)
    earned = None if first.score is None else first.score * possible
    return Mark(first.exercise, earned, possible, first.verdict, first.hint, files)

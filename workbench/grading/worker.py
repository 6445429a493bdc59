"""The process in which one submission runs.

It appends a line of JSON to the journal at each step, so that what it had found, and where it was,
are known however it ends. Whatever the submission prints goes nowhere.
"""

import difflib
import itertools
import json
import os
import re
import shutil
import sys
from contextlib import chdir, suppress
from pathlib import Path
from typing import Any

from workbench.checks.side_effects import describe
from workbench.grading.cells import Cell, UnreadableError, defines, read_cells
from workbench.grading.execution import SubmissionRun
from workbench.grading.exercise import Exercise, already_tested
from workbench.grading.exercise_file import load_exercises
from workbench.grading.submissions import files_in

MOST_BYTES_COPIED = 100 * 2**20  # A heuristic: modules and small data, but no whole data set.
MOST_MISHAPS = 3  # In the notes. Later ones tend to follow from the first.


class Journal:
    def __init__(self, path: str) -> None:
        self._path, self._pid = path, os.getpid()

    def write(self, **entry: Any) -> None:
        if os.getpid() != self._pid:  # The submission forked, and its copy ran on to here.
            os._exit(0)
        with open(self._path, "a", encoding="ascii") as stream:
            stream.write(json.dumps(entry) + "\n")


def work(job: dict[str, Any], journal: Journal) -> None:
    exercise_file, path = Path(job["exercise_file"]), Path(job["path"])
    with chdir(job["grader_folder"]):  # The instructor's file may read data from there.
        exercises = load_exercises(exercise_file)
    cells = read_cells(path)
    if job["has_own_folder"]:
        _copy_here(path.parent)
    sys.path.append(os.getcwd())  # Last, so that a student's random.py cannot hide Python's.
    sys.argv = [str(path)]
    statements = itertools.count()

    def may_run(place: str) -> bool:
        number, has_answers = next(statements), any(x in execution.names for x in job["exercises"])
        journal.write(place=f"at {place}", statement=number, has_answers=has_answers)
        return job["stop_at"] is None or number < job["stop_at"]

    execution = SubmissionRun(path, may_run)
    execution.run(cells)
    for name in job["exercises"]:
        journal.write(place="in the answer", checking=name)
        found = _result(exercises[name], execution, cells, exercise_file)
        notes = _notes(name, execution, cells).replace(found["hint"], "").strip()
        journal.write(**{f"result {name}": found | {"notes": notes}})


def _copy_here(folder: Path) -> None:
    """The student's modules and data are then at hand, and what was handed in stays as it is."""
    room = MOST_BYTES_COPIED
    sizes = {path: path.stat().st_size for path in files_in(folder) if os.path.isfile(path)}
    for path in sorted(sizes, key=sizes.__getitem__):
        if (room := room - sizes[path]) >= 0:
            with suppress(OSError):
                path.relative_to(folder).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, path.relative_to(folder))


def _result(
    exercise: Exercise, execution: SubmissionRun, cells: list[Cell], exercise_file: Path
) -> dict[str, str]:
    name, names, undefined = exercise.name, execution.names, None
    if name in names and not _is_from(exercise_file, names[name]):
        feedback = exercise.check(names[name])
        undefined = feedback.undefined
        found = {"verdict": feedback.verdict, "mistake": feedback.mistake, "hint": feedback.hint}
    else:
        hint = f"Nothing is named {name}."
        own = [each for each in names if any(defines(cell.source, each) for cell in cells)]
        if alike := difflib.get_close_matches(name, own, 1):
            hint += f" Is it {alike[0]}?"
        found = {"verdict": "not attempted", "mistake": "name not found", "hint": hint}

    lost = []
    if found["verdict"] == "not attempted":
        # The attempt may be in code that never ran, with at most the handout's stub before it.
        lost = [each for each in execution.mishaps if defines(each.source, name)]
        if not lost and name not in names and cells and cells[0].number is None:
            lost = [each for each in execution.mishaps if each.mistake in ("syntax error", "exits")]
    elif undefined:
        # What it needs may have failed only here, as an import of a package that is not installed.
        lost = [x for x in execution.mishaps if _would_bind(x.source, undefined)]
    if lost:
        return {"verdict": "error", "mistake": lost[-1].mistake, "hint": f"{lost[-1].message}."}
    if found["mistake"] == "raises ModuleNotFoundError":
        return found | {"verdict": "error"}
    return found


def _would_bind(source: str, name: str) -> bool:
    imports = re.search(rf"^\s*(import|from)\s.*(\b{name}\b|\*)", source, re.MULTILINE)
    return bool(imports) or defines(source, name)


def _is_from(exercise_file: Path, answer: object) -> bool:
    """`from exercises import *` may bring the exercise or its solution under that name."""
    module = sys.modules.get(getattr(answer, "__module__", None) or "")
    return isinstance(answer, Exercise) or getattr(module, "__file__", "") == str(exercise_file)


def _notes(name: str, execution: SubmissionRun, cells: list[Cell]) -> str:
    notes = [f"{each.message}." for each in execution.mishaps[:MOST_MISHAPS]]
    if len(execution.mishaps) > MOST_MISHAPS:
        notes.append(f"{len(execution.mishaps) - MOST_MISHAPS} more like these.")
    places = [str(cell.number) for cell in cells if defines(cell.source, name)]
    if len(places) > 1:
        notes.insert(0, f"Defined in code cells {', '.join(places)}: the last that ran counts.")
    return " ".join(notes)


def main() -> None:
    job = json.loads(Path(sys.argv[1]).read_bytes())
    journal = Journal(job["journal"])
    try:
        with already_tested():
            work(job, journal)
    except UnreadableError as error:
        journal.write(failure={"mistake": "unreadable", "hint": str(error)})
    except MemoryError:
        journal.write(is_out_of_memory=True)
    except Exception as error:
        journal.write(failure={"mistake": "crash", "hint": f"{describe(error):.300}."})
    os._exit(0)  # The submission's threads and exit handlers must not hold the process.


if __name__ == "__main__":
    main()

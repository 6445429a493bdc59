"""`workbench grade`: a folder of submissions against an instructor's exercises."""

import argparse
import itertools
import math
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from workbench.checks.side_effects import describe as describe_error
from workbench.grading.batch import Batch, Limits
from workbench.grading.exercise_file import load_exercises
from workbench.grading.gradebook import Result, summary, write_csv
from workbench.grading.submissions import find_submissions
from workbench.grading.task import ExerciseError

SUMMARY = "grade a folder of .py and .ipynb submissions, and write a CSV"
SAVE_EVERY_SECONDS = 5  # A heuristic: little is lost to a power cut, and the disk stays quiet.


class Refusal(Exception):
    """Grading cannot begin. The message says why."""


def describe(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "Run each submission in a process of its own, write a CSV, and group the class by "
        "mistake. This is no security sandbox: submissions run with your rights."
    )
    add = parser.add_argument
    add(
        "exercise",
        type=Path,
        metavar="EXERCISE",
        help="a .py file that defines wb.Exercise objects",
    )
    add("folder", type=Path, metavar="FOLDER", help="has a file or a folder for each student")
    add("--only", nargs="+", action="extend", metavar="NAME", help="grade only these exercises")
    add("-o", "--output", type=Path, metavar="CSV", help="default: a new grades.csv")
    add("-j", "--jobs", type=_positive(int), metavar="N", help="default: one for each processor")
    add(
        "--timeout",
        type=_positive(float),
        default=60,
        metavar="SECONDS",
        help="for each submission, not counting waits for a busy processor (default: 60)",
    )
    add(
        "--memory",
        type=_positive(float),
        default=2048,
        metavar="MB",
        help="for each submission (default: 2048)",
    )
    add("--delimiter", choices=(",", ";"), default=",", help="; suits Excel in much of Europe")


def run(options: argparse.Namespace) -> int:
    try:
        with _on_stop_signals(signal.default_int_handler):
            return _grade(options)
    except Refusal as refusal:
        print(f"workbench grade: {refusal}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 128 + signal.SIGINT  # As a shell reports it.


def _grade(options: argparse.Namespace) -> int:
    folder, output = options.folder, options.output or _unused(Path("grades.csv"))
    if not folder.is_dir():
        cure = "unpack it first" if folder.suffix == ".zip" else "give the one with the submissions"
        raise Refusal(f"{folder} is not a folder; {cure}")
    if output.suffix.lower() != ".csv":
        raise Refusal(f"the output {output} must end in .csv")
    start = time.process_time()
    names = _exercise_names(options.exercise, options.only)
    # Loading ran the checker on every wrong answer, as grading a failed submission does.
    limits = Limits(options.timeout, options.memory, 2 * (time.process_time() - start))

    skip = [options.exercise, output, *folder.glob("grades*.csv")]
    submissions = find_submissions(folder, names, skip)
    if all(each.problem for each in submissions):
        raise Refusal(f"there is no .py or .ipynb file in {folder}; unpack any archives first")
    batch = Batch(options.exercise, submissions, limits)
    _require_writable(output)
    try:
        with _progress_bar(len(submissions)) as bar:
            saved = time.monotonic()

            def on_progress(finished: int) -> None:
                nonlocal saved
                bar.update(finished - bar.n)
                if time.monotonic() > saved + SAVE_EVERY_SECONDS:
                    saved = time.monotonic()
                    with suppress(OSError):
                        write_csv(batch.results, output, options.delimiter)

            batch.run(options.jobs or _default_jobs(limits), on_progress)
    finally:
        with _on_stop_signals(signal.SIG_IGN):  # A second Ctrl-C must not cost the file.
            _report(batch.results, output, options.delimiter)
    return 0


def _exercise_names(path: Path, only: list[str] | None) -> list[str]:
    if not path.is_file() or path.suffix != ".py":
        raise Refusal(f"{path} is not a .py file; give the one that defines the wb.Exercise")
    try:
        exercises = load_exercises(path.resolve())
    except ExerciseError as error:
        raise Refusal(f"{path}: {error}") from error
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {x.lineno}" for x in frames if x.filename == str(path.resolve())]
        raise Refusal(f"{path}{''.join(lines[-1:])}: {describe_error(error)}") from error
    if not exercises:
        raise Refusal(f"{path} defines no exercise; write exercise = wb.Exercise(...) in it")
    if unknown := [name for name in only or () if name not in exercises]:
        raise Refusal(f"{path} has no exercise {unknown[0]}; it has {', '.join(exercises)}")
    names = [name for name in exercises if name in (only or exercises)]
    if unusable := [name for name in names if not name.isidentifier()]:
        raise Refusal(f"no student can define {unusable[0]!r}; name the exercise as its answer is")
    return names


def _report(results: list[Result], output: Path, delimiter: str) -> None:
    try:
        write_csv(results, output, delimiter)
    except PermissionError:  # Windows locks a file that is open in Excel.
        write_csv(results, output := _unused(output), delimiter)
    lines = [summary(results), "", f"Wrote {output}."]
    if waiting := sum(result.verdict == "not graded" for result in results):
        lines.append(f'Stopped early: {waiting} of its {len(results)} rows say "not graded".')
    if unscored := sum(result.verdict in ("inconclusive", "error") for result in results):
        lines.append(f"Rows left without a score, for you to look at: {unscored}.")
    print("\n".join(lines))


def _unused(path: Path) -> Path:
    """An earlier file may hold marks that were entered by hand."""
    others = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
    return next(each for each in itertools.chain([path], others) if not each.exists())


def _require_writable(output: Path) -> None:
    """Found out at once, and not after grading that took minutes."""
    if output.is_dir() or not (output.parent.is_dir() and os.access(output.parent, os.W_OK)):
        raise Refusal(f"cannot write {output}; give --output a file in a folder that you can write")


def _default_jobs(limits: Limits) -> int:
    import psutil  # Not at the top, so that `doctor` runs in a broken install.

    usable = getattr(os, "sched_getaffinity", None)
    processors = len(usable(0)) if usable else os.cpu_count() or 1
    return max(1, min(processors, int(psutil.virtual_memory().total / 2**20 / limits.megabytes)))


def _progress_bar(total: int) -> Any:
    from tqdm import tqdm

    interval = 0.2 if sys.stderr.isatty() else 10  # A log should not fill up with bars.
    # It ticks on while a submission hangs, and its estimate is the plain average.
    return tqdm(
        total=total, desc="Grading", unit="file", mininterval=interval, miniters=0, smoothing=0
    )


@contextmanager
def _on_stop_signals(handler: Any) -> Iterator[None]:
    """Treat a `kill` and a closed terminal as Ctrl-C is treated. `nohup` is respected."""
    numbers = [getattr(signal, x) for x in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, x)]
    heeded = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]
    before = {number: signal.signal(number, handler) for number in heeded}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)


def _positive(kind: Callable[[str], float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not 0 < (value := kind(text)) < math.inf:
            raise argparse.ArgumentTypeError(f"must be above 0, got {text}")
        return value

    return number

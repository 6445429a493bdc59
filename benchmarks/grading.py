"""`workbench grade` on a generated class, in which each submission's outcome is known.

python -m benchmarks.grading [--count 200] [--keep FOLDER]
"""

import argparse
import csv
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.grading.generated_class import EXERCISE, KINDS, write_class


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--timeout", default="5")
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the files")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        root = options.keep or Path(scratch)
        expected = write_class(root / "class", max(options.count, len(KINDS)))
        (root / "exercise.py").write_text(EXERCISE)
        command = [sys.executable, "-m", "workbench", "grade", root / "exercise.py", root / "class"]
        start = time.perf_counter()
        subprocess.run(
            [*command, "--timeout", options.timeout, "--memory", "400", "-o", root / "grades.csv"],
            check=True,
        )
        seconds = time.perf_counter() - start
        with (root / "grades.csv").open(encoding="utf-8-sig", newline="") as stream:
            rows = list(csv.DictReader(stream))

    found = {row["file"].removeprefix("'"): (row["verdict"], row["mistake"]) for row in rows}
    misses = {
        file: kind
        for file, kind in expected.items()
        if found.get(file) != (kind.verdict, kind.mistake)
    }
    for file, kind in misses.items():
        print(
            f"{file} ({kind.name}): expected {kind.verdict} {kind.mistake}, got {found.get(file)}"
        )
    print(f"\n{len(expected)} submissions of {len(KINDS)} kinds, {len(rows)} rows, {seconds:.0f} s")
    print("Expected:", dict(Counter(kind.verdict for kind in expected.values())))
    print(f"With the expected verdict and mistake: {len(expected) - len(misses)}")
    return int(bool(misses) or len(rows) != len(expected))


if __name__ == "__main__":
    sys.exit(main())

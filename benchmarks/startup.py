"""`import workbench` against `import numpy`, each timed inside a new interpreter."""

import statistics
import subprocess
import sys

from benchmarks.timing import exit_status, in_milliseconds

PROGRAM = "import time; start = time.perf_counter(); import {}; print(time.perf_counter() - start)"
ROUNDS = 21


def import_seconds(module: str) -> float:
    return float(subprocess.check_output([sys.executable, "-c", PROGRAM.format(module)]))


def main() -> int:
    rounds = [(import_seconds("workbench"), import_seconds("numpy")) for _ in range(ROUNDS)]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    print(in_milliseconds({"workbench": ours, "numpy": theirs}))
    return exit_status({f"at most twice numpy's time ({ours / theirs:.2f})": ours <= 2 * theirs})


if __name__ == "__main__":
    sys.exit(main())

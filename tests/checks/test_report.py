"""How rows add up to a verdict, and how a report reads."""

import subprocess
import sys

import pytest

from workbench.checks import Report, Row


def report_of(*verdicts):
    return Report(tuple(Row("f", "cpu", "float32", verdict) for verdict in verdicts))


@pytest.mark.parametrize(
    ("verdicts", "expected"),
    [
        (["pass", "unavailable"], "pass"),
        (["pass", "inconclusive"], "inconclusive"),
        (["inconclusive", "fail", "pass"], "fail"),
        (["unavailable"], "inconclusive"),
    ],
)
def test_the_worst_row_that_ran_gives_the_verdict(verdicts, expected):
    report = report_of(*verdicts)
    assert (report.verdict, bool(report)) == (expected, expected == "pass")


def test_a_reason_that_rows_share_is_given_once():
    rows = [
        Row(function, "cuda", "float32", "unavailable", reason="no card", advice="Fit one")
        for function in ("mean", "var")
    ]
    assert str(Report(tuple(rows))).splitlines()[-1] == (
        "mean/var on cuda in float32, unavailable: no card. Fit one."
    )


def test_a_check_needs_nothing_but_numpy():
    script = """
import sys
sys.modules.update(dict.fromkeys(["IPython", "ipywidgets", "numba", "scipy", "wgpu", "cupy"]))
import workbench as wb
print(wb.check_statistics(dtypes="float32"))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.startswith("Gradient check: pass (3 pass, 6 unavailable)"), done.stderr

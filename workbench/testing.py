"""Gradient checks as assertions, for any test runner."""

from collections.abc import Callable
from typing import Any

from workbench.checks import Report, gradcheck

__all__ = ["assert_gradients"]


def assert_gradients(f: Callable[..., Any], *inputs: Any, **options: Any) -> Report:
    """Raise AssertionError unless `gradcheck(f, *inputs, **options)` passes. Returns the report.

    The message leads with the diagnosis. An inconclusive check is not a pass: its message says why
    nothing could be concluded, and what to try.
    """
    __tracebackhide__ = True  # pytest then points at the caller's line.
    report = gradcheck(f, *inputs, **options)
    if not report:
        raise AssertionError(f"{_headline(report)}\n\n{report}")
    return report


def _headline(report: Report) -> str:
    if report.diagnosis is not None:
        return f"wrong gradient ({report.diagnosis.kind}): {report.diagnosis.message}"
    # With no inconclusive row, all were unavailable.
    row = next((row for row in report.rows if row.verdict == report.verdict), report.rows[0])
    return f"the check was {report.verdict}, which is not a pass: {row.reason}. {row.advice}."

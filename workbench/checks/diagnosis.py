"""Saying what went wrong in a failed check, as far as that is certain."""

from collections.abc import Sequence

import numpy as np

from workbench.checks.report import Comparison, Diagnosis, Row


def diagnose(rows: Sequence[Row]) -> Diagnosis | None:
    failed = [row for row in rows if row.verdict == "fail"]
    for row in failed:
        if row.forward_mismatch:
            return Diagnosis(
                "forward-mismatch", f"For {row.function} in {row.dtype}, {row.reason}."
            )
    if not failed:
        return None
    row = min(failed, key=lambda row: (row.order, row.resolution))
    assert row.decided_by is not None
    place = f"{row.function} on {row.device} in {row.dtype}"
    return Diagnosis("unknown", f"For {place}, {_largest_error(row.decided_by.worst)}.")


def _largest_error(found: Comparison) -> str:
    with np.errstate(all="ignore"):
        excess = np.abs(found.analytic - found.numeric) - found.error_bar
    excess = np.where(np.isfinite(excess) & ~found.kinks, excess, 0)
    if excess.max() <= 0 or (
        not found.measured.all() and excess.max() < found.resolution * np.abs(found.analytic).mean()
    ):
        return f"the error in the gradient for {found.name} shows only over many elements together"
    at = np.unravel_index(excess.argmax(), excess.shape)
    element = f"{found.name}[{', '.join(map(str, at))}]" if at else found.name
    among = "" if found.measured.all() else f" among the {found.measured.sum()} elements measured"
    return (
        f"the error is largest{among} at {element}: the backward pass gives "
        f"{found.analytic[at]:.7g}, and finite differences give {found.numeric[at]:.7g} "
        f"+/- {found.error_bar[at]:.1g}"
    )

"""A gradient check as a scene."""

import dataclasses
import math
import warnings

import numpy as np

from workbench.checks.report import Comparison, Reference, Report, Row, StatisticsReport
from workbench.recording import Value
from workbench.views.presenter import Json, Presenter, Reply
from workbench.views.report_grid import arrange, sentences, tally
from workbench.views.report_picture import draw_report


class ReportPresenter(Presenter):
    def __init__(self, report: Report) -> None:
        super().__init__()
        self._present(report)

    def picture(self) -> str:
        return draw_report(self._report)

    def text(self) -> str:
        return repr(self._report)

    def answer(self, kind: str, body: Json) -> Reply:
        if kind != "rerun" or not isinstance(self._report, StatisticsReport):
            return super().answer(kind, body)
        # No cell is running to print a warning under, and the rows give the reason anyway.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            report = self._report.rerun(
                dim=tuple(body["dims"]), keepdim=body["keepdim"], correction=body["correction"]
            )
        self._present(report)
        return Reply(None)

    def _present(self, report: Report) -> None:
        self._report = report
        self._offered.clear()
        grid = arrange(report.rows)
        settings = report.settings if isinstance(report, StatisticsReport) else None
        self.scene = {
            "kind": "report",
            "verdict": report.verdict,
            "tally": tally(report.rows),
            "diagnosis": dataclasses.asdict(report.diagnosis) if report.diagnosis else None,
            "settings": dataclasses.asdict(settings) if settings else None,
            "rows": [self._row(row) for row in report.rows],
            "grid": {
                "columns": [column._asdict() for column in grid.columns],
                "lines": [line._asdict() for line in grid.lines],
            },
            "devices": [{"name": name, "description": text} for name, text in grid.devices.items()],
        }

    def _row(self, row: Row) -> Json:
        remarks = [sentences(row.reason, row.advice), *map(sentences, row.notes)]
        return {
            "function": row.function,
            "device": row.device,
            "dtype": row.dtype,
            "verdict": row.verdict,
            "remarks": [remark[0].upper() + remark[1:] for remark in remarks if remark],
            "error": _finite(row.error),
            "references": [self._reference(each, row) for each in row.references],
        }

    def _reference(self, reference: Reference, row: Row) -> Json:
        return {
            "name": f"{reference.device} {reference.dtype}",
            "decided": reference is row.decided_by,
            "comparisons": [
                self._comparison(each) | {"worst": each is reference.worst}
                for each in reference.comparisons
            ],
        }

    def _comparison(self, comparison: Comparison) -> Json:
        measured = np.asarray(comparison.measured)
        with np.errstate(invalid="ignore", over="ignore"):
            difference = np.asarray(comparison.analytic - comparison.numeric)
        sizes = np.where(measured & ~comparison.kinks, np.abs(difference), -1)
        largest = np.unravel_index(sizes.argmax(), sizes.shape) if sizes.size else ()
        ladder = zip(comparison.steps.tolist(), comparison.step_errors.tolist(), strict=True)
        return {
            "name": comparison.name,
            "verdict": comparison.verdict,
            "error": _finite(comparison.error),
            "resolution": _finite(comparison.resolution),
            "measured": int(measured.sum()),
            "analytic": self._offer(Value.on_host(comparison.analytic)),
            "numeric": self._offer(Value.on_host(comparison.numeric), measured),
            "difference": self._offer(Value.on_host(difference), measured),
            "error_bar": self._offer(Value.on_host(comparison.error_bar), measured),
            "largest_difference": [int(at) for at in largest],
            "ladder": [
                (step, error) for step, error in ladder if step > 0 and math.isfinite(step + error)
            ],
        }


def _finite(number: float) -> float | None:
    """JSON has no NaN and no Inf."""
    return float(number) if math.isfinite(number) else None

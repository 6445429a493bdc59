"""A gradient check as a scene."""

import dataclasses
import math

import numpy as np

from workbench.checks.report import (
    Comparison,
    Diagnosis,
    Reference,
    Report,
    Row,
    StatisticsReport,
    StressReport,
)
from workbench.checks.table import tally
from workbench.recording import LayoutError, Value
from workbench.recording.wording import device_label, one_line
from workbench.views.graph_presenter import GraphPresenter
from workbench.views.kernel import source_line
from workbench.views.presenter import Json, Presenter, Reply, finite_or_none
from workbench.views.report_evidence import evidence_scene
from workbench.views.report_grid import arrange, sentences
from workbench.views.report_picture import draw_report

LONGEST_PATH = 120  # Of a module. A longer one would fill a line of the card.


class ReportPresenter(Presenter):
    def __init__(self, report: Report) -> None:
        super().__init__()
        self._present(report)

    def picture(self) -> str:
        return draw_report(self._report)

    def text(self) -> str:
        return repr(self._report)

    def standalone_scene(self) -> Json:
        if self._graph is None:
            return self.scene
        return self.scene | {"graph": self._graph.standalone_scene()}

    def answer(self, kind: str, body: Json) -> Reply:
        if kind != "rerun" or not isinstance(self._report, StatisticsReport):
            return super().answer(kind, body)
        report = self._report.rerun(
            dim=tuple(body["dims"]), keepdim=body["keepdim"], correction=body["correction"]
        )
        self._present(report)
        return Reply(None)

    def _present(self, report: Report) -> None:
        self._report = report
        self._offered.clear()
        self._graph = _marked_graph(report.diagnosis)
        grid = arrange(report.rows)
        settings = report.settings if isinstance(report, StatisticsReport) else None
        self.scene = {
            "kind": "report",
            "verdict": report.verdict,
            "tally": tally(report.rows),
            "diagnosis": report.diagnosis and _diagnosis(report.diagnosis),
            "graph": self._graph and self._embed(self._graph),
            "search": _search(report) if isinstance(report, StressReport) else None,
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
            "device": device_label(row.device, row.is_software),
            "dtype": row.dtype,
            "verdict": row.verdict,
            "remarks": [remark[0].upper() + remark[1:] for remark in remarks if remark],
            "error": finite_or_none(row.error),
            "references": [self._reference(each, row) for each in row.references],
        }

    def _reference(self, reference: Reference, row: Row) -> Json:
        is_software = row.is_software and reference.device == row.device
        worst = reference.worst
        return {
            "name": f"{device_label(reference.device, is_software)} {reference.dtype}",
            "decided": reference is row.decided_by,
            "comparisons": [
                self._comparison(each) | {"worst": each is worst} for each in reference.comparisons
            ],
        }

    def _comparison(self, comparison: Comparison) -> Json:
        measured = np.asarray(comparison.measured)
        difference, largest = comparison.numeric, (0,) * measured.ndim
        if measured.any():  # Most of a model's parameters are checked along directions only.
            with np.errstate(invalid="ignore", over="ignore"):
                difference = np.asarray(comparison.analytic - comparison.numeric)
            sizes = np.where(measured & ~comparison.kinks, np.abs(difference), -1)
            largest = tuple(map(int, np.unravel_index(sizes.argmax(), sizes.shape)))
        ladder = zip(comparison.steps.tolist(), comparison.step_errors.tolist(), strict=True)
        return {
            "name": comparison.name,
            "verdict": comparison.verdict,
            "error": finite_or_none(comparison.error),
            "resolution": finite_or_none(comparison.resolution),
            "measured": int(measured.sum()),
            "analytic": self._offer(Value.on_host(comparison.analytic)),
            "numeric": self._offer(Value.on_host(comparison.numeric), measured),
            "difference": self._offer(Value.on_host(difference), measured),
            "error_bar": self._offer(Value.on_host(comparison.error_bar), measured),
            "largest_difference": largest,
            "ladder": [
                (step, error) for step, error in ladder if step > 0 and math.isfinite(step + error)
            ],
        }


def _diagnosis(found: Diagnosis) -> Json:
    return {
        "kind": found.kind,
        "message": found.message,
        "node": found.node,
        "module": found.module and one_line(found.module, LONGEST_PATH),
        "source": found.source and source_line(found.source),
        "evidence": found.evidence and evidence_scene(found.evidence),
    }


def _marked_graph(found: Diagnosis | None) -> GraphPresenter | None:
    """None for a lone Function, whose graph would say nothing more."""
    if not (found and found.graph) or sum(not node.is_leaf for node in found.graph.nodes) < 2:
        return None
    try:
        return GraphPresenter(found.graph, "Where the error starts")
    except LayoutError:  # The diagnosis still names the node and its line.
        return None


def _search(report: StressReport) -> Json:
    problems = [{"message": each.message, "code": each.code} for each in report.problems]
    return {"summary": report.summary, "problems": problems}

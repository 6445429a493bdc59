"""`show`, and the display of a recording or report that ends a cell."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from workbench.checks.report import Report
from workbench.frameworks import owner_of
from workbench.recording import LayoutError, Recording
from workbench.recording.capture import Capture
from workbench.recording.drawing.layout import require_drawable
from workbench.views.assets import AssetsMissingError
from workbench.views.graph_presenter import GraphPresenter
from workbench.views.presenter import Presenter
from workbench.views.report_presenter import ReportPresenter

if TYPE_CHECKING:
    from workbench.views.widget import View


MOST_NODES_RUN_AT_ONCE = 20_000  # A larger graph is drawn first, and backward waits for a step.


def show(subject: Any, /) -> View:
    """A widget for exploring the graph behind a tensor, a recording, or a gradient check."""
    from workbench.views.widget import View  # Here, so that presenters can be used without Jupyter.

    return View(presenter_for(subject))


def presenter_for(subject: Any) -> Presenter:
    if isinstance(subject, Report):
        return ReportPresenter(subject)
    if isinstance(subject, Recording):
        return GraphPresenter(subject)
    if not callable(subject) and (owner_of(subject) or isinstance(subject, tuple | list)):
        capture = Capture(subject)
        require_drawable(capture.node_count)  # Before work that could take long.
        if capture.node_count > MOST_NODES_RUN_AT_ONCE:
            return GraphPresenter(capture.recording(backward=False), "", capture.recording)
        return GraphPresenter(capture.recording())
    raise TypeError(
        f"show: expected a workbench or PyTorch tensor, a recording or a report, got "
        f"{type(subject).__name__}. For a function, write wb.show(wb.record(f, *inputs))"
    )


def mimebundle(subject: Recording | Report, **kwargs: Any) -> Any:
    """What IPython displays. Where there can be no view, that is the text and the reason."""
    try:
        return show(subject)._repr_mimebundle_(**kwargs)
    except (AssetsMissingError, LayoutError) as error:
        return {"text/plain": f"{subject!r}\n\nNot drawn: {error}."}

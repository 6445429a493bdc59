"""`wb.show`: the widget, what it saves with a notebook, and how long it lives."""

import gc
import weakref
from pathlib import Path

import ipywidgets
import nbformat
import pytest
from nbclient import NotebookClient

import workbench as wb
from workbench.recording import LayoutError
from workbench.views import display, widget

WIDGET_TYPE = "application/vnd.jupyter.widget-view+json"
ROOT = Path(wb.__file__).parents[1]


@pytest.fixture
def loss():
    return wb.tensor([1.0, 2.0, 4.0], requires_grad=True).std()


def test_a_widget_is_saved_with_a_picture_and_text(static, loss):
    view = wb.show(loss)
    assert isinstance(view, ipywidgets.Widget)
    data, _ = view._repr_mimebundle_()
    assert set(data) == {"text/plain", "image/svg+xml", WIDGET_TYPE, widget.MARKER_TYPE}
    assert "StdBackward" in data["image/svg+xml"]
    assert "2 nodes" in data["text/plain"]


def test_recordings_and_reports_display_by_themselves(static, loss):
    report = wb.gradcheck(wb.exp, wb.ones(2, requires_grad=True))
    for subject, words in [(wb.record(loss), "StdBackward"), (report, "Gradient check: pass")]:
        data, _ = subject._repr_mimebundle_(include=None, exclude=None)
        assert WIDGET_TYPE in data
        assert words in data["image/svg+xml"]


def test_missing_assets_say_how_to_build_them(static, loss):
    (static / "widget.js").unlink()
    with pytest.raises(RuntimeError, match="npm run build"):
        wb.show(loss)
    assert "npm run build" in wb.record(loss)._repr_mimebundle_()["text/plain"]


def test_too_large_a_graph_is_refused_before_backward_runs(loss, monkeypatch):
    monkeypatch.setattr("workbench.recording.drawing.layout.NODE_LIMIT", 2000)
    for _ in range(3000):
        loss = loss + 1
    assert "at most 2,000" in wb.record(loss)._repr_mimebundle_()["text/plain"]
    monkeypatch.delattr(display.Capture, "recording")
    with pytest.raises(LayoutError, match="3,002 nodes"):
        wb.show(loss)


def test_anything_else_is_refused():
    with pytest.raises(TypeError, match=r"got function.*wb\.record\(f"):
        wb.show(lambda x: x)


def test_a_failed_request_is_answered_with_its_reason(static, loss, monkeypatch):
    view, sent = wb.show(loss), []
    monkeypatch.setattr(view, "send", sent.append)
    view._handle_custom_msg({"id": "a", "kind": "summary", "body": {"tensor": -1}}, [])
    assert sent == [{"id": "a", "error": "this view is out of date: run its cell again"}]


def test_the_oldest_view_closes_and_lets_go_of_its_tensors(static, loss, monkeypatch):
    monkeypatch.setattr(widget, "MOST_OPEN", 2)
    run = wb.record(loss)
    oldest, recording = wb.show(run), weakref.ref(run)
    del run
    newer = [wb.show(loss), wb.show(loss)]
    gc.collect()
    assert recording() is None
    assert [view.comm is not None for view in (oldest, *newer)] == [False, True, True]


def test_running_a_cell_again_frees_what_it_showed(static, monkeypatch):
    setup = f"""
import gc, pathlib, weakref, ipywidgets, workbench as wb, workbench.views.assets
workbench.views.assets.STATIC = pathlib.Path({str(static)!r})
arrays = []
def fresh():
    x = wb.ones(1000, requires_grad=True)
    arrays.append(weakref.ref(x._array))
    return x.std()
other = wb.show(fresh())"""
    again = "first = wb.show(fresh())\nwb.show(fresh())"
    count = """
gc.collect()
widgets = [each for each in gc.get_objects() if isinstance(each, ipywidgets.Widget) and each.comm]
print([array() is not None for array in arrays], len(widgets))"""
    cells = [nbformat.v4.new_code_cell(code) for code in (setup, again, again, again, count)]
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("IPYTHONDIR", str(static))
    done = NotebookClient(nbformat.v4.new_notebook(cells=cells), startup_timeout=180).execute()
    alive = [True, False, False, False, False, True, True]
    assert done.cells[-1].outputs[0].text == f"{alive} 6\n"  # Three views, each with its layout.

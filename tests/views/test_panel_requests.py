"""The kernel's side of the panel. tests/browser/test_panel.py drives the panel itself."""

import gc
import json
import weakref
from types import SimpleNamespace

import pytest

import workbench as wb
from workbench.views import panel

WIDGET_TYPE = "application/vnd.jupyter.widget-view+json"


@pytest.fixture
def namespace(static, monkeypatch):
    variables = {}
    monkeypatch.setattr(panel, "get_ipython", lambda: SimpleNamespace(user_ns=variables))
    return variables


def ask(kind, **body):
    return panel.answer(json.dumps({"kind": kind, **body})).data


def test_listing_skips_results_and_wakes_no_lazy_object(namespace):
    class Lazy:
        def __getattribute__(self, name):
            raise AssertionError(f"{name} was read")

    namespace |= {"lazy": Lazy(), "_3": wb.ones(1), "mask": wb.ones(2, 3) > 0}
    assert ask("list")["data"] == [
        {"name": "mask", "group": "tensors", "mark": "", "detail": "(2, 3) · bool · cpu"}
    ]


def test_closing_a_tab_frees_what_it_showed(namespace):
    namespace["run"] = wb.record(wb.ones(3, requires_grad=True).exp().sum())
    view = ask("open", name="run")["data"][WIDGET_TYPE]["model_id"]
    run = weakref.ref(namespace.pop("run"))
    assert run() is not None
    ask("close", view=view)
    gc.collect()
    assert run() is None
    assert "Reload it" in ask("export", view=view)["error"]


def test_failures_are_answers_that_name_the_cure(namespace):
    assert "Run the cell that makes it" in ask("open", name="gone")["error"]
    assert "same release" in ask("dance")["error"]


def test_pytorch_tensors_are_listed_and_opened(namespace):
    x = pytest.importorskip("torch").ones(2, requires_grad=True)
    namespace |= {"x": x, "y": x.exp()}
    assert [each["mark"] for each in ask("list")["data"]] == ["leaf", "ExpBackward0"]
    assert ask("open", name="x")["data"]["text/plain"] == "x: (2,) · torch.float32 · cpu"
    assert "ExpBackward0" in ask("open", name="y")["data"]["image/svg+xml"]

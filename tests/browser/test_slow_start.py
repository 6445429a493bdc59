"""A view whose script loads slowly, as on an old laptop or a busy Binder."""

from playwright.sync_api import expect

from tests.browser.notebook import box, go_to, notebook_of, read_out, view

NOTEBOOK = notebook_of(
    """\
import workbench as wb
from workbench.views import assets, widget

# anywidget gives up on a module after two seconds.
DELAY = {"widget.js": "await new Promise(done => setTimeout(done, 2500));", "widget.css": ""}
widget.read_asset = lambda name: DELAY[name] + assets.read_asset(name)
wb.show(wb.arange(1.0, 500).requires_grad_().log())"""
)


def test_a_view_that_started_late_still_hears_the_kernel(opened):
    graph = view(opened, "DELAY")
    box(graph, "LogBackward").click()
    assert any("Failed to initialize model" in error for error in opened.errors)
    saved = graph.locator("[data-tensor=input]")
    expect(saved).to_be_visible()
    expect(graph.locator(".wb-waiting")).to_have_count(0)
    go_to(saved, 300)
    assert read_out(saved, "input[300]") == "301"

"""The views and the panel in Jupyter Notebook's interface."""

import nbformat
import pytest
from playwright.sync_api import expect

from tests.browser.notebook import Notebook7, box, code_cell, notebook_of, read_out, view

pytest.importorskip("notebook")

CELL = """\
import workbench as wb
loss = wb.tensor([3.0, 5.0, 10.0], requires_grad=True).std()
wb.show(loss)"""


@pytest.fixture(scope="module")
def opened(browser, server):
    nbformat.write(notebook_of(CELL), server.notebooks / "seven.ipynb")
    notebook = Notebook7(browser, server, "seven.ipynb")
    notebook.run_all()
    yield notebook
    notebook.shut_down_kernel()
    notebook.page.close()


def test_an_inline_view_fetches_values(notebook):
    graph = view(notebook, "wb.show(loss)")
    box(graph, "StdBackward").click()
    assert read_out(graph.locator("[data-tensor=input]"), "input[0]") == "3"


def test_the_panel_opens_a_tensor_under_the_notebook(notebook):
    notebook.command("autograd-workbench:show-panel")
    notebook.page.locator(".wb-sidebar [data-name=loss]").click()
    expect(box(notebook.page.locator(".wb-tab"), "StdBackward")).to_be_visible()


def test_a_restart_leaves_the_picture(notebook):
    notebook.restart_kernel()
    expect(code_cell(notebook, "wb.show(loss)").locator(".wb-saved-picture")).to_be_visible()

"""Tensors and names that are hard to show, and a kernel that does not stay as it was."""

import nbformat
from playwright.sync_api import expect

from tests.browser.notebook import Notebook, box, code_cell, go_to, notebook_of, read_out, view

MARKUP = "<img src=x onerror=alert(1)>"
NOTEBOOK = notebook_of(
    """\
import numpy as np
import workbench as wb

class Keep(wb.autograd.Function):
    @staticmethod
    def forward(ctx, x, values):
        ctx.save(**{name: wb.tensor(array) for name, array in values.items()})
        return x * 1

    @staticmethod
    def backward(ctx, grad):
        return grad, None

def keeping(**values):
    return wb.show(Keep.apply(wb.tensor(1.0, requires_grad=True), values))""",
    """\
batch = np.arange(2 * 3 * 40 * 50, dtype=np.float32).reshape(2, 3, 40, 50)
batch[1, 2, 30, 40:43] = np.nan, np.inf, -np.inf
keeping(
    batch=batch, scalar=np.float16(0.1), empty=np.zeros((0, 3)), mask=np.array([True, False]),
    integers=np.array([2**62 + 1, -5]),
    large=np.arange(6_000_000, dtype=np.int32).reshape(3000, -1),
)""",
    f"""\
named = wb.tensor([1.0], requires_grad=True, name="{MARKUP}")
wb.show(named.exp())  # <script>alert(2)</script>""",
    "wb.record(named.sin())",
)


def saved(notebook, name):
    graph = view(notebook, "batch=batch")
    box(graph, "KeepBackward").click()
    return graph.locator(f"[data-tensor={name}]")


def test_nan_and_inf_are_counted_found_and_marked_without_colour(notebook):
    batch = saved(notebook, "batch")
    batch.get_by_role("button", name="× 1 NaN ▲ 2 Inf").click()
    assert read_out(batch, "batch[1, 2, 30, 40]") == "NaN"
    expect(batch.locator("td.wb-non-finite")).to_have_text(["NaN", "+Inf", "−Inf"])
    expect(batch.locator(".wb-overview path")).not_to_have_count(0)

    batch.locator(".wb-numbers").press("ArrowDown")
    assert read_out(batch, "batch[1, 2, 31, 40]") == str(5 * 2000 + 31 * 50 + 40)


def test_every_kind_of_tensor_reads_exactly(notebook):
    assert read_out(saved(notebook, "scalar"), "scalar") == "0.1"
    assert read_out(saved(notebook, "integers"), "integers[0]") == str(2**62 + 1)
    expect(saved(notebook, "mask").locator("td")).to_have_text(["True", "False"])
    expect(saved(notebook, "empty")).to_contain_text("It has no elements")


def test_a_large_tensor_is_sampled_and_yet_any_element_can_be_read(notebook):
    large = saved(notebook, "large")
    expect(large).to_contain_text("samples 1 element in 50")
    go_to(large, 2999, 1237)
    assert read_out(large, "large[2999, 1237]") == str(2999 * 2000 + 1237)


def test_names_and_source_lines_stay_text(notebook):
    graph = view(notebook, "named.exp()")
    box(graph, MARKUP).click()
    expect(graph.locator("h3")).to_have_text(MARKUP)
    expect(graph.locator("code")).to_contain_text("<script>alert(2)</script>")
    expect(graph.locator("img, script")).to_have_count(0)


def test_a_recording_displays_by_itself(notebook):
    expect(box(view(notebook, "wb.record(named"), "SinBackward")).to_be_visible()


def test_somebody_elses_notebook_shows_pictures(notebook, browser, server):
    notebook.save()
    foreign = nbformat.read(server.notebooks / notebook.name, as_version=4)
    foreign.cells[0].source += "  # Any change voids the signature, and with it the trust."
    nbformat.write(foreign, server.notebooks / "foreign.ipynb")
    untrusted = Notebook(browser, server, "foreign.ipynb")
    untrusted.wait_for_kernel()
    expect(untrusted.page.locator(".wb-saved-picture img:visible")).to_have_count(3)
    assert untrusted.errors == []
    untrusted.shut_down_kernel()
    untrusted.page.close()


def test_a_restart_turns_views_into_pictures_until_their_cells_run_again(notebook):
    cell = code_cell(notebook, "named.exp()")
    notebook.restart_kernel()
    expect(cell.locator(".wb-saved-picture")).to_be_visible()
    expect(cell.locator(".wb-view")).to_have_count(0)

    for _ in range(2):
        notebook.run_all()
        box(cell, "ExpBackward").click()
        assert read_out(cell, "output[0]").startswith("2.71828")
        expect(cell.locator(".wb-saved-picture")).to_be_hidden()

"""A lesson's slider and exercises, as a student uses them."""

from pathlib import Path

import nbformat
from playwright.sync_api import expect

from tests.browser.notebook import code_cell

LESSON = Path(__file__).parents[2] / "notebooks" / "03-statistics.ipynb"
NOTEBOOK = nbformat.read(LESSON, as_version=4)


def test_a_slider_draws_its_plot_again_in_the_themes_ink(notebook):
    cell = code_cell(notebook, "def gradients")
    picture = cell.get_by_role("img", name="The gradient of mean, var and std")
    # Text is drawn as outlines, with the words in a comment. The five other petals add up to 16.6.
    assert "mean = 4.10" in picture.inner_html()
    cell.get_by_role("slider").press("End")
    notebook.page.wait_for_function(
        "cell => cell.innerHTML.includes('mean = 6.10')", arg=cell.element_handle()
    )
    notebook.page.emulate_media(color_scheme="dark")
    expect(picture).to_have_css("color", "rgb(255, 255, 255)")


def test_an_answer_gets_a_hint_and_then_a_tick(notebook):
    cell = code_cell(notebook, 'check("3.3"')
    feedback = cell.locator(".jp-OutputArea-output")
    expect(feedback).to_contain_text("not attempted")
    for answer, words in ((100, "There the error is 1%."), (1000, "✓ Exercise 3.3: correct")):
        cell.get_by_role("textbox").fill(f'check("3.3", {answer})')
        cell.get_by_role("textbox").press("Control+Enter")
        expect(feedback).to_contain_text(words)

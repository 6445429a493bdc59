"""What goes into an exported page. tests/browser/test_exported_page.py opens one."""

import base64
import json
from html.parser import HTMLParser

import numpy as np
import pytest

import workbench as wb
from workbench.views import export, export_html

pytestmark = pytest.mark.usefixtures("static")


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(text)
        self.contents = json.loads(next(each for each in self.texts if each.startswith('{"scene"')))

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)

    def handle_data(self, data):
        self.texts.append(data)

    def float_arrays(self):
        return [
            np.frombuffer(base64.b64decode(each), "<f4").tolist()
            for each in self.contents["arrays"]
        ]


def test_a_tensor_that_many_nodes_hold_is_embedded_once():
    x = wb.tensor([1.0, 2.0, 4.0], requires_grad=True)
    page = Page(export_html(x.var() + x.std() + x.sin().sum()))
    assert page.float_arrays().count([1, 2, 4]) == 1


def test_the_largest_tensors_are_left_out_and_the_page_says_so(monkeypatch):
    monkeypatch.setattr(export, "MOST_BYTES_EMBEDDED", 1000)
    large = wb.arange(300.0).requires_grad_()
    small = wb.tensor([7.0, 8.0], requires_grad=True)
    page = Page(export_html(large.var() * small.var()))
    assert [7, 8] in page.float_arrays()
    assert max(map(len, page.float_arrays())) == 2
    left_out = [id for id, entry in page.contents["tensors"].items() if entry is None]
    assert 299 in [page.contents["summaries"][id]["max"] for id in left_out]
    assert "up to 1 kB of tensors, smallest first" in "".join(page.texts)


@pytest.mark.parametrize(
    "name", ["</script><script>alert(1)", "</title><b>", '"><b>', "<!--<script>"]
)
def test_no_name_becomes_markup(name):
    def page_with(name):
        y = wb.tensor([1.0], requires_grad=True, name=name).exp()
        y.name = name
        return Page(export_html(y))

    page = page_with(name)
    assert page.tags == page_with("plain").tags
    assert name in page.contents["scene"]["title"]


def test_a_report_is_exported_with_the_gradients_behind_it():
    report = wb.gradcheck(lambda x: (x * x).sum(), wb.tensor([1.0, 3.0], requires_grad=True))
    page = Page(export_html(report))
    assert page.contents["scene"]["verdict"] == "pass"
    stored = [base64.b64decode(each) for each in page.contents["arrays"]]
    assert np.asarray(report.rows[0].analytic).tobytes() in stored

"""A model's parameters, and a diagnosis that names a module."""

from playwright.sync_api import expect

from tests.browser.notebook import notebook_of, read_out, view

NOTEBOOK = notebook_of(
    """\
import workbench as wb
from workbench import nn

class Gate(nn.Module):
    def forward(self, x):
        return x * x.sigmoid().detach()

wb.manual_seed(0)
model = nn.Sequential(nn.Linear(8, 16), Gate(), nn.LayerNorm(16), nn.Linear(16, 2))
model.add_module("<img src=x onerror=alert(1)>", nn.Linear(2, 1))
model[2].weight.requires_grad_(False)
model(wb.randn(5, 8)).sum().backward()
model[3].bias.grad[1] = wb.nan""",
    "wb.show(model)",
    "wb.gradcheck(model, wb.randn(5, 8))",
)


def test_a_model_opens_at_the_gradient_that_is_not_finite(notebook):
    shown = view(notebook, "wb.show(model)")
    expect(shown.get_by_role("region", name="Parameter").locator("h3")).to_have_text("3.bias")
    expect(shown.get_by_role("row", name="3.bias")).to_contain_text("NaN or Inf")
    expect(shown.get_by_role("row", name="2.weight")).to_contain_text("frozen")
    expect(shown.locator("img")).to_have_count(0)


def test_the_arrow_keys_go_through_the_parameters(notebook):
    shown = view(notebook, "wb.show(model)")
    shown.get_by_role("button", name="onerror=alert(1)>.weight").click()
    notebook.page.keyboard.press("ArrowDown")
    assert read_out(shown, "gradient[0]") == "5"


def test_a_diagnosis_names_its_module(notebook):
    card = view(notebook, "wb.gradcheck(model").get_by_role("region", name="Diagnosis")
    expect(card.locator(".wb-fact")).to_have_text("in module 1")
    expect(card.locator(".wb-source")).to_contain_text("detach()")

"""Wherever a view names a device, a software adapter is called one, and nothing else is."""

import workbench as wb
from workbench.backends.registry import get_backend
from workbench.views.display import presenter_for
from workbench.views.variables import describe_variables


def label_of(device):
    return f"{device} (software)" if get_backend(device).is_software else device


def test_in_a_graph_a_comparison_and_their_files(device, tmp_path):
    x, label = wb.ones(3, device=device, requires_grad=True), label_of(device)
    assert describe_variables({"x": x})[0]["detail"] == f"(3,) · float32 · {label}"
    both = wb.compare(wb.exp, x, devices=[device, "cpu"], dtypes=[wb.float32, wb.float64])
    both.save(tmp_path / "both.wbrec")
    for run in (both, wb.load_recording(tmp_path / "both.wbrec")):
        assert run.sides == (f"{label} float32", "cpu float64")
        assert run.headline.startswith(f"{label} · ")
        assert f"{label} · float32" in presenter_for(run).picture()


def test_in_a_report(device):
    presenter = presenter_for(wb.gradcheck(wb.exp, wb.ones(3, device=device)))
    label, scene = label_of(device), presenter.scene
    assert [each["device"] for each in (*scene["rows"], *scene["grid"]["columns"])] == [label] * 2
    assert scene["rows"][0]["references"][0]["name"] == f"{label} float32"
    assert f">{label}<" in presenter.picture()

import pytest

from workbench.views import assets


@pytest.fixture
def static(tmp_path, monkeypatch):
    """Empty assets. A test that runs no script need not wait for a build."""
    for name in ("page.js", "page.css", "widget.js", "widget.css"):
        (tmp_path / name).write_text("/* nothing */")
    monkeypatch.setattr(assets, "STATIC", tmp_path)
    return tmp_path

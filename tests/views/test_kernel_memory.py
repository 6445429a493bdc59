"""A student runs one cell again and again, and the kernel must not grow."""

from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import workbench as wb
from workbench.views.assets import STATIC

RUNS, WARM_UP = 200, 10
TENSOR_BYTES = 4_000_000
CELL = "x = wb.ones(1000, 1000, requires_grad=True)\nwb.show(x.exp().mean())"
# tracemalloc sees NumPy's arrays too, and unlike a process's size it is the same on every system.
MEASURE = "gc.collect()\nprint(tracemalloc.get_traced_memory()[0])"


def test_running_a_show_cell_200_times_keeps_memory_bounded(tmp_path, monkeypatch):
    if not (STATIC / "widget.js").exists():
        pytest.skip("the front end is not built: run `npm ci && npm run build` in widgets/")
    monkeypatch.setenv("PYTHONPATH", str(Path(wb.__file__).parents[1]))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    codes = [
        "import gc, tracemalloc, workbench as wb",
        CELL,  # So that the imports that it causes are not traced.
        "tracemalloc.start()",
        *[CELL] * WARM_UP,
        MEASURE,
        *[CELL] * RUNS,
        MEASURE,
    ]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code) for code in codes])
    NotebookClient(notebook, startup_timeout=180, store_widget_state=False).execute()

    before, after = (int(cell.outputs[0].text) for cell in notebook.cells if cell.source == MEASURE)
    assert before > TENSOR_BYTES  # The newest view holds its tensors, and they are counted.
    # IPython's own history keeps each cell's code and output. Even one more graph would be 12 MB.
    assert after - before < 2 * TENSOR_BYTES

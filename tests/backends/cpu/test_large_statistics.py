"""The numba kernels: each layout, each way to share the work, and life without numba."""

import multiprocessing
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import workbench as wb
from tests.backends.exact_statistics import assert_statistics
from workbench.backends.cpu import statistics
from workbench.backends.cpu.backend import LARGE, CpuBackend

pytest.importorskip("numba")

from workbench.backends.cpu import large_statistics, threads

LAYOUTS = {
    "rows": ((70, 1500), (1,)),
    "one long row": ((50_001,), (0,)),
    "short rows": ((900, 3), (1,)),
    "columns beyond one tile": ((70, 1100), (0,)),
    "narrow columns with a short last row": ((5003, 3), (0,)),
    "few rows": ((3, 900), (0,)),
    "a batch of columns": ((45, 130, 5), (1,)),
    "images": ((45, 3, 6, 7), (0, 2, 3)),
    "tiny images": ((301, 3, 2, 2), (0, 2, 3)),
    "permuted first": ((5, 2, 6, 2, 7), (0, 2, 4)),
}


@pytest.fixture(params=[1, 2, 5])
def any_thread_count(request, monkeypatch):
    monkeypatch.setattr(threads, "thread_count", lambda: request.param)
    large_statistics._plan.cache_clear()
    yield
    large_statistics._plan.cache_clear()


@pytest.mark.usefixtures("any_thread_count")
@pytest.mark.parametrize("float_type", ["float32", "float64"])
@pytest.mark.parametrize("offset", [0, 1e6])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_is_exact_without_the_numpy_path(layout, offset, float_type, monkeypatch):
    monkeypatch.delattr(statistics, "summarise")
    monkeypatch.delattr(statistics, "gradient")
    shape, dims = LAYOUTS[layout]
    values = np.random.default_rng(0).integers(-3, 4, shape) / 7 + offset
    assert_statistics(CpuBackend(large=1), values.astype(float_type), dims)


def std_and_gradient(seed):
    data = np.random.default_rng(seed).normal(size=(LARGE // 256, 256)).astype(np.float32)
    x = wb.tensor(data, requires_grad=True)
    y = x.std(1)
    y.sum().backward()
    wide = data.astype(float)
    np.testing.assert_allclose(y.numpy(), wide.std(1, ddof=1), rtol=1e-6)
    expected = (wide - wide.mean(1, keepdims=True)) / (255 * wide.std(1, ddof=1, keepdims=True))
    np.testing.assert_allclose(x.grad.numpy(), expected, rtol=1e-5, atol=1e-9)
    return x.grad.numpy().tobytes()


def test_several_threads_get_the_results_of_one():
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(std_and_gradient, range(8))) == list(map(std_and_gradient, range(8)))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_can_use_the_kernels():
    std_and_gradient(0)
    child = multiprocessing.get_context("fork").Process(target=std_and_gradient, args=(1,))
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_backward_allocates_the_gradient_and_nothing_else_of_that_size():
    x = wb.randn(1024, 1024, requires_grad=True)
    x.std(1).sum().backward()
    tracemalloc.start()
    wb.autograd.grad(x.std(1).sum(), x)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert 4 * 2**20 <= peak < 4.5 * 2**20


def run_python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)


@pytest.mark.parametrize(
    "call", ["x.std(0)", "wb.check_statistics(x, 0, devices='cpu')", "wb.gradcheck(wb.std, x)"]
)
def test_small_tensors_never_load_numba(call):
    code = f"import sys, workbench as wb; x = wb.rand(569, 30); {call}"
    assert run_python(f"{code}; print('numba' in sys.modules)").stdout == "False\n"


def test_large_tensors_work_without_numba():
    code = "import sys; sys.modules['numba'] = None; import workbench as wb;"
    code += f"print((wb.arange({LARGE}) % 2).float().var(correction=0).item())"
    assert run_python(code).stdout == "0.25\n"

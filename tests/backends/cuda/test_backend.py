"""What the cuda backend promises beyond the shared primitives."""

import subprocess
import sys

import numpy as np
import pytest

from tests.backends.conformance import assert_values


def test_the_emulation_never_passes_for_a_gpu(on_host):
    assert "host emulation" in on_host.hardware
    assert on_host.is_software


def test_running_out_of_memory_leaves_the_device_usable(cuda):
    x = cuda.from_host(np.array([1, 3], np.float32))
    with pytest.raises(MemoryError):
        cuda.full((2**42,), 1, x.dtype)
    with pytest.raises(MemoryError):
        cuda.moments(cuda.broadcast(x, (2**41, 2)), (0,), 1.0, False)
    assert_values(cuda, cuda.mean(x, (0,)), np.array([2], np.float32))


@pytest.mark.parametrize(("setting", "warns"), [(None, False), ("0", False), ("1", True)])
def test_tf32_is_reported(on_host, monkeypatch, setting, warns):
    monkeypatch.delenv("CUPY_TF32", raising=False)
    if setting:
        monkeypatch.setenv("CUPY_TF32", setting)
    assert ["CUPY_TF32" in caveat for caveat in on_host.caveats()] == [True] * warns


def test_storage_is_not_rounded_up_to_the_pool_size(cuda):
    x = cuda.from_host(np.ones(10, np.float32))
    assert cuda.storage(x).nbytes == 40
    assert cuda.storage(cuda.slice(x, (range(3, 5),))) == cuda.storage(x)
    assert cuda.storage(cuda.windows(x, 0, 3, 1, 1)).key == cuda.storage(x).key


def test_floor_division_rounds_as_python_does(cuda):
    x = cuda.from_host(np.array([1.0, -1.0]))
    assert_values(cuda, cuda.binary("floor_divide", x, 0.1), [1 // 0.1, -1 // 0.1])
    assert_values(cuda, cuda.binary("remainder", x, 0.1), [1 % 0.1, -1 % 0.1])


def test_a_failed_decomposition_names_its_cause(cuda):
    singular = cuda.from_host(np.zeros((2, 2)))
    with pytest.raises(np.linalg.LinAlgError, match="Singular matrix"):
        cuda.decompose("solve", singular, singular)
    with pytest.raises(np.linalg.LinAlgError, match="not positive definite"):
        cuda.decompose("cholesky", singular)


def test_importing_the_backend_does_not_import_cupy():
    script = "import sys, workbench.backends.cuda.backend; print('cupy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"

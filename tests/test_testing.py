"""`assert_gradients`, the pytest fixture, and what using them imports."""

import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import workbench as wb
from workbench.backends import registry
from workbench.backends.cpu.backend import CpuBackend

pytest_plugins = ["pytester"]

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))
((PLUGIN_NAME, PLUGIN),) = PROJECT["project"]["entry-points"]["pytest11"].items()
# Once the package is installed, the entry point would load the plug-in a second time.
LOAD_PLUGIN = ("-p", f"no:{PLUGIN_NAME}", "-p", PLUGIN)
X = wb.tensor([0.5, -1.0, 2.0])


def test_a_right_gradient_returns_its_report():
    assert len(wb.testing.assert_gradients(wb.sin, X, order=2).rows) == 2


def test_a_wrong_gradient_fails_with_the_diagnosis():
    def f(x):
        return x * x.detach()

    with pytest.raises(AssertionError) as raised:
        wb.testing.assert_gradients(f, X)
    assert wb.gradcheck(f, X).diagnosis.message in str(raised.value).partition("\n\n")[0]


def test_an_inconclusive_check_is_not_a_pass_and_says_what_to_try():
    with pytest.raises(AssertionError, match=r"inconclusive, which is not a pass: .*domain"):
        wb.testing.assert_gradients(wb.log, X)


class Adapter(CpuBackend):
    name = "wgpu"


@pytest.fixture
def _one_device_missing():
    missing = wb.DeviceUnavailableError("cuda", "there is no card", "Fit one")
    with registry.substitute("wgpu", Adapter()), registry.substitute("cuda", missing):
        yield


@pytest.mark.usefixtures("_one_device_missing")
def test_a_check_that_could_not_run_is_not_a_pass():
    with pytest.raises(AssertionError, match=r"not a pass: there is no card\. Fit one"):
        wb.testing.assert_gradients(wb.sin, X, devices="cuda")


@pytest.mark.usefixtures("_one_device_missing")
def test_the_fixture_runs_a_test_on_each_device_and_skips_a_missing_one(pytester):
    pytester.makepyfile("""
        import pytest
        import workbench as wb

        def test_each(wb_device):
            assert wb.ones(1).device == wb_device

        @pytest.mark.parametrize("wb_device", ["wgpu"], indirect=True)
        def test_chosen(wb_device):
            assert wb.ones(1).device == "wgpu"

        def test_afterwards():
            assert wb.ones(1).device == "cpu"
    """)
    result = pytester.runpytest_inprocess(*LOAD_PLUGIN, "-v", "-rs")
    result.assert_outcomes(passed=4, skipped=1)
    result.stdout.fnmatch_lines(
        ["*test_each?wgpu? PASSED*", "*cuda is not available: there is no card. Fit one."]
    )


def imported_by(code):
    script = f"{code}\nimport sys; print(*sys.modules)"
    root = Path(__file__).parents[1]
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True, cwd=root
    )
    return set(done.stdout.split())


def test_loading_the_plugin_imports_neither_the_engine_nor_numpy():
    assert not imported_by(f"import {PLUGIN}") & {"workbench", "numpy"}
    assert PLUGIN in PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]


def test_a_check_imports_no_other_library_unasked():
    modules = imported_by(
        "import workbench as wb, workbench.cli\n"
        "wb.testing.assert_gradients(wb.nn.Linear(2, 1), wb.ones(2), mode='both').to_json()\n"
        "assert not wb.gradcheck(lambda x: x * x.detach(), wb.ones(2))"
    )
    assert "workbench.checks" in modules
    assert not modules & {"torch", "jax", "pytest", "workbench.frameworks.torch"}
    assert not [
        each for each in PROJECT["project"]["dependencies"] if "torch" in each or "jax" in each
    ]

"""Finding, choosing and describing an adapter."""

import os
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from workbench.backends.protocol import DeviceUnavailableError
from workbench.backends.wgpu import adapter
from workbench.backends.wgpu.backend import WgpuBackend


def listed(device, adapter_type, backend_type):
    info = {"device": device, "adapter_type": adapter_type, "backend_type": backend_type}
    return SimpleNamespace(info=info)


CARD = listed("A card", "DiscreteGPU", "Vulkan")
BUILT_IN = listed("A built-in GPU", "IntegratedGPU", "Vulkan")
CARD_ON_OPENGL = listed("A card", "Unknown", "OpenGL")
LAVAPIPE = listed("llvmpipe (LLVM 15.0.6, 256 bits)", "CPU", "Vulkan")
LLVMPIPE = listed("llvmpipe (LLVM 15.0.6, 256 bits)", "Unknown", "OpenGL")


def test_a_real_gpu_is_preferred():
    ranking = [CARD, BUILT_IN, CARD_ON_OPENGL, LAVAPIPE, LLVMPIPE]
    for place, best in enumerate(ranking):
        assert adapter.choose(ranking[place:][::-1], "") is best


def test_software_is_recognised_by_type_or_by_name():
    found = [adapter.is_software(one) for one in (CARD, CARD_ON_OPENGL, LAVAPIPE, LLVMPIPE)]
    assert found == [False, False, True, True]


def test_the_hardware_is_named_with_its_api():
    assert adapter.describe(LAVAPIPE) == "llvmpipe (LLVM 15.0.6, 256 bits), Vulkan"


def test_the_environment_chooses_the_api(any_api, monkeypatch):
    monkeypatch.setenv("WGPU_BACKEND_TYPE", any_api.hardware.rpartition(", ")[2])
    assert WgpuBackend().hardware == any_api.hardware


def test_an_api_that_no_adapter_speaks_is_never_replaced():
    with pytest.raises(DeviceUnavailableError, match=r"speaks Metal.*set it to OpenGL or Vulkan"):
        adapter.choose([CARD, LLVMPIPE], "Metal")


@pytest.mark.parametrize(
    ("platform", "cure"),
    [("linux", "mesa-vulkan-drivers"), ("darwin", "Metal"), ("win32", "Direct3D 12")],
)
def test_no_adapter_gives_the_cure_for_this_system(platform, cure, monkeypatch):
    monkeypatch.setattr(adapter, "sys", SimpleNamespace(platform=platform))
    with pytest.raises(DeviceUnavailableError, match=f"no graphics adapter.*{cure}"):
        adapter.choose([], "")


def test_an_adapter_that_will_not_open_gives_the_drivers_reason():
    def refuse(**_):
        raise RuntimeError("Limit 'max_bind_groups' is too high")

    broken = SimpleNamespace(info=CARD.info, features=set(), request_device_sync=refuse)
    with pytest.raises(DeviceUnavailableError, match=r"A card, Vulkan .*max_bind_groups"):
        adapter.open_device(broken, portable=False)


def test_a_missing_package_gives_the_cure(monkeypatch):
    monkeypatch.setitem(sys.modules, "wgpu", None)
    with pytest.raises(DeviceUnavailableError, match="pip install wgpu"):
        adapter.import_wgpu()


def test_opening_is_what_imports_wgpu_and_it_is_silent(gpu, run_python):
    program = """
        import os, sys
        from workbench.backends.wgpu.backend import WgpuBackend
        assert "wgpu" not in sys.modules
        print(WgpuBackend().hardware)
        assert "XDG_RUNTIME_DIR" not in os.environ
    """
    env = {name: value for name, value in os.environ.items() if name != "XDG_RUNTIME_DIR"}
    done = run_python(program, env)
    assert (done.stdout.strip(), done.stderr) == (gpu.hardware, "")


def test_the_driver_enforces_webgpus_default_limits(gpu, portable):
    for backend in (gpu, portable):
        limits = backend.raw.limits
        assert limits["max-bind-groups"] == 4
        assert limits["max-compute-invocations-per-workgroup"] == 256
        assert limits["max-compute-workgroup-storage-size"] == 16 * 1024
    assert portable.max_bytes == 128 * 1024 * 1024
    assert {dtype.name for dtype in portable.dtypes} == {"bool", "int32", "int64", "float32"}


def test_a_missing_dtype_says_what_to_use(portable):
    x, double = portable.from_host(np.ones(2, "float32")), np.dtype("float64")
    for attempt in (
        lambda: portable.from_host(np.ones(2)),
        lambda: portable.full((2,), 1.0, double),
        lambda: portable.cast(x, double),
    ):
        with pytest.raises(TypeError, match=r"has no float64\. Use one of .*float32"):
            attempt()


def test_opening_the_device_after_pygraphviz_does_not_crash(gpu, run_python):
    done = run_python("import pygraphviz, workbench as wb; print('wgpu' in wb.devices())")
    assert done.stdout == "True\n"

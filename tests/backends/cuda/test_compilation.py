"""NVRTC compiles what the backend hands CuPy. It needs no GPU for that."""

import re
from types import SimpleNamespace

import numpy as np
import pytest

from tests.backends.cuda.emulation.host_program import kernel_names
from tests.targets import FLOATS
from workbench.backends.cuda.program import Program

# CuPy appends these to every compilation, with the architecture and its include paths.
CUPY_OPTIONS = ("-ftz=true", "--device-as-default-execution-space")
H100 = 90


@pytest.fixture(scope="module")
def nvrtc():
    module = pytest.importorskip("cupy", reason="CuPy is not installed").cuda.nvrtc
    try:
        module.getVersion()
    except (RuntimeError, OSError):
        pytest.skip("NVRTC is not installed")
    return module


def handed_to_cupy(dtype):
    request = {}
    Program(SimpleNamespace(RawModule=request.update), np.dtype(dtype))
    return request


def compile_for(nvrtc, architecture, *, code, options):
    """The machine code and the compiler's log."""
    program = nvrtc.createProgram(code, "kernels.cu", (), ())
    try:
        nvrtc.compileProgram(program, [*options, *CUPY_OPTIONS, f"-arch=sm_{architecture}"])
        return nvrtc.getCUBIN(program), nvrtc.getProgramLog(program)
    except nvrtc.NVRTCError:
        raise SyntaxError(nvrtc.getProgramLog(program)) from None
    finally:
        nvrtc.destroyProgram(program)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("generation", ["oldest", "H100", "newest"])
def test_every_kernel_compiles_without_a_warning(nvrtc, dtype, generation):
    supported = nvrtc.getSupportedArchs()
    architecture = {"oldest": min(supported), "H100": H100, "newest": max(supported)}[generation]
    request = handed_to_cupy(dtype)
    cubin, log = compile_for(nvrtc, architecture, **request)
    assert "warning" not in log
    compiled = {name.decode() for name in re.findall(rb"\.text\.(\w+)\0", cubin)}
    assert compiled == set(kernel_names(request["code"]))
    assert len(compiled) == request["code"].count("__global__")


@pytest.mark.parametrize("dtype", FLOATS)
def test_chunks_stay_in_registers(nvrtc, dtype):
    request = handed_to_cupy(dtype)
    options = (*request["options"], "--ptxas-options=-v")
    _, log = compile_for(nvrtc, H100, code=request["code"], options=options)
    stack_bytes = [int(size) for size in re.findall(r"(\d+) bytes stack frame", log)]
    assert len(stack_bytes) >= len(kernel_names(request["code"]))
    assert max(stack_bytes) < 32  # A chunk takes at least this, in float16.


def test_a_fault_in_a_kernel_is_caught(nvrtc):
    request = handed_to_cupy("float32")
    code = request["code"].replace("frexp(", "no_such_function(")
    with pytest.raises(SyntaxError, match=r"moments\.cu.*no_such_function"):
        compile_for(nvrtc, H100, code=code, options=request["options"])

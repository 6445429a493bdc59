"""The emulation is worth something only if it refuses what CuPy or a GPU would get wrong."""

import inspect
import re
from types import SimpleNamespace

import numpy as np
import pytest

from tests.backends.cuda.emulation import cupy_double
from tests.backends.cuda.emulation.host_program import LaunchError, RawModule
from tests.backends.cuda.targets import require_compiler

cupy, cupyx = cupy_double.modules()

FAULTY = """
extern "C" __global__ void __launch_bounds__(64) copy(const float* x, float* y, int shift) {
    y[threadIdx.x + max(shift, 0)] = x[int(threadIdx.x) + min(shift, 0)];
}
extern "C" __global__ void returns_early(float* x) {
    if (threadIdx.x == 2) return;
    __syncthreads();
}
extern "C" __global__ void parts_ways(float* x) {
    if (threadIdx.x < 2) {
        __syncthreads();
    } else {
        __syncthreads();
    }
}
extern "C" __global__ void reverse(float* x, bool waits) {
    float own = x[threadIdx.x];
    if (waits) __syncthreads();
    x[blockDim.x - 1 - threadIdx.x] = own;
}
"""


def floats(*values):
    return cupy.array(np.array(values, np.float32))


def launch(name, *args, grid=(1,), block=(4,)):
    require_compiler()
    RawModule(code=FAULTY).get_function(name)(grid, block, args)


def offered(double, real, path):
    """Every public name of the double, beside the real thing."""
    for name, member in vars(double).items():
        if name.startswith("_") or name in ("host", "backwards"):
            continue
        assert hasattr(real, name), f"CuPy has no {path}.{name}"
        yield f"{path}.{name}", member, getattr(real, name)
        if isinstance(member, SimpleNamespace | type):
            yield from offered(member, getattr(real, name), f"{path}.{name}")


def parameter_names(real):
    try:
        return list(inspect.signature(real).parameters)
    except (TypeError, ValueError):  # Cython and ufuncs have theirs in the docstring's first line.
        listed = re.search(r"\((.*)\)", real.__doc__.partition("\n")[0])[1]
        words = (re.findall(r"\w+", re.split("[=:]", item)[0]) for item in listed.split(","))
        return [found[-1] for found in words if found]


def test_all_that_the_double_offers_exists_in_cupy():
    real_cupy = pytest.importorskip("cupy", reason="CuPy is not installed")
    members = [
        *offered(cupy, real_cupy, "cupy"),
        *offered(cupyx, pytest.importorskip("cupyx"), "cupyx"),
        ("cupy.add.at", cupy.add.at, real_cupy.add.at),
    ]
    assert len(members) > 90
    for path, double, real in members:
        if isinstance(double, cupy_double.Ufunc):
            assert isinstance(real, real_cupy.ufunc), path
        elif inspect.isroutine(double) or double is RawModule:
            names = parameter_names(real)
            for position, parameter in enumerate(inspect.signature(double).parameters.values()):
                if parameter.kind is parameter.KEYWORD_ONLY:
                    assert parameter.name in names, path
                elif parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
                    start = int(inspect.ismethod(double) and names[0] == "self")
                    assert parameter.name == names[start + position], path


def test_the_operators_of_the_double_exist_in_cupy():
    real = pytest.importorskip("cupy", reason="CuPy is not installed")
    operators = [name for name, member in vars(cupy.ndarray).items() if inspect.isfunction(member)]
    assert [name for name in operators if not hasattr(real.ndarray, name)] == ["_view"]
    assert hasattr(real.cuda.MemoryPointer, "mem")
    assert hasattr(real.cuda.BaseMemory, "size")
    assert issubclass(real.cuda.memory.OutOfMemoryError, MemoryError)
    assert real.linalg.LinAlgError is np.linalg.LinAlgError


@pytest.mark.parametrize(
    "mistake",
    [
        lambda x: np.asarray(x),
        lambda x: np.exp(x),
        lambda x: x + np.ones(2),
        lambda x: np.ones(2) + x,
        lambda x: cupy.add(x, [1, 2]),
        lambda x: cupy.add(x, x, where=True),
        lambda x: cupy.where(np.ones(2, bool), x, x),
        lambda x: cupy.concatenate([x, np.ones(2)]),
        lambda x: cupy.linalg.cholesky(np.eye(2)),
        lambda x: x.sum(initial=1),
        lambda x: x.astype(np.float16, casting="safe"),
        lambda x: x.__setitem__(..., np.ones(2)),
        lambda x: bool(x.sum()),
    ],
)
def test_numpy_habits_are_refused(mistake):
    with pytest.raises(TypeError):
        mistake(floats(1, 2))


def test_reductions_and_indexing_give_0d_arrays():
    x = floats(1, 2)
    for result in (x.sum(), x.max(), x[0], cupy.exp(x[0])):
        assert (type(result), result.shape) == (cupy.ndarray, ())


def test_the_quirks_of_cupy_are_kept():
    x = floats(1, 2, 3)
    assert cupy.take_along_axis(x, cupy.array(np.array([4])), 0).get().tolist() == [2]
    assert cupy.ascontiguousarray(x[0]).shape == (1,)
    assert np.isnan(cupy.remainder(x, np.inf).get()).all()
    assert cupy.argsort(floats(1, -np.nan)).get().tolist() == [1, 0]
    assert cupy.multiply(floats(1e-30), 1e-10).get().tolist() == [0]
    assert cupy.multiply(x, np.float64(2)).dtype == np.float64
    assert np.isnan(cupy.linalg.cholesky(cupy.zeros((2, 2))).get()).all()


@pytest.mark.parametrize(
    "mistake",
    [
        lambda x, y: (x, y),
        lambda x, y: (x, y, 0),
        lambda x, y: (x, y, np.int64(0)),
        lambda x, y: (x, y, np.float32(0)),
        lambda x, y: (x.get(), y, np.int32(0)),
        lambda x, y: (x.astype(np.float64), y, np.int32(0)),
        lambda x, y: (x[::-1], y, np.int32(0)),
    ],
)
def test_arguments_must_match_the_kernel(mistake):
    with pytest.raises(LaunchError, match="argument"):
        launch("copy", *mistake(floats(1, 2, 3, 4), floats(0, 0, 0, 0)))


@pytest.mark.parametrize(("blocks", "threads"), [(0, 4), (2**31, 4), (1, 0), (1, 65)])
def test_launch_limits_hold(blocks, threads):
    with pytest.raises(LaunchError, match="cannot launch"):
        launch("copy", floats(1), floats(0), np.int32(0), grid=(blocks,), block=(threads,))


def test_going_out_of_bounds_shows():
    x, y = floats(1, 2, 3, 4), floats(0, 0, 0, 0)
    launch("copy", x, y, np.int32(-1))
    np.testing.assert_array_equal(y.get(), [np.nan, 1, 2, 3])
    with pytest.raises(LaunchError, match="outside an array"):
        launch("copy", x, y, np.int32(1))


@pytest.mark.parametrize("kernel", ["returns_early", "parts_ways"])
def test_divergence_at_a_barrier_is_caught(kernel):
    x = floats(1, 2, 3, 4)
    with pytest.raises(LaunchError, match="diverged at a barrier"):
        launch(kernel, x)
    launch("reverse", x, np.True_)
    assert x.get().tolist() == [4, 3, 2, 1]


def test_a_missing_barrier_makes_the_order_of_threads_matter(monkeypatch):
    x, y = floats(1, 2, 3, 4), floats(1, 2, 3, 4)
    launch("reverse", x, np.False_)
    monkeypatch.setattr(RawModule, "backwards", True)
    launch("reverse", y, np.False_)
    assert (x.get().tolist(), y.get().tolist()) == ([1, 2, 2, 1], [4, 3, 3, 4])

"""Checking JAX functions, with or without `custom_vjp`, which run in JAX throughout."""

import platform
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import Any

import jax
import jax.extend
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from workbench.backends.protocol import DeviceUnavailableError, HostDType
from workbench.checks.arrays import Floats
from workbench.checks.options import DevicesLike, listed
from workbench.checks.subjects.arguments import Argument
from workbench.checks.subjects.callables import (
    FLOAT_NAMES,
    CallableSubject,
    float_outputs,
    host_dtype,
)
from workbench.checks.subjects.libraries import Library, LibraryDevice
from workbench.checks.subjects.nesting import Flattened


class Jax(Library):
    name = "JAX"

    def is_array(self, x: Any) -> bool:
        if isinstance(x, jax.Array):
            return not jax.dtypes.issubdtype(x.dtype, jax.dtypes.prng_key)
        return isinstance(x, np.ndarray | np.floating)

    def flatten(self, tree: Any) -> Flattened:
        named, structure = jax.tree_util.tree_flatten_with_path(tree)
        paths = [jax.tree_util.keystr(path) for path, _ in named]
        return Flattened(paths, [leaf for _, leaf in named], structure.unflatten)

    def read(self, name: str, x: Any) -> Argument:
        if isinstance(x, jax.core.Tracer):
            raise TypeError(
                f"gradcheck: {name} is being traced, so it has no values; "
                "call gradcheck outside jit, grad and vmap, on the transformed function"
            )
        array = x if isinstance(x, jax.Array) else jnp.asarray(x)
        if array.dtype.kind not in "biu" and array.dtype.name not in FLOAT_NAMES:
            raise TypeError(
                f"gradcheck: {name} is {array.dtype}, and only float16, float32 and float64 values "
                "can be checked. Convert it, as with .astype('float32')"
            )
        device = min(array.devices(), key=lambda each: each.id)
        return Argument(name, np.array(array), is_array=True, device=_name(device))

    def read_devices(self, devices: DevicesLike) -> list[str]:
        if isinstance(devices, str) and devices == "all":
            return list(dict.fromkeys(["cpu", _name(jax.local_devices()[0])]))
        return list(dict.fromkeys(map(_name, listed("gradcheck", "devices", devices))))

    def probe(self, device: str) -> LibraryDevice | DeviceUnavailableError:
        version = f"JAX {jax.__version__}"
        try:
            kind = _device(device).device_kind
        except (RuntimeError, IndexError, ValueError):
            return DeviceUnavailableError(
                device,
                f"{version} cannot use a device named {device} on this machine",
                "Check on cpu, or install JAX's plug-in for that device",
            )
        hardware = f"{platform.machine()} processor" if kind == "cpu" else kind
        is_rounded = kind != "cpu" and jax.config.jax_default_matmul_precision is None
        caveat = "JAX may round the inputs of float32 matrix products on this device"
        return LibraryDevice(
            device, f"{hardware}, {version}", lowered_accuracy=(caveat,) * is_rounded
        )

    def subject(
        self, function: Callable[..., Any], arguments: Sequence[Argument], device: str
    ) -> CallableSubject:
        return JaxSubject(function, arguments, device)


def _name(device: Any) -> str:
    if isinstance(device, jax.Device):
        device = f"{device.platform}:{jax.local_devices(backend=device.platform).index(device)}"
    return str(device).removesuffix(":0")


def _device(name: str) -> Any:
    kind, _, number = name.partition(":")
    return jax.local_devices(backend=kind)[int(number or 0)]


class JaxSubject(CallableSubject):
    """The function is never compiled here, so it may branch on values."""

    def __init__(
        self, function: Callable[..., Any], arguments: Sequence[Argument], device: str
    ) -> None:
        super().__init__(function, arguments, device)
        self.element_budget, self.sample_size = 32, 8  # Each op costs far more than in NumPy.
        self._needs_x64 = any(x.is_float and x.value.dtype == np.float64 for x in arguments)

    def _settings(self) -> AbstractContextManager[object]:
        """64-bit types for this thread and this block only, if the inputs need them."""
        settings: AbstractContextManager[object] = (
            jax.enable_x64(True) if self._needs_x64 else nullcontext()
        )
        return settings

    def to_library(self, argument: Argument, values: NDArray[Any]) -> jax.Array:
        with self._settings():
            # A copy, since JAX may share the memory and the function may donate it.
            return jax.device_put(np.array(values, argument.value.dtype), _device(argument.device))

    def was_written(self, x: jax.Array, argument: Argument) -> bool:
        return False

    def run(self, arguments: list[Any]) -> list[jax.Array]:
        with self._settings():
            result = self.call_function(arguments)
        return float_outputs(result, jax.tree_util.tree_leaves(result), _is_float)

    def _of(self, arguments: list[Any], positions: Sequence[int]) -> Callable[..., list[jax.Array]]:
        """The function of only some of its arguments."""

        def run(*chosen: Any) -> list[jax.Array]:
            replaced = dict(zip(positions, chosen, strict=True))
            return self.run([replaced.get(i, x) for i, x in enumerate(arguments)])

        return run

    @cached_property
    def _jaxpr(self) -> Any:
        """The function as a list of primitives. None if it needs values to decide what to do."""
        arguments = self.arguments_with({})
        trace = jax.make_jaxpr(self._of(arguments, self._checked))
        try:
            with self._settings():
                return trace(*[arguments[i] for i in self._checked]).jaxpr
        except Exception:  # It ran on values, so whatever this is comes from tracing.
            return None

    def dtypes_used(self, arguments: list[Any], outputs: list[jax.Array]) -> list[HostDType]:
        """An `astype` on the way from the inputs to the outputs limits the whole function."""
        used = {y.dtype for y in outputs}
        if self._jaxpr is not None:
            used.update(_dtypes_after(self._jaxpr, self._jaxpr.invars))
        return [host_dtype(dtype.name) for dtype in used]

    def draws_random_numbers(self) -> bool:
        return self._jaxpr is None or "random_bits" in str(self._jaxpr)

    def to_host(self, outputs: Sequence[jax.Array]) -> Floats:
        return np.concatenate([np.asarray(y, np.float64).ravel() for y in outputs])

    def run_backward(self, arguments: list[Any], upstream: Floats) -> Sequence[jax.Array]:
        return self.pull_back(arguments, self.shaped_as_outputs(upstream), recorded=False)

    def pull_back(
        self, arguments: list[Any], upstreams: Sequence[Any], recorded: bool
    ) -> Sequence[jax.Array]:
        with self._settings():
            primals = [arguments[i] for i in self._checked]
            outputs, pull = jax.vjp(self._of(arguments, self._checked), *primals)
            weights = [jnp.asarray(g, y.dtype) for g, y in zip(upstreams, outputs, strict=True)]
            return list(pull(weights))

    def push_forward(
        self, arguments: list[Any], position: int, tangent: jax.Array
    ) -> Sequence[jax.Array]:
        with self._settings():
            function = self._of(arguments, [position])
            return list(jax.jvp(function, [arguments[position]], [tangent])[1])


def _is_float(y: Any) -> bool:
    return isinstance(y, jax.Array) and bool(jnp.issubdtype(y.dtype, jnp.floating))


def _dtypes_after(jaxpr: Any, sources: Sequence[Any]) -> Iterator[Any]:
    """The dtypes of the floats that are computed from `sources` by way of floats."""
    reached = set(map(id, sources))
    for step in jaxpr.eqns:
        is_reached = [id(x) in reached for x in step.invars]
        if not any(is_reached):
            continue
        floats = [y for y in step.outvars if _holds_floats(y)]
        reached.update(map(id, floats))
        yield from (y.aval.dtype for y in floats)
        for inner in jax.extend.core.jaxprs_in_params(step.params):
            # A loop or a branch numbers its inputs differently. Then any of them may be reached.
            flags = (
                is_reached if len(inner.invars) == len(is_reached) else [True] * len(inner.invars)
            )
            pairs = zip(inner.invars, flags, strict=True)
            yield from _dtypes_after(inner, [x for x, flag in pairs if flag and _holds_floats(x)])


def _holds_floats(variable: Any) -> bool:
    return hasattr(variable.aval, "dtype") and jnp.issubdtype(variable.aval.dtype, jnp.floating)


LIBRARY = Jax()

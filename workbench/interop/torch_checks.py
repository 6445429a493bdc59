"""Checking PyTorch functions, modules and custom Functions, which run in PyTorch throughout."""

import platform
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.autograd import forward_ad

from workbench.backends.protocol import DeviceUnavailableError, HostDType
from workbench.checks.arrays import Floats
from workbench.checks.options import DevicesLike, listed
from workbench.checks.subjects.arguments import Argument
from workbench.checks.subjects.callables import CallableSubject, float_outputs, host_dtype
from workbench.checks.subjects.libraries import Library, LibraryDevice
from workbench.checks.subjects.nesting import leaves_of

# A larger tensor that is held fixed is copied again only when PyTorch has seen a write to it.
ALWAYS_COPIED = 2**16


class PyTorch(Library):
    name = "PyTorch"

    def is_array(self, x: object) -> bool:
        return isinstance(x, torch.Tensor)

    def is_module(self, x: object) -> bool:
        return isinstance(x, torch.nn.Module)

    def needs_stand_in(self, x: object) -> bool:
        return self.is_array(x)

    def read(self, name: str, x: Any) -> Argument:
        if x.is_complex() or x.dtype == torch.bfloat16 or x.layout != torch.strided or x.is_meta:
            raise TypeError(
                f"gradcheck: {name} is a {x.dtype} tensor with layout {x.layout} on {x.device}, "
                "and only dense float16, float32 and float64 values can be checked. Convert it, "
                "as with .float(), .to_dense() or torch.view_as_real"
            )
        values = x.numpy(force=True).copy()
        return Argument(
            name, values, is_array=True, device=_name(x.device), requires_grad=x.requires_grad
        )

    def read_devices(self, devices: DevicesLike) -> list[str]:
        if isinstance(devices, str) and devices == "all":
            return ["cpu", "cuda", *["mps"] * torch.backends.mps.is_available()]
        return list(dict.fromkeys(map(_name, listed("gradcheck", "devices", devices))))

    def probe(self, device: str) -> LibraryDevice | DeviceUnavailableError:
        version = f"PyTorch {torch.__version__}"
        try:
            torch.zeros(1, device=device).cpu()
        except Exception:  # Each kind of device has an exception of its own.
            return DeviceUnavailableError(
                device,
                f"{version} cannot use a device named {device} on this machine",
                "Check on cpu, or install a build of PyTorch for that device",
            )
        if device.startswith("cuda"):
            hardware = f"{torch.cuda.get_device_name(device)}, {version}"
            return LibraryDevice(device, hardware, lowered_accuracy=_tf32_caveats())
        if device == "cpu":
            return LibraryDevice(device, f"{platform.machine()} processor, {version}")
        found = LibraryDevice(device, f"{device} device, {version}")
        if device == "mps":
            found.dtypes -= {np.dtype("float64")}
        return found

    def subject(
        self, function: Callable[..., Any], arguments: Sequence[Argument], device: str
    ) -> CallableSubject:
        return TorchSubject(function, arguments, device)


def _name(device: object) -> str:
    return str(device).removesuffix(":0")


def _tf32_caveats() -> tuple[str, ...]:
    caveats = []
    for ops, settings in (
        ("matrix products", torch.backends.cuda.matmul),
        ("convolutions", torch.backends.cudnn),
    ):
        with suppress(RuntimeError):  # PyTorch refuses to say once its newer settings are in use.
            if settings.allow_tf32:
                caveats.append(f"PyTorch may round the inputs of float32 {ops} to 11 bits (TF32)")
    return tuple(caveats)


@contextmanager
def _recording() -> Iterator[None]:
    with torch.inference_mode(False), torch.enable_grad():
        yield


class TorchSubject(CallableSubject):
    def __init__(
        self, function: Callable[..., Any], arguments: Sequence[Argument], device: str
    ) -> None:
        super().__init__(function, arguments, device)
        self._uploaded: dict[Argument, torch.Tensor] = {}

    def to_library(self, argument: Argument, values: NDArray[Any]) -> torch.Tensor:
        with _recording():
            x = self._uploaded.get(argument)
            if x is None or x._version:
                x = torch.from_numpy(np.array(values, argument.value.dtype)).to(argument.device)
                if not argument.is_checked and values.size > ALWAYS_COPIED:
                    self._uploaded[argument] = x
            return x.detach().requires_grad_(argument.is_tracked)

    def writable(self, x: torch.Tensor) -> torch.Tensor:
        with _recording():
            return x.clone()

    def was_written(self, x: torch.Tensor, argument: Argument) -> bool:
        # A write through `.data` or `.numpy()` is not counted in the version.
        return bool(x._version) or super().was_written(x, argument)

    def run(self, arguments: list[Any]) -> list[torch.Tensor]:
        with _recording():
            result = self.call_function(arguments)
        return float_outputs(result, list(leaves_of(result)), _is_float)

    def dtypes_used(self, arguments: list[Any], outputs: list[torch.Tensor]) -> list[HostDType]:
        """A `.float()` on the way from the inputs to the outputs limits the whole function."""
        used, leaves = {y.dtype for y in outputs}, {id(arguments[i]) for i in self._checked}
        on_the_way: set[Any] = set()
        for node in _oldest_first([y.grad_fn for y in outputs if y.grad_fn is not None]):
            if id(getattr(node, "variable", None)) in leaves or any(
                earlier in on_the_way for earlier, _ in node.next_functions
            ):
                on_the_way.add(node)
                used.update(each.dtype for each in getattr(node, "_input_metadata", ()))
        names = [str(dtype).removeprefix("torch.") for dtype in used if dtype.is_floating_point]
        return list(map(host_dtype, names))

    def draws_random_numbers(self) -> bool:
        # It may set a seed, so it is started from two states. Only a pure function keeps both.
        with torch.random.fork_rng(devices=[]):
            for seed in (1, 2):
                before = torch.default_generator.manual_seed(seed).get_state()
                self.run(self.arguments_with({}))
                if not torch.equal(before, torch.get_rng_state()):
                    return True
        return False

    def without_graph(self, output: torch.Tensor) -> torch.Tensor:
        return output.detach().clone()  # The function may write its next result in the same place.

    def to_host(self, outputs: Sequence[torch.Tensor]) -> Floats:
        flat = [y.detach().reshape(-1) for y in outputs]
        if len({(y.device, y.dtype) for y in flat}) == 1:  # Each read from a GPU is slow.
            flat = [torch.cat(flat)]
        return np.concatenate([y.cpu().double().numpy() for y in flat])

    def run_backward(self, arguments: list[Any], upstream: Floats) -> Sequence[torch.Tensor]:
        with _recording():
            upstreams = [torch.from_numpy(np.array(g)) for g in self.shaped_as_outputs(upstream)]
        return list(map(self.without_graph, self.pull_back(arguments, upstreams, recorded=False)))

    def pull_back(
        self, arguments: list[Any], upstreams: Sequence[torch.Tensor], recorded: bool
    ) -> Sequence[torch.Tensor]:
        leaves, outputs = [arguments[i] for i in self._checked], self.run(arguments)
        with _recording():
            linked = [
                (y, g.to(y)) for y, g in zip(outputs, upstreams, strict=True) if y.requires_grad
            ]
            gradients = [None] * len(leaves)
            if linked:
                gradients = torch.autograd.grad(
                    [y for y, _ in linked],
                    leaves,
                    [g for _, g in linked],
                    retain_graph=True,  # Part of the graph may be the user's.
                    create_graph=recorded,
                    allow_unused=True,
                )
            return [
                torch.zeros_like(x) if g is None else g.to_dense()
                for x, g in zip(leaves, gradients, strict=True)
            ]

    def push_forward(
        self, arguments: list[Any], position: int, tangent: torch.Tensor
    ) -> Sequence[torch.Tensor]:
        with _recording(), forward_ad.dual_level():
            arguments[position] = forward_ad.make_dual(arguments[position], tangent.detach())
            duals = [forward_ad.unpack_dual(y) for y in self.run(arguments)]
            return [torch.zeros_like(y) if t is None else t.detach().clone() for y, t in duals]


def _is_float(y: Any) -> bool:
    return isinstance(y, torch.Tensor) and bool(y.is_floating_point())


def _oldest_first(roots: Sequence[Any]) -> Iterator[Any]:
    """Each node after those that it points at, without recursion: a graph may be very deep."""
    seen, stack = set(), [(node, False) for node in roots]
    while stack:
        node, is_ready = stack.pop()
        if is_ready:
            yield node
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            stack += [(earlier, False) for earlier, _ in node.next_functions if earlier is not None]


LIBRARY = PyTorch()

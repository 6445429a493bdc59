"""What the checker must know of a library, and which library a function belongs to.

workbench and NumPy are described here, and PyTorch and JAX in `workbench.interop`.
"""

import importlib
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.autograd.variable import is_tensor
from workbench.backends.protocol import DeviceUnavailableError, HostDType
from workbench.backends.registry import get_backend, probe
from workbench.basics.dtypes import FLOATS
from workbench.basics.host_data import to_host_array
from workbench.basics.placement import get_default_device
from workbench.checks.case import Processor
from workbench.checks.options import DevicesLike, read_devices
from workbench.checks.subjects.arguments import Argument
from workbench.checks.subjects.callables import CallableSubject
from workbench.checks.subjects.nesting import Flattened, flatten, leaves_of
from workbench.checks.subjects.numpy_pairs import NumPySubject
from workbench.checks.subjects.tensors import TensorSubject
from workbench.nn import Module
from workbench.tensors.tensor import Tensor

_ADAPTERS = {"PyTorch": "workbench.interop.torch_checks", "JAX": "workbench.interop.jax_checks"}


@dataclass
class LibraryDevice:
    """A device as another library drives it."""

    name: str
    hardware: str
    is_software: bool = False
    dtypes: frozenset[HostDType] = frozenset(each.dtype for each in FLOATS)
    lowered_accuracy: tuple[str, ...] = ()

    def caveats(self) -> list[str]:
        return list(self.lowered_accuracy)


class Library(ABC):
    name: str

    @abstractmethod
    def is_array(self, x: object) -> bool:
        """Whether `x`, given as an input, is to reach the function as this library's array."""

    @abstractmethod
    def read(self, name: str, x: Any) -> Argument:
        """An array, brought to the host. Raises TypeError if NumPy cannot hold it."""

    @abstractmethod
    def probe(self, device: str) -> Processor | DeviceUnavailableError: ...

    @abstractmethod
    def subject(
        self, function: Callable[..., Any], arguments: Sequence[Argument], device: str
    ) -> CallableSubject: ...

    def read_devices(self, devices: DevicesLike) -> list[str]:
        return read_devices("gradcheck", devices)

    def flatten(self, tree: Any) -> Flattened:
        return flatten(tree, self.is_array)

    def is_module(self, x: object) -> bool:
        return False

    def needs_stand_in(self, x: object) -> bool:
        """Whether `x`, if closed over, could be written to, or could clash with a wider input."""
        return False


class Workbench(Library):
    name = "workbench"

    def is_array(self, x: object) -> bool:
        return is_tensor(x) or isinstance(x, np.ndarray | np.floating)

    def is_module(self, x: object) -> bool:
        return isinstance(x, Module)

    def needs_stand_in(self, x: object) -> bool:
        return is_tensor(x)

    def read(self, name: str, x: Any) -> Argument:
        if is_tensor(x):
            return Argument(
                name, x.numpy(), is_array=True, device=x.device.type, requires_grad=x.requires_grad
            )
        return Argument(
            name, to_host_array("gradcheck", x), is_array=True, device=get_default_device().type
        )

    def probe(self, device: str) -> Processor | DeviceUnavailableError:
        return probe(device)

    def subject(
        self, function: Callable[..., Any], arguments: Sequence[Argument], device: str
    ) -> CallableSubject:
        return TensorSubject(function, arguments, device)


class NumPy(Library):
    name = "NumPy"

    def __init__(self, backward: Callable[..., Any]) -> None:
        self.backward = backward

    def is_array(self, x: object) -> bool:
        return isinstance(x, np.ndarray | np.floating) or _owner_of(x) in _ADAPTERS or is_tensor(x)

    def flatten(self, tree: Any) -> Flattened:
        return flatten(tree, lambda _: False)  # `backward` gives one gradient for each argument.

    def read(self, name: str, x: Any) -> Argument:
        tracked = getattr(x, "requires_grad", None)
        return Argument(name, to_host_array("gradcheck", x), is_array=True, requires_grad=tracked)

    def probe(self, device: str) -> Processor | DeviceUnavailableError:
        if device == "cpu":
            return get_backend(device)
        return DeviceUnavailableError(
            device,
            "NumPy functions run on cpu only",
            "Write the pair as an autograd.Function to check it on other devices",
        )

    def subject(
        self, function: Callable[..., Any], arguments: Sequence[Argument], device: str
    ) -> CallableSubject:
        return NumPySubject(function, self.backward, arguments)


def library_of(function: Callable[..., Any], inputs: Sequence[Any]) -> Library:
    """The library of the inputs' tensors, or of the function if it is a module."""
    leaves = [getattr(function, "__self__", function), *leaves_of(inputs)]
    if jax := sys.modules.get("jax"):  # Only JAX can see into the classes registered with it.
        leaves += [x for each in leaves[1:] for x in jax.tree_util.tree_leaves(each)]
    owners = sorted({owner for x in leaves if (owner := _owner_of(x))})
    if len(owners) > 1:
        raise TypeError(
            f"gradcheck: got tensors or modules of {' and '.join(owners)} together; "
            "convert them all to the library that the function is written in"
        )
    if not owners or owners[0] not in _ADAPTERS:
        return Workbench()
    library: Library = importlib.import_module(_ADAPTERS[owners[0]]).LIBRARY
    return library


def _owner_of(x: object) -> str | None:
    """A library that has not been imported can have no tensors, so none is imported to ask."""
    torch, jax = sys.modules.get("torch"), sys.modules.get("jax")
    if torch and isinstance(x, torch.Tensor | torch.nn.Module):
        return "PyTorch"
    if jax and isinstance(x, jax.Array):
        return "JAX"
    return "workbench" if isinstance(x, Tensor | Module) else None

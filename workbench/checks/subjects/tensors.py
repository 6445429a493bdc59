"""A function on workbench tensors as a subject, and the way between those and the host."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.autograd import enable_grad, grad, no_grad
from workbench.autograd.forward_mode import push_forward
from workbench.autograd.graph import Edge, reachable
from workbench.autograd.variable import is_tensor
from workbench.backends.protocol import Backend, HostDType
from workbench.backends.registry import get_backend
from workbench.checks.arrays import Floats
from workbench.checks.subjects.arguments import Argument
from workbench.checks.subjects.callables import CallableSubject, float_outputs
from workbench.checks.subjects.nesting import leaves_of
from workbench.recording.nodes import op_name
from workbench.tensors.tensor import Tensor


class TensorSubject(CallableSubject):
    def __init__(
        self, function: Callable[..., Any], arguments: Sequence[Argument], device: str
    ) -> None:
        super().__init__(function, arguments, device)
        self._uploaded: dict[Argument, Tensor] = {}

    def to_library(self, argument: Argument, values: NDArray[Any]) -> Tensor:
        backend = get_backend(argument.device)
        if values is not argument.value:
            x = upload(values, argument.value.dtype, backend)
        else:
            if argument not in self._uploaded:
                self._uploaded[argument] = upload(values, values.dtype, backend)
            x = self._uploaded[argument]._new_handle()
        return x.requires_grad_(argument.is_tracked)

    def writable(self, x: Tensor) -> Tensor:
        with enable_grad():
            return x.clone()

    def was_written(self, x: Tensor, argument: Argument) -> bool:
        # Arrays never change, so a clone shares its array until a write rebinds it.
        return x._current()._array is not self._uploaded[argument]._array

    def run(self, arguments: list[Any]) -> list[Tensor]:
        with enable_grad():
            return float_tensors(self.call_function(arguments))

    def dtypes_used(self, arguments: list[Any], outputs: list[Tensor]) -> list[HostDType]:
        """A `.float()` on the way from the inputs to the outputs limits the whole function."""
        on_the_way = {arguments[i]._edge()[0] for i in self._checked}
        used = [y.dtype.dtype for y in outputs]
        for node in reachable(y.grad_fn for y in outputs if y.grad_fn is not None):
            if any(earlier in on_the_way for earlier, _ in node.next_functions):
                on_the_way.add(node)
                used += [dtype for _, dtype, _ in node.outputs if dtype.kind == "f"]
        return used

    def notes_on(self, outputs: list[Tensor]) -> tuple[str, ...]:
        nodes = reachable(y.grad_fn for y in outputs if y.grad_fn is not None)
        names = dict.fromkeys(op_name(node.name()) for node in nodes if node.ran_on_host)
        note = f"{', '.join(names)} ran on the host, since this device has no kernel for that"
        return (note,) if names else ()

    def without_graph(self, output: Tensor) -> Tensor:
        return output._new_handle(linked=False)

    def to_host(self, outputs: Sequence[Tensor]) -> Floats:
        return read_back(outputs)

    def run_backward(self, arguments: list[Any], upstream: Floats) -> Sequence[Tensor]:
        leaves = [arguments[i] for i in self._checked]
        outputs = self.run(arguments)
        upstreams = list(map(upload_like, self.shaped_as_outputs(upstream), outputs))
        return vector_jacobian_product(outputs, leaves, upstreams, recorded=False)

    def pull_back(
        self, arguments: list[Any], upstreams: Sequence[Tensor], recorded: bool
    ) -> Sequence[Tensor]:
        outputs, leaves = self.run(arguments), [arguments[i] for i in self._checked]
        weights = [g.to(y) for g, y in zip(upstreams, outputs, strict=True)]
        return vector_jacobian_product(outputs, leaves, weights, recorded)

    def push_forward(
        self, arguments: list[Any], position: int, tangent: Tensor
    ) -> Sequence[Tensor]:
        edge, outputs = arguments[position]._edge(), self.run(arguments)
        with no_grad():
            found = push_forward({edge: tangent.detach()}, [y._edge() for y in outputs])
        return [y._filled(0) if t is None else t for y, t in zip(outputs, found, strict=True)]


def float_tensors(result: object) -> list[Tensor]:
    leaves = list(leaves_of(result))
    return float_outputs(result, leaves, lambda y: is_tensor(y) and y.is_floating_point())


def vector_jacobian_product(
    outputs: Sequence[Tensor], inputs: Sequence[Tensor], upstreams: Sequence[Tensor], recorded: bool
) -> Sequence[Tensor]:
    """The gradient for each input, which is zeros where the graph does not lead to it."""
    linked = [i for i, y in enumerate(outputs) if y.requires_grad]
    if not linked:
        return [x._filled(0) for x in inputs]
    return grad(
        [outputs[i] for i in linked],
        inputs,
        [upstreams[i] for i in linked],
        retain_graph=True,  # A pass that releases would end the stay of the notebook's last one.
        create_graph=recorded,
        materialize_grads=True,
    )


def read_back(tensors: Sequence[Tensor]) -> Floats:
    """The tensors end to end. They are joined on the device, since each read from it is slow."""
    backend, dtype = tensors[0]._backend, tensors[0].dtype
    if backend.name == "cpu" or any(y._backend is not backend or y.dtype != dtype for y in tensors):
        return np.concatenate([y.numpy().ravel() for y in tensors], dtype=np.float64)
    flat = [backend.reshape(y._current()._array, (y.numel(),)) for y in tensors]
    joined = flat[0] if len(flat) == 1 else backend.concat(flat, 0)
    return backend.to_host(joined).astype(np.float64)


def upload(values: NDArray[Any], dtype: HostDType, backend: Backend) -> Tensor:
    return Tensor._wrap(backend.from_host(np.asarray(values, dtype)), backend)


def upload_like(values: Floats, y: Tensor) -> Tensor:
    return upload(values, y.dtype.dtype, y._backend)


def seeds_of(outputs: Sequence[Tensor], upstreams: Sequence[Floats]) -> list[tuple[Edge, Tensor]]:
    """Where the engine's `walk` starts, for these upstream gradients."""
    pairs = zip(outputs, upstreams, strict=True)
    return [(y._edge(), upload_like(upstream, y)) for y, upstream in pairs if y.requires_grad]

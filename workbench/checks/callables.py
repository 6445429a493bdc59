"""The user's function as a subject: one on workbench tensors, or a pair on NumPy arrays."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.autograd import enable_grad, grad, no_grad
from workbench.autograd.forward_mode import push_forward
from workbench.autograd.graph import reachable
from workbench.autograd.variable import is_tensor
from workbench.backends.protocol import Backend, HostDType, Shape
from workbench.backends.registry import get_backend
from workbench.checks.arguments import Argument
from workbench.checks.nesting import leaves_of
from workbench.checks.report import Floats
from workbench.checks.scales import element_scales
from workbench.checks.subject import Input, Points, Subject, coarsest
from workbench.tensor import Tensor


class CallableSubject(Subject):
    """A function of several arguments, with one output or several. A subclass knows the library."""

    def __init__(
        self, function: Callable[..., Any], arguments: Sequence[Argument], device: str
    ) -> None:
        self.function, self.arguments, self.device = function, arguments, device
        self._checked = [i for i, argument in enumerate(arguments) if argument.is_checked]
        self.inputs = [_as_input(arguments[i]) for i in self._checked]
        self._output_shapes: list[Shape] = []
        self._copied: list[int] = []
        self.notes: tuple[str, ...] = ()  # What `call` found out, for the row to mention.
        self.probe_error: Exception | None = None  # The first that was raised at a probe.
        # A call costs a hundred times as much on a GPU, and a model has many small parameters.
        one_by_one = sum(x.values.size for x in self.inputs if x.values.size <= self.element_budget)
        if device != "cpu" or one_by_one > 2 * self.element_budget:
            self.element_budget, self.sample_size = 32, 8

    @abstractmethod
    def run(self, arguments: list[Any]) -> list[Any]:
        """The float outputs, as the library's own arrays."""

    @abstractmethod
    def run_backward(self, arguments: list[Any], upstream: Floats) -> Sequence[Any]:
        """The gradient for each checked input, as the library's own arrays."""

    @abstractmethod
    def to_library(self, argument: Argument, values: NDArray[Any]) -> Any: ...

    @abstractmethod
    def to_host(self, outputs: Sequence[Any]) -> Floats:
        """The outputs end to end."""

    def pull_back(
        self, arguments: list[Any], upstreams: Sequence[Any], recorded: bool
    ) -> Sequence[Any]:
        """As `run_backward`, on the library's arrays. If `recorded`, it can be differentiated."""
        raise NotImplementedError("this library has no second derivatives")

    def push_forward(self, arguments: list[Any], position: int, tangent: Any) -> Sequence[Any]:
        """The tangent of each float output, when one argument moves along `tangent`."""
        raise NotImplementedError("this library has no forward mode")

    def writable(self, x: Any) -> Any:
        """A copy that the function may change in place, and through which gradients still flow."""
        return x

    def was_written(self, x: Any, argument: Argument) -> bool:
        if x.shape != argument.value.shape:
            return True
        before = argument.value.astype(np.float64).ravel()
        return not np.array_equal(self.to_host([x]), before, equal_nan=True)

    def draws_random_numbers(self) -> bool:
        """Whether it does so in a way that another dtype or device may give it other numbers."""
        return False

    @cached_property
    def _written(self) -> list[int]:
        """The positions of the inputs that the function changes in place."""
        watched = [i for i, x in enumerate(self.arguments) if x.is_array and x.is_input]
        arguments = self.arguments_with({})
        for i in watched:
            arguments[i] = self.writable(arguments[i])
        with suppress(Exception):  # It may insist on leaves. A real error comes again in `call`.
            self.run(arguments)
        return [i for i in watched if self.was_written(arguments[i], self.arguments[i])]

    @property
    def written_inputs(self) -> list[str]:
        return [self.arguments[i].name for i in self._written]

    def call_function(self, arguments: list[Any]) -> Any:
        """A leaf cannot change in place, so an input that the function writes to is copied."""
        return self.function(
            *[self.writable(x) if i in self._copied else x for i, x in enumerate(arguments)]
        )

    def arguments_with(self, changed: dict[int, NDArray[Any]]) -> list[Any]:
        """New arrays for each call, so that a function that writes to them spoils nothing."""
        at = {self._checked[position]: values for position, values in changed.items()}
        arguments = []
        for i, argument in enumerate(self.arguments):
            values = at[i].reshape(argument.value.shape) if i in at else argument.value
            arguments.append(self.to_library(argument, values) if argument.is_array else values)
        return arguments

    def call(self) -> tuple[Floats, HostDType]:
        self._copied = self._written
        arguments = self.arguments_with({})
        outputs = self.run(arguments)
        self._output_shapes, self.notes = [y.shape for y in outputs], self.notes_on(outputs)
        values = self.to_host(outputs)
        if not values.size:
            raise ValueError("gradcheck: the function's output is empty; give it larger inputs")
        return values[None], coarsest(self.dtypes_used(arguments, outputs))

    def dtypes_used(self, arguments: list[Any], outputs: list[Any]) -> list[HostDType]:
        return [y.dtype for y in outputs]

    def notes_on(self, outputs: list[Any]) -> tuple[str, ...]:
        return ()

    def outputs_at(self, points: Points) -> Floats:
        def outputs(arguments: list[Any], _: int) -> list[Any]:
            results = self.run(arguments)
            if [y.shape for y in results] != self._output_shapes:
                raise ValueError("the outputs changed shape")
            return [self.without_graph(y) for y in results]

        return self._at_each(points, outputs, self.output.size)

    def gradients(self, upstream: Floats) -> list[Floats]:
        _ = self.output  # The first call finds the shapes of the outputs.
        gradients = self.run_backward(self.arguments_with({}), upstream)
        return self._by_input(self.to_host(gradients)[None])

    def gradients_at(self, points: Points, upstreams: Floats) -> list[Floats]:
        def gradients(arguments: list[Any], index: int) -> Sequence[Any]:
            return self.run_backward(arguments, upstreams[index])

        size = sum(x.values.size for x in self.inputs)
        return self._by_input(self._at_each(points, gradients, size))

    def tangents(
        self, changed: dict[int, NDArray[Any]], position: int, directions: Sequence[Floats]
    ) -> Floats:
        """Forward mode: the outputs' tangents for each direction in which one input moves."""
        at = self._checked[position]
        argument, found = self.arguments[at], list[Any]()
        for direction in directions:
            tangent = self.to_library(argument, direction.reshape(argument.value.shape))
            found += self.push_forward(self.arguments_with(changed), at, tangent)
        return self.to_host(found).reshape(len(directions), -1)

    def _at_each(
        self, points: Points, compute: Callable[[list[Any], int], Sequence[Any]], size: int
    ) -> Floats:
        """Compute at every point, and only then read the results back, all at once."""
        found = np.full((len(next(iter(points.values()))), 1, size), np.nan)
        worked: list[int] = []
        results: list[Any] = []
        for index in range(len(found)):
            arguments = self.arguments_with({i: stack[index] for i, stack in points.items()})
            try:
                results += compute(arguments, index)
                worked.append(index)
            except Exception as error:  # The point is the checker's, and may be out of the domain.
                self.probe_error = self.probe_error or error.with_traceback(None)
        if worked:
            found[worked] = self.to_host(results).reshape(len(worked), 1, size)
        return found

    def _by_input(self, joined: Floats) -> list[Floats]:
        return np.split(joined, np.cumsum([x.values.size for x in self.inputs])[:-1], axis=-1)

    def without_graph(self, output: Any) -> Any:
        return output

    def shaped_as_outputs(self, values: Floats) -> tuple[Floats, ...]:
        ends = np.cumsum([np.prod(shape, dtype=int) for shape in self._output_shapes])
        parts = np.split(values.ravel(), ends[:-1])
        return tuple(map(np.reshape, parts, self._output_shapes))


def _as_input(argument: Argument) -> Input:
    values = argument.value.astype(np.float64)
    flat, scales = values.reshape(1, -1), element_scales(values).reshape(1, -1)
    return Input(argument.name, values.shape, argument.value.dtype, flat, scales)


def float_outputs(result: object, leaves: list[Any], is_float: Callable[[Any], bool]) -> list[Any]:
    """The float tensors among the leaves of what the function returned."""
    outputs = list(filter(is_float, leaves))
    if not outputs:
        kind = type(result).__name__
        got = f"{kind} of {result.dtype}" if hasattr(result, "dtype") else kind
        raise TypeError(
            "gradcheck: the function must return a float tensor of its inputs' library, or a "
            f"tuple or dict with one, got {'None' if result is None else got}. Return the result "
            "without .item() or .numpy(), or for a NumPy function pass backward="
        )
    return outputs


def float_tensors(result: object) -> list[Tensor]:
    leaves = list(leaves_of(result))
    return float_outputs(result, leaves, lambda y: is_tensor(y) and y.is_floating_point())


def host_dtype(name: str) -> HostDType:
    """The dtype that another library calls by this name."""
    if name not in ("float16", "float32", "float64"):
        raise TypeError(
            f"gradcheck: the function computes in {name}, which cannot be checked; "
            "turn off mixed precision, or let the function keep its input's dtype"
        )
    return np.dtype(name)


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
        names = dict.fromkeys(
            node.name().removesuffix("Backward") for node in nodes if node.ran_on_host
        )
        note = f"{', '.join(names)} ran on the host, since this device has no kernel for that"
        return (note,) if names else ()

    def without_graph(self, output: Tensor) -> Tensor:
        return output._new_handle(linked=False)

    def to_host(self, outputs: Sequence[Tensor]) -> Floats:
        return read_back(outputs)

    def run_backward(self, arguments: list[Any], upstream: Floats) -> Sequence[Tensor]:
        leaves = [arguments[i] for i in self._checked]
        outputs = self.run(arguments)
        upstreams = [
            upload(weights, y.dtype.dtype, y._backend)
            for weights, y in zip(self.shaped_as_outputs(upstream), outputs, strict=True)
        ]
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


class NumPySubject(CallableSubject):
    """`function(*arrays)` with `backward(*arrays, upstream)`."""

    def __init__(
        self,
        function: Callable[..., Any],
        backward: Callable[..., Any],
        arguments: Sequence[Argument],
    ) -> None:
        super().__init__(function, arguments, "cpu")
        self.backward = backward
        self._returns_several = False
        self._output_dtypes: list[HostDType] = []

    def to_library(self, argument: Argument, values: NDArray[Any]) -> NDArray[Any]:
        return values.astype(argument.value.dtype)

    def run(self, arguments: list[Any]) -> list[NDArray[Any]]:
        result = self.call_function(arguments)
        self._returns_several = isinstance(result, tuple | list)
        returned = result if self._returns_several else [result]
        outputs = [np.array(y) for y in returned]
        if not outputs or any(y.dtype.kind != "f" for y in outputs):
            raise TypeError(
                "gradcheck: with backward=, the function must return a float array or a tuple of "
                f"them, got {result!r:.60}. Keep caches and indices out of its result"
            )
        self._output_dtypes = [y.dtype for y in outputs]
        return outputs

    def to_host(self, outputs: Sequence[NDArray[Any]]) -> Floats:
        return np.concatenate([y.ravel() for y in outputs], dtype=np.float64)

    def run_backward(self, arguments: list[Any], upstream: Floats) -> list[Floats]:
        weights = tuple(map(np.array, self.shaped_as_outputs(upstream), self._output_dtypes))
        result = self.backward(*arguments, weights if self._returns_several else weights[0])
        given = list(result) if isinstance(result, tuple | list) else [result]
        if len(given) == len(arguments):
            given = [given[i] for i in self._checked]
        if len(given) != len(self.inputs):
            raise ValueError(
                f"gradcheck: backward returned {len(given)} gradients for {len(self.inputs)} float "
                "inputs; return a tuple with one for each"
            )
        return [_as_gradient(x, each) for x, each in zip(self.inputs, given, strict=True)]


def _as_gradient(x: Input, given: Any) -> Floats:
    gradient = np.zeros(x.shape) if given is None else np.array(given, np.float64)
    if gradient.shape != x.shape:
        raise ValueError(
            f"gradcheck: backward returned shape {gradient.shape} for {x.name}, which has shape "
            f"{x.shape}; return a gradient shaped like the input"
        )
    return gradient

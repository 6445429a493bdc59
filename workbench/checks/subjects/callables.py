"""The user's function as a subject: the part that is the same in every library."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.backends.protocol import HostDType, Shape
from workbench.checks.arrays import Floats
from workbench.checks.scales import element_scales
from workbench.checks.subjects.arguments import Argument
from workbench.checks.subjects.subject import Input, Points, Subject, coarsest

FLOAT_NAMES = ("float16", "float32", "float64")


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


def host_dtype(name: str) -> HostDType:
    """The dtype that another library calls by this name."""
    if name not in FLOAT_NAMES:
        raise TypeError(
            f"gradcheck: the function computes in {name}, which cannot be checked; "
            "turn off mixed precision, or let the function keep its input's dtype"
        )
    return np.dtype(name)

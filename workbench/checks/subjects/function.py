"""The user's function as a subject, in whichever framework it is written."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.backends.protocol import HostDType, Shape
from workbench.checks.arrays import Floats
from workbench.checks.subjects.arguments import Argument
from workbench.checks.subjects.results import checked_outputs
from workbench.checks.subjects.subject import Input, Points, Subject, coarsest
from workbench.frameworks.protocol import FLOAT_NAMES, Framework
from workbench.frameworks.trace import Trace

LIFTED = "the function casts to float32, and was kept from that for the float64 reference"


class FunctionSubject(Subject):
    """A function of several arguments, with one output or several."""

    def __init__(
        self,
        function: Callable[..., Any],
        arguments: Sequence[Argument],
        framework: Framework,
        device: str,
        lifts_casts: bool = False,
    ) -> None:
        self.function, self.arguments, self.framework = function, arguments, framework
        self.device, self.lifts_casts = device, lifts_casts
        self.checked = [i for i, argument in enumerate(arguments) if argument.is_checked]
        self.inputs = [Input.of(arguments[i].name, arguments[i].value) for i in self.checked]
        self.written: list[int] = []  # The positions of the inputs that it changes in place.
        self.notes: tuple[str, ...] = ()  # What `call` found out, for the row to mention.
        self.probe_error: Exception | None = None  # The first that was raised at a probe.
        self._has_float64 = any(x.is_float and x.value.dtype == np.float64 for x in arguments)
        self._output_shapes: list[Shape] = []
        self._uploaded: dict[Argument, Any] = {}
        # A call costs a hundred times as much on a GPU, and a model has many small parameters.
        one_by_one = sum(x.values.size for x in self.inputs if x.values.size <= self.element_budget)
        if device != "cpu" or framework.is_slow_per_op or one_by_one > 2 * self.element_budget:
            self.element_budget, self.sample_size = 32, 8

    def calls_one_by_one(self) -> int:
        """About how many calls it takes to probe each input by itself, here and in float64."""
        sizes = [x.values.size for x in self.inputs]
        probes = [n if n <= self.element_budget else self.sample_size + 8 for n in sizes]
        # Twelve for a probe, six probes' worth for an input's ladders, and fifty for the noise.
        return 2 * (sum(12 * (count + 6) for count in probes) + 50)

    @contextmanager
    def _computing(self) -> Iterator[Any]:
        lifting = self.framework.lifting_casts() if self.lifts_casts else nullcontext(())
        with self.framework.computing(self._has_float64), lifting as lifted:
            yield lifted

    def run(self, arguments: list[Any]) -> list[Any]:
        """The float outputs. A leaf cannot change in place, so one that is written to is copied."""
        copy = self.framework.copy
        result = self.function(
            *[copy(x) if i in self.written else x for i, x in enumerate(arguments)]
        )
        if not (outputs := checked_outputs(result, self.framework)):
            kind = type(result).__name__
            got = f"{kind} of {result.dtype}" if hasattr(result, "dtype") else kind
            raise TypeError(
                "gradcheck: the function must return a float tensor of its inputs' library, or a "
                f"tuple or dict with one, got {'None' if result is None else got}. Return the "
                "result without .item() or .numpy(), or for a NumPy function pass backward="
            )
        return outputs

    def _arguments_with(self, changed: dict[int, NDArray[Any]]) -> list[Any]:
        """New tensors for each call, so that a function that writes to them spoils nothing."""
        at = {self.checked[position]: values for position, values in changed.items()}
        return [
            self._tensor(argument, at.get(i)) if argument.is_array else argument.value
            for i, argument in enumerate(self.arguments)
        ]

    def _tensor(self, argument: Argument, values: NDArray[Any] | None) -> Any:
        x = self._uploaded.get(argument) if values is None else None
        if x is None or not self.framework.is_untouched(x):
            own = np.array(argument.value if values is None else values, argument.value.dtype)
            x = self.framework.from_host(own.reshape(argument.value.shape), argument.device)
            if values is None:
                self._uploaded[argument] = x
        return self.framework.leaf(x, argument.is_tracked)

    def _find_written(self) -> list[int]:
        framework, originals = self.framework, self._arguments_with({})
        watched = [i for i, x in enumerate(self.arguments) if x.is_array and x.role != "found"]
        copies = [framework.copy(x) if i in watched else x for i, x in enumerate(originals)]
        with suppress(Exception):  # It may insist on leaves. A real error comes again in `call`.
            self.run(copies)
        return [i for i in watched if framework.was_written(copies[i], originals[i])]

    def call(self) -> tuple[Floats, HostDType]:
        try:
            return self._call()
        except Exception:
            if not self.lifts_casts:
                raise
            self.lifts_casts = False  # It may need its casts.
            return self._call()

    def _call(self) -> tuple[Floats, HostDType]:
        with self._computing() as lifted:
            self.written = []
            self.written = self._find_written()
            arguments = self._arguments_with({})
            outputs = self.run(arguments)
            survey = self.framework.survey(self.run, arguments, self.checked, outputs)
            self.lifts_casts = bool(lifted)  # The mode has a cost.
        self._output_shapes = [y.shape for y in outputs]
        self.notes = (*survey.notes, *(LIFTED,) * self.lifts_casts)
        if unknown := set(survey.dtypes).difference(FLOAT_NAMES):
            raise TypeError(
                f"gradcheck: the function computes in {min(unknown)}, which cannot be checked; "
                "turn off mixed precision, or let the function keep its input's dtype"
            )
        if not (values := self.framework.joined(outputs)).size:
            raise ValueError("gradcheck: the function's output is empty; give it larger inputs")
        return values[None], coarsest(list(map(np.dtype, survey.dtypes)))

    def draws_by_dtype(self) -> bool:
        with self._computing():
            return self.framework.draws_by_dtype(self.run, lambda: self._arguments_with({}))

    def outputs_at(self, points: Points) -> Floats:
        def outputs(arguments: list[Any], _: int) -> list[Any]:
            results = self.run(arguments)
            if [y.shape for y in results] != self._output_shapes:
                raise ValueError("the outputs changed shape")
            return results

        return self._at_each(points, outputs, self.output.size)

    def pull_back(
        self, arguments: list[Any], upstreams: Sequence[Any], recorded: bool
    ) -> Sequence[Any]:
        found = self.framework.vjp(self.run, arguments, self.checked, upstreams, recorded)
        for x, gradient in zip(self.inputs, found, strict=True):
            if gradient.shape != x.shape:
                raise ValueError(
                    f"gradcheck: backward returned shape {gradient.shape} for {x.name}, which has "
                    f"shape {x.shape}; return a gradient shaped like the input"
                )
        return found

    def gradients(self, upstream: Floats) -> list[Floats]:
        upstreams = self.shaped_as_outputs(upstream)
        with self._computing():
            gradients = self.pull_back(self._arguments_with({}), upstreams, recorded=False)
        return self._by_input(self.framework.joined(gradients)[None])

    def gradients_at(self, points: Points, upstreams: Floats) -> list[Floats]:
        def gradients(arguments: list[Any], index: int) -> Any:
            return self.pull_back(arguments, self.shaped_as_outputs(upstreams[index]), False)

        size = sum(x.values.size for x in self.inputs)
        return self._by_input(self._at_each(points, gradients, size))

    def tangents(
        self, changed: dict[int, NDArray[Any]], position: int, directions: Sequence[Floats]
    ) -> Floats:
        """Forward mode: the outputs' tangents for each direction in which one input moves."""
        at, found = self.checked[position], list[Any]()
        with self._computing():
            for direction in directions:
                tangent = self._tensor(self.arguments[at], direction)
                found += self.framework.jvp(self.run, self._arguments_with(changed), at, tangent)
        return self.framework.joined(found).reshape(len(directions), -1)

    def trace(self, changed: dict[int, NDArray[Any]], upstream: Floats | None = None) -> Trace:
        """One call, and with `upstream` its backward pass."""
        _, trace = self.output, self.framework.trace()
        with self._computing():
            arguments = self._arguments_with(changed)
            for i, argument in enumerate(self.arguments):
                if argument.is_array:
                    roles = argument.is_tracked, argument.role == "parameter"
                    arguments[i] = trace.input(argument.name, arguments[i], *roles)
            trace.close(trace.watch(self.run, arguments))
            if upstream is not None:
                trace.backward(self.shaped_as_outputs(upstream))
        return trace

    def _at_each(
        self, points: Points, compute: Callable[[list[Any], int], Sequence[Any]], size: int
    ) -> Floats:
        """Compute at every point, and only then read the results back, all at once."""
        found = np.full((len(next(iter(points.values()))), 1, size), np.nan)
        worked, results, framework = list[int](), list[Any](), self.framework
        with self._computing():
            for index in range(len(found)):
                arguments = self._arguments_with({i: stack[index] for i, stack in points.items()})
                try:
                    # Copies, since the function may write its next result in the same place.
                    results += [
                        framework.copy(framework.leaf(y)) for y in compute(arguments, index)
                    ]
                    worked.append(index)
                except Exception as error:  # The point is the checker's, and may be out of range.
                    self.probe_error = self.probe_error or error.with_traceback(None)
        if worked:
            found[worked] = framework.joined(results).reshape(len(worked), 1, size)
        return found

    def _by_input(self, joined: Floats) -> list[Floats]:
        return np.split(joined, np.cumsum([x.values.size for x in self.inputs])[:-1], axis=-1)

    def shaped_as_outputs(self, values: Floats) -> tuple[Floats, ...]:
        _ = self.output  # The first call finds the shapes.
        ends = np.cumsum([np.prod(shape, dtype=int) for shape in self._output_shapes])
        parts = np.split(values.ravel(), ends[:-1])
        return tuple(map(np.reshape, parts, self._output_shapes))

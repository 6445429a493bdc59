"""A NumPy function and its hand-written backward pass as a subject."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.backends.protocol import HostDType
from workbench.checks.arrays import Floats
from workbench.checks.subjects.arguments import Argument
from workbench.checks.subjects.callables import CallableSubject
from workbench.checks.subjects.subject import Input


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

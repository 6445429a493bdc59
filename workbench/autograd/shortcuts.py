"""A short way through `Op.apply`, for pointwise ops on floats of one shape, dtype and device.

NumPy multiplies eight values in a quarter of a microsecond. Promoting, broadcasting and looping
over the inputs take ten times that, and most calls need none of it. The functions made here spot
such a call, and build the same node as the long way. They mark it as bare, for sweep.py.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, cast

from numpy import asarray

from workbench.autograd.grad_mode import state
from workbench.autograd.graph import NO_EDGE, Edge, next_serial_number
from workbench.autograd.op import Op
from workbench.autograd.source import call_site
from workbench.autograd.variable import Variable
from workbench.backends.array_module import silenced

if TYPE_CHECKING:
    from workbench.tensor import Tensor

F = TypeVar("F", bound=Callable[..., Any])


def shortcut(op: type[Op]) -> Callable[[F], F]:
    """Marks the function of an op that is one unary function of the backend's table."""
    return lambda long_way: _unary(op, long_way)


def _unary(op: Any, long_way: F) -> F:
    function, read = op.function, op.read_by_rules((True,))

    @functools.wraps(long_way)
    def run(input: Tensor) -> Any:
        if not isinstance(input, Variable) or state.keeping_calls:
            return long_way(input)
        if input._alias is not None:
            input._current()
        x, backend = input._array, input._backend
        if x.dtype not in backend.bare_dtypes:
            return long_way(input)

        y = asarray(silenced().run(backend.functions[function], x))
        output = input._wrap(y, backend)
        if input._requires_grad and state.recording:
            node = _join_graph(op(), output, (input._edge(),))
            if read:
                node.arrays = {"input": x} if "input" in read else {"output": y}
        return output

    return cast(F, run)


def binary(op: Any, long_way: F, reflected: bool = False) -> F:
    """The same for an operator. If it is `reflected`, the tensor stands on the right: `2 - x`."""
    function, (left, right) = op.function, op._input_names
    reads = [[op.read_by_rules((a, b)) for b in (False, True)] for a in (False, True)]
    read_beside_number = reads[False][True] - {left} if reflected else reads[True][False] - {right}

    def run(input: Tensor, other: Any) -> Any:
        if input._alias is not None:
            input._current()
        a, backend = input._array, input._backend
        if a.dtype not in backend.bare_dtypes or state.keeping_calls:
            return long_way(input, other)
        is_number = type(other) is float or type(other) is int
        if is_number:
            a, b = (float(other), a) if reflected else (a, float(other))
        elif isinstance(other, Variable) and other._backend is backend and not reflected:
            b = other._array if other._alias is None else other._current()._array
            if b.dtype is not a.dtype or b.shape != a.shape:
                return long_way(input, other)
        else:
            return long_way(input, other)

        y = asarray(silenced().run(backend.functions[function], a, b))
        output = input._wrap(y, backend)
        if (input._requires_grad or (not is_number and other._requires_grad)) and state.recording:
            if not is_number:
                node = _join_graph(op(), output, (input._edge(), other._edge()))
                read = reads[input._requires_grad][other._requires_grad]
            elif reflected:
                node = _join_graph(op(), output, (NO_EDGE, input._edge()))
                node._numbers, read = {left: a}, read_beside_number
            else:
                node = _join_graph(op(), output, (input._edge(), NO_EDGE))
                node._numbers, read = {right: b}, read_beside_number
            if read:
                node.arrays = arrays = {}
                if left in read:
                    arrays[left] = a
                if right in read:
                    arrays[right] = b
                if "output" in read:
                    arrays["output"] = y
        return output

    return cast(F, run)


def _join_graph(node: Op, output: Tensor, edges: tuple[Edge, ...]) -> Op:
    producer, index = edges[-1] if edges[0] is NO_EDGE else edges[0]
    assert producer is not None
    node.outputs = producer.outputs[index : index + 1]  # The output is laid out as the inputs are.
    node.next_functions, node.backend, node._wrap = edges, output._backend, output._wrap
    node.serial_number, node._call_site = next_serial_number(), call_site(2)
    output._node = node
    output._requires_grad = node.is_bare = True
    return node

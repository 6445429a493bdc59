"""Answers that compute a value and its gradient together, as well-known courses ask for them."""

from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from workbench.frameworks.protocol import Framework
from workbench.grading.answers import Backward, takes
from workbench.grading.arrays import convert, float_arrays, listed, on_host
from workbench.grading.flaws import Flaw, returned
from workbench.grading.forbidding import Forbidden
from workbench.grading.inputs import Arrays
from workbench.grading.reference import Reference


class Layer:
    """The form of a class that has `forward` and `backward` methods, and keeps its own state.

        form=Layer(6, 5, parameters={"w": ("W", "dW"), "b": ("b", "db")})

    The class is made with `arguments` and `kwargs`. `parameters` names inputs of the reference, and
    gives for each where a layer keeps its value and its gradient: an attribute, or a path through
    attributes and dicts such as "grads.weight". `forward` gets the other inputs.
    """

    def __init__(
        self,
        *arguments: Any,
        kwargs: Mapping[str, Any] | None = None,
        parameters: Mapping[str, tuple[str, str]] | None = None,
    ) -> None:
        self.arguments, self.kwargs = arguments, dict(kwargs or {})
        self.parameters = dict(parameters or {})
        for name, places in self.parameters.items():
            if not isinstance(places, tuple | list) or list(map(type, places)) != [str, str]:
                raise TypeError(
                    f"Layer: say where a layer keeps {name} and its gradient, as in "
                    f'parameters={{"w": ("W", "dW")}}; got {places!r:.60}'
                )


class WithValue(Backward):
    """Its values are compared with the reference's, and its gradient checked as a backward's is."""

    @abstractmethod
    def _both(self, inputs: Sequence[Any], upstream: Any) -> tuple[Arrays, Any]:
        """The outputs on the host, and the gradients as the answer gives them."""

    def _backward(self, inputs: Sequence[Any], upstream: Any) -> Any:
        return self._both(inputs, upstream)[1]

    def _run(self, arrays: Arrays, expected: Arrays) -> Arrays:
        ones = tuple(convert(np.ones_like(y), self.framework) for y in expected)
        inputs = [convert(x, self.framework) for x in arrays]
        values, gradients = self._both(inputs, ones if len(ones) > 1 else ones[0])
        self._gradients(arrays, gradients)
        return values

    def _values(self, subject: str, result: Any) -> Arrays:
        """Copies, since the backward pass may write to them."""
        return [np.array(y) for y in float_arrays(listed(returned(subject, result)))]


class CachePair(WithValue):
    def _both(self, inputs: Sequence[Any], upstream: Any) -> tuple[Arrays, Any]:
        forward, backward = self.answer
        result = returned("Its forward", forward(*self.reference.with_settings(inputs)))
        if not isinstance(result, tuple | list) or len(result) < 2:
            raise Flaw("The forward pass must return (out, cache).", "wrong form")
        *outputs, cache = result
        values = self._values("Its forward", outputs if len(outputs) > 1 else outputs[0])
        return values, returned("Its backward", backward(upstream, cache))


class ValueAndGrad(WithValue):
    def _both(self, inputs: Sequence[Any], upstream: Any) -> tuple[Arrays, Any]:
        arrays = list(map(on_host, inputs))
        result = returned("It", self.answer(*self.reference.with_settings(inputs)))
        if not isinstance(result, tuple | list) or len(result) < 2:
            raise Flaw("Return the value, and then the gradient.", "wrong form")
        value, *rest = result
        gradients = self._gradients(arrays, rest if len(rest) > 1 else rest[0])
        # The answer takes no upstream gradient. For one number, the chain rule is a product.
        scaled = [g if g is None else on_host(g) * on_host(upstream) for g in gradients]
        return self._values("It", value), tuple(scaled)


class LayerClass(WithValue):
    def __init__(
        self,
        answer: Any,
        reference: Reference,
        framework: Framework,
        forbid: Collection[Forbidden],
        layer: Layer,
    ) -> None:
        super().__init__(answer, reference, framework, forbid)
        self.layer = layer

    def _both(self, inputs: Sequence[Any], upstream: Any) -> tuple[Arrays, Any]:
        made = self.answer(*self.layer.arguments, **self.layer.kwargs)
        named, places = dict(zip(self.reference.names, inputs, strict=True)), self.layer.parameters
        for name, (place, _) in places.items():
            self._set(made, place, named[name])

        # A layer serves batch after batch, and must not answer for an earlier one.
        earlier = [convert(np.roll(on_host(x), 1), self.framework) for x in inputs]
        made.forward(*self._passed(earlier))
        values = self._values("Its forward", made.forward(*self._passed(inputs)))

        given = [] if takes(made.backward, 1) else self._passed(inputs)
        result = made.backward(*given, upstream)
        found = {name: _at(made, place) for name, (_, place) in places.items()}
        others = [name for name in self.reference.free_names if name not in places]
        if others:
            sent = listed(returned("Its backward", result))
            if len(sent) < len(others):
                hint = f"Its backward must return a gradient for each of {', '.join(others)}."
                raise Flaw(hint, "gradient count")
            found |= zip(others, sent, strict=False)
        return values, found

    def _passed(self, inputs: Sequence[Any]) -> list[Any]:
        named = zip(self.reference.all_names, self.reference.with_settings(inputs), strict=True)
        return [x for name, x in named if name not in self.layer.parameters]

    def _set(self, made: Any, place: str, value: Any) -> None:
        before, (path, _, last) = _at(made, place), place.rpartition(".")
        shape = getattr(before, "shape", None)
        if shape is not None and tuple(shape) != tuple(value.shape):
            hint = f"The layer's {place} has shape {tuple(shape)}, and not {tuple(value.shape)}."
            raise Flaw(hint, "wrong form")
        holder = _at(made, path) if path else made
        if isinstance(holder, dict):
            holder[last] = value
        else:
            setattr(holder, last, value)


def _at(holder: Any, place: str) -> Any:
    try:
        for step in place.split("."):
            holder = holder[step] if isinstance(holder, Mapping) else getattr(holder, step)
    except (AttributeError, KeyError):
        raise Flaw(f"The layer has no {place}.", "wrong form") from None
    return holder

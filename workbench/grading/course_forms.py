"""Answers that compute a value and its gradient together, as well-known courses ask for them."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from workbench.grading.answers import Backward, takes
from workbench.grading.arrays import convert, float_arrays, listed, on_host
from workbench.grading.flaws import Flaw, returned
from workbench.grading.inputs import Arrays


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
    def _both(self, inputs: Sequence[Any], upstream: Any) -> tuple[Arrays, Any]:
        layer = self.accepted.layer
        made = self.answer(*layer.arguments, **layer.kwargs)
        named, places = dict(zip(self.reference.names, inputs, strict=True)), layer.parameters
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
        return [x for name, x in named if name not in self.accepted.layer.parameters]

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

"""The three forms that an answer may take, each made ready for the checker."""

import inspect
import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from workbench.autograd import Function
from workbench.checks import Report, gradcheck
from workbench.checks.diagnosis.explanation import _second_order
from workbench.checks.report import Diagnosis, Row
from workbench.grading.arrays import (
    Convert,
    float_arrays,
    listed,
    on_host,
    tensor_kinds,
    to_numpy,
    to_torch,
    to_workbench,
)
from workbench.grading.flaws import Flaw, filled_in
from workbench.grading.inputs import Arrays
from workbench.grading.reference import Reference

Form: TypeAlias = Literal["backward", "Function", "forward"]
FORMS: tuple[Form, ...] = ("backward", "Function", "forward")
_SAYS_BACKWARD = re.compile(r"backward|bwd|vjp|(^|_)grad(ient)?s?($|_)", re.IGNORECASE)
_SAYS_UPSTREAM = re.compile(r"g|d_?(y|out\w*)|grad\w*|upstream\w*")


class Reading(ABC):
    """An answer, taken to be of one form and written for one kind of array."""

    def __init__(self, answer: Any, reference: Reference, convert: Convert) -> None:
        self.answer, self.reference, self.convert = answer, reference, convert

    @abstractmethod
    def run(self, arrays: Arrays) -> Arrays:
        """Run forward and backward once, and give the outputs. A stub is NotImplementedError."""

    @abstractmethod
    def check(self, arrays: Arrays, order: int) -> Report: ...

    def hint(self, diagnosis: Diagnosis, row: Row) -> str:
        return diagnosis.message


class Differentiable(Reading):
    def run(self, arrays: Arrays) -> Arrays:
        inputs = self.reference.tracked(self.convert, arrays)
        outputs = listed(_not_none("It", self._watched()(*[x.clone() for x in inputs])))
        if not all(hasattr(y, "requires_grad") for y in outputs):
            kinds = ", ".join(type(y).__name__ for y in outputs)
            hint = f"It returns {kinds}. Return a tensor, computed from the inputs in tensor ops."
            raise Flaw(hint, "not a tensor")
        if totals := [y.sum() for y in outputs if y.requires_grad]:
            library = sys.modules["torch" if self.convert is to_torch else "workbench"]
            leaves = [x for x in inputs if x.requires_grad]
            library.autograd.grad(totals, leaves, allow_unused=True)
        return float_arrays(outputs)

    def check(self, arrays: Arrays, order: int) -> Report:
        function = self.answer.apply if _is_function(self.answer) else self.answer
        return gradcheck(function, *self.reference.tracked(self.convert, arrays), order=order)

    def _watched(self) -> Any:
        """To the engine, a backward that returns nothing is a gradient of 0. Here it is a stub."""
        if not isinstance(self.answer, type):
            return self.answer

        def watch(name: str) -> Any:
            rule = getattr(self.answer, name)
            return staticmethod(lambda *given: _not_none(f"Its {name}", rule(*given)))

        names = [name for name in dir(self.answer) if name in ("forward", "backward")]
        rules: dict[str, Any] = {name: watch(name) for name in names}
        watched: Any = type(self.answer.__name__, (self.answer,), rules)
        return watched.apply


class Backward(Reading):
    def run(self, arrays: Arrays) -> Arrays:
        outputs = listed(self.reference(*arrays))
        upstream = tuple(map(np.ones_like, outputs))
        self._on_arrays(*arrays, upstream if len(upstream) > 1 else upstream[0])
        return outputs

    def check(self, arrays: Arrays, order: int) -> Report:
        inputs = self.reference.tracked(to_workbench, arrays)
        if order == 1:
            return gradcheck(self.reference, *inputs, backward=self._on_arrays)
        if self.convert is not to_workbench:
            raise Flaw(
                "The first derivative is right, but the backward pass must be differentiable "
                "too: write it in workbench's tensor ops.",
                "second-order",
            )
        for x, name in zip(inputs, self.reference.names, strict=True):
            x.name = name
        return gradcheck(self._as_function().apply, *inputs, order=2)

    def hint(self, diagnosis: Diagnosis, row: Row) -> str:
        """The diagnosis would name the Function that `check` made, which the student never saw."""
        if row.order == 1:
            return diagnosis.message
        finding = _second_order(row).message
        return f"{finding[0].upper()}{finding[1:]}."

    def _on_arrays(self, *arguments: Any) -> list[NDArray[Any] | None]:
        *arrays, upstream = arguments
        several = isinstance(upstream, tuple)
        upstream = tuple(map(self.convert, upstream)) if several else self.convert(upstream)
        gradients = self._gradients(arrays, self.answer(*map(self.convert, arrays), upstream))
        return [g if g is None else on_host(g) for g in gradients]

    def _as_function(self) -> type[Function]:
        def forward(ctx: Any, *inputs: Any) -> Any:
            ctx.save_for_backward(*inputs)
            return tuple(map(to_workbench, listed(self.reference(*map(on_host, inputs)))))

        def backward(ctx: Any, *upstream: Any) -> list[Any]:
            inputs = list(ctx.saved_tensors)
            # Copies, since the answer may write to them.
            copies = [x.clone() for x in inputs]
            result = self.answer(*copies, upstream if len(upstream) > 1 else upstream[0])
            return [
                g if g is None or hasattr(g, "requires_grad") else to_workbench(on_host(g))
                for g in self._gradients(list(map(on_host, inputs)), result)
            ]

        rules = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
        return type("Answer", (Function,), rules)

    def _gradients(self, arrays: Arrays, result: Any) -> list[Any]:
        """One for each input, with None for those that are held fixed."""
        given, names = listed(_not_none("It", result)), self.reference.names
        floats = [i for i, is_free in enumerate(self.reference.is_free) if is_free]
        if isinstance(result, list) and len(floats) == 1 and len(given) not in (1, len(arrays)):
            given = [result]  # One gradient, built element by element.
        if len(given) == len(arrays):
            given = [given[i] for i in floats]
        if len(given) != len(floats):
            wanted = ", ".join(names[i] for i in floats)
            hint = f"Return one gradient for each of {wanted}. It returns {len(given)}."
            raise Flaw(hint, "gradient count")
        gradients = dict(zip(floats, given, strict=True))
        for i, g in gradients.items():
            if g is not None and on_host(g).dtype.kind not in "fiub":
                hint = f"The gradient for {names[i]} must be real numbers, and is {g!r:.40}."
                raise Flaw(hint, "not an array")
            if g is not None and (shape := on_host(g).shape) != arrays[i].shape:
                raise Flaw(
                    f"The gradient for {names[i]} has shape {shape}, but {names[i]} has shape "
                    f"{arrays[i].shape}. A gradient is shaped like its input.",
                    "gradient shape",
                )
        return [gradients.get(i) for i in range(len(arrays))]


def readings_of(
    answer: Any, name: str, reference: Reference, forms: Collection[Form]
) -> list[Reading]:
    """Nothing declares which arrays a function is written for, so there may be several."""
    _not_none("It", answer, "is")
    owner = getattr(answer, "__self__", None)
    if getattr(answer, "__name__", "") == "apply" and _is_function(owner):
        answer = owner
    form = _form_of(answer, name, len(reference.names), forms)
    if form is None or form not in forms:
        inputs = ", ".join(reference.names)
        ways = {
            "backward": f"a function of ({inputs}, upstream) that returns the gradient",
            "Function": "a subclass of wb.autograd.Function",
            "forward": f"a function of ({inputs}) in tensor ops",
        }
        if "backward" in forms and _SAYS_BACKWARD.search(name):
            forms = ["backward"]
        raise Flaw(
            f"The answer must be {', or '.join(map(ways.__getitem__, forms))}.", "wrong form"
        )
    if form == "backward":
        # The likelier comes first: x.std() runs on both, and means two things.
        names = getattr(getattr(answer, "__code__", None), "co_names", ())
        is_numpy = reference.is_numpy or "np" in names or "numpy" in names
        kinds = [to_numpy, *tensor_kinds()] if is_numpy else [*tensor_kinds(), to_numpy]
        return [Backward(answer, reference, each) for each in kinds]
    if form == "Function":
        convert = to_workbench if issubclass(answer, Function) else to_torch
        return [Differentiable(answer, reference, convert)]
    return [Differentiable(answer, reference, each) for each in tensor_kinds()]


def takes_upstream_first(answer: Any, reference: Reference) -> bool:
    names = _parameters(answer)
    says_so = [bool(_SAYS_UPSTREAM.fullmatch(x)) and x not in reference.names for x in names]
    return len(names) > 1 and says_so[0] and not any(says_so[1:])


def _form_of(answer: Any, name: str, count: int, forms: Collection[Form]) -> Form | None:
    if isinstance(answer, type) or not callable(answer):
        return "Function" if _is_function(answer) else None
    as_forward, as_backward = _takes(answer, count), _takes(answer, count + 1)
    # A derivative that forgot to take the upstream gradient must not be read as a forward.
    if "backward" in forms and _SAYS_BACKWARD.search(f"{name}_{getattr(answer, '__name__', '')}"):
        as_forward = False
    if as_forward and as_backward:
        extra = "".join(_parameters(answer)[count : count + 1])
        as_forward = "forward" in forms and not _SAYS_UPSTREAM.fullmatch(extra)
    return "forward" if as_forward else "backward" if as_backward else None


def _is_function(answer: object) -> bool:
    torch = sys.modules.get("torch")
    bases = (Function, torch.autograd.Function) if torch else (Function,)
    return isinstance(answer, type) and issubclass(answer, bases)


def _takes(function: Callable[..., Any], count: int) -> bool:
    try:
        inspect.signature(function).bind(*range(count))
    except TypeError:
        return False
    except ValueError:  # It has no signature, so only a call can tell.
        pass
    return True


def _parameters(function: Any) -> list[str]:
    try:
        return list(inspect.signature(function).parameters)
    except (TypeError, ValueError):
        return []


def _not_none(subject: str, result: Any, verb: str = "returns") -> Any:
    if all(value is None for value in listed(filled_in(result))):
        raise NotImplementedError(f"{subject} {verb} None.")
    return result

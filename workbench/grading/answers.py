"""The three forms that an answer may take, each made ready for the checker."""

import inspect
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from workbench.autograd import Function
from workbench.basics.trees import map_leaves
from workbench.checks import Report, gradcheck
from workbench.checks.report import Diagnosis, Row
from workbench.frameworks import NATIVE, imported, owner_of
from workbench.frameworks.numpy import NUMPY
from workbench.frameworks.protocol import Framework
from workbench.grading.arrays import convert, float_arrays, listed, on_host
from workbench.grading.flaws import Flaw, filled_in
from workbench.grading.inputs import Arrays
from workbench.grading.reference import Reference

Form: TypeAlias = Literal["backward", "Function", "forward"]
FORMS: tuple[Form, ...] = ("backward", "Function", "forward")
_SAYS_BACKWARD = re.compile(r"backward|bwd|vjp|(^|_)grad(ient)?s?($|_)", re.IGNORECASE)
_SAYS_UPSTREAM = re.compile(r"g|d_?(y|out\w*)|grad\w*|upstream\w*")


class Reading(ABC):
    """An answer, taken to be of one form and written for one kind of array."""

    def __init__(self, answer: Any, reference: Reference, framework: Framework) -> None:
        self.answer, self.reference, self.framework = answer, reference, framework

    @abstractmethod
    def run(self, arrays: Arrays) -> Arrays:
        """Run forward and backward once, and give the outputs. A stub is NotImplementedError."""

    @abstractmethod
    def check(self, arrays: Arrays, order: int) -> Report: ...

    def hint(self, diagnosis: Diagnosis, row: Row) -> str:
        return diagnosis.message


class Differentiable(Reading):
    def run(self, arrays: Arrays) -> Arrays:
        framework = self.framework
        inputs = self.reference.tracked(arrays, framework)
        outputs = listed(_not_none("It", self._watched()(*map(framework.copy, inputs))))
        if not all(map(owner_of, outputs)):
            kinds = ", ".join(type(y).__name__ for y in outputs)
            hint = f"It returns {kinds}. Return a tensor, computed from the inputs in tensor ops."
            raise Flaw(hint, "not a tensor")
        totals = [y.sum() for y in outputs if framework.is_float(y)]
        free = [i for i, is_free in enumerate(self.reference.is_free) if is_free]
        framework.vjp(lambda _: totals, inputs, free, [np.ones(())] * len(totals))
        return float_arrays(outputs)

    def check(self, arrays: Arrays, order: int) -> Report:
        function = self.answer.apply if _library_of(self.answer) else self.answer
        return gradcheck(function, *self.reference.tracked(arrays, self.framework), order=order)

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
        inputs = self.reference.tracked(arrays)
        if order == 1:
            return gradcheck(self.reference, *inputs, backward=self._on_arrays)
        if self.framework is not NATIVE:
            raise Flaw(
                "The first derivative is right, but the backward pass must be differentiable "
                "too: write it in workbench's tensor ops.",
                "second-order",
            )
        return gradcheck(self._as_function().apply, *inputs, order=2)

    def hint(self, diagnosis: Diagnosis, row: Row) -> str:
        """The message would name the Function that `check` made, which the student never saw."""
        return diagnosis.message if row.order == 1 else diagnosis.mistake

    def _on_arrays(self, *arguments: Any) -> list[NDArray[Any] | None]:
        given = map_leaves(lambda x: convert(x, self.framework), arguments, NUMPY.is_tensor)
        gradients = self._gradients(arguments[:-1], self.answer(*given))
        return [g if g is None else on_host(g) for g in gradients]

    def _as_function(self) -> type[Function]:
        def forward(ctx: Any, *inputs: Any) -> Any:
            ctx.save_for_backward(*inputs)
            return tuple(map(convert, listed(self.reference(*map(on_host, inputs)))))

        def backward(ctx: Any, *upstream: Any) -> list[Any]:
            inputs = list(ctx.saved_tensors)
            # Copies, since the answer may write to them.
            copies = [x.clone() for x in inputs]
            result = self.answer(*copies, upstream if len(upstream) > 1 else upstream[0])
            return [
                g if g is None or hasattr(g, "requires_grad") else convert(on_host(g))
                for g in self._gradients(list(map(on_host, inputs)), result)
            ]

        rules = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
        return type("Answer", (Function,), {**rules, "_input_names": self.reference.names})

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
    if getattr(answer, "__name__", "") == "apply" and _library_of(owner):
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
    # Code that has not imported PyTorch is not written in it.
    libraries = [each for each in imported() if each.function_class]
    if form == "backward":
        # The likelier comes first: x.std() runs on both, and means two things.
        names = getattr(getattr(answer, "__code__", None), "co_names", ())
        is_numpy = reference.is_numpy or "np" in names or "numpy" in names
        kinds = [NUMPY, *libraries] if is_numpy else [*libraries, NUMPY]
        return [Backward(answer, reference, each) for each in kinds]
    return [
        Differentiable(answer, reference, each)
        for each in libraries
        if _library_of(answer) in (None, each)
    ]


def takes_upstream_first(answer: Any, reference: Reference) -> bool:
    names = _parameters(answer)
    says_so = [bool(_SAYS_UPSTREAM.fullmatch(x)) and x not in reference.names for x in names]
    return len(names) > 1 and says_so[0] and not any(says_so[1:])


def _form_of(answer: Any, name: str, count: int, forms: Collection[Form]) -> Form | None:
    if isinstance(answer, type) or not callable(answer):
        return "Function" if _library_of(answer) else None
    as_forward, as_backward = _takes(answer, count), _takes(answer, count + 1)
    # A derivative that forgot to take the upstream gradient must not be read as a forward.
    if "backward" in forms and _SAYS_BACKWARD.search(f"{name}_{getattr(answer, '__name__', '')}"):
        as_forward = False
    if as_forward and as_backward:
        extra = "".join(_parameters(answer)[count : count + 1])
        as_forward = "forward" in forms and not _SAYS_UPSTREAM.fullmatch(extra)
    return "forward" if as_forward else "backward" if as_backward else None


def _library_of(answer: object) -> Framework | None:
    """The one whose Function it subclasses."""
    bases = ((each, each.function_class) for each in imported() if isinstance(answer, type))
    return next((each for each, base in bases if base and issubclass(answer, base)), None)  # type: ignore[arg-type]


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

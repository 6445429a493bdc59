"""Telling which form an answer has, and which kinds of array it may be written for."""

import inspect
import re
from collections.abc import Collection
from typing import Any

from workbench.frameworks import imported
from workbench.frameworks.numpy import NUMPY
from workbench.frameworks.protocol import Framework
from workbench.grading.accepted import Accepted, Form
from workbench.grading.answers import Backward, Differentiable, Reading, library_of, takes
from workbench.grading.course_forms import CachePair, LayerClass, ValueAndGrad
from workbench.grading.flaws import Flaw, returned
from workbench.grading.own_code import uses
from workbench.grading.reference import Reference

_BY_FORM: dict[Form, type[Backward]] = {
    "backward": Backward,
    "cache": CachePair,
    "value_and_grad": ValueAndGrad,
    "layer": LayerClass,
}
_SAYS_BACKWARD = re.compile(r"backward|bwd|vjp|(^|_)grad(ient)?s?($|_)", re.IGNORECASE)
_SAYS_UPSTREAM = re.compile(r"g|d_?(y|out\w*)|grad\w*|upstream\w*")


def readings_of(answer: Any, name: str, reference: Reference, accepted: Accepted) -> list[Reading]:
    """Nothing declares which arrays a function is written for, so there may be several."""
    if answer is None:
        raise NotImplementedError("It is None.")
    returned("It", answer)
    owner = getattr(answer, "__self__", None)
    if getattr(answer, "__name__", "") == "apply" and library_of(owner):
        answer = owner
    form = _form_of(answer, name, len(reference.all_names), accepted.forms)
    if form is None or form not in accepted.forms:
        raise _wrong_form(name, reference, accepted.forms)

    # Code that has not imported a library is not written in it. One with no Function class to
    # subclass, as JAX, is tried only for an answer that refers to it.
    libraries = [each for each in imported() if each.function_class]
    named = [x for x in imported() if not x.function_class and uses(answer, *x.packages)]
    if form in ("Function", "forward"):
        fitting = [each for each in [*named, *libraries] if library_of(answer) in (None, each)]
        return [Differentiable(answer, reference, each, accepted) for each in fitting]

    # The likelier comes first: x.std() runs on both, and means two things.
    names = getattr(getattr(answer, "__code__", None), "co_names", ())
    is_numpy = reference.is_numpy or "np" in names or "numpy" in names
    if form != "backward":  # These courses are taught in NumPy.
        is_numpy = not any(uses(answer, *each.packages) for each in libraries)
    kinds: list[Framework] = [*named, *([NUMPY, *libraries] if is_numpy else [*libraries, NUMPY])]
    reading = _BY_FORM[form]
    return [reading(answer, reference, each, accepted) for each in kinds]


def takes_upstream_first(answer: Any, reference: Reference) -> bool:
    names = _parameters(answer)
    says_so = [bool(_SAYS_UPSTREAM.fullmatch(x)) and x not in reference.names for x in names]
    return len(names) > 1 and says_so[0] and not any(says_so[1:])


def _form_of(answer: Any, name: str, count: int, forms: Collection[Form]) -> Form | None:
    if "cache" in forms:
        is_pair = isinstance(answer, tuple | list) and list(map(callable, answer)) == [True, True]
        return "cache" if is_pair else None
    if "layer" in forms:
        has_both = hasattr(answer, "forward") and hasattr(answer, "backward")
        return "layer" if isinstance(answer, type) and has_both else None
    if "value_and_grad" in forms:
        return "value_and_grad" if callable(answer) and takes(answer, count) else None
    if isinstance(answer, type) or not callable(answer):
        return "Function" if library_of(answer) else None
    if "Function" in forms and any(each.has_own_rule(answer) for each in imported()):
        return "Function"
    as_forward, as_backward = takes(answer, count), takes(answer, count + 1)
    # A derivative that forgot to take the upstream gradient must not be read as a forward.
    if "backward" in forms and _SAYS_BACKWARD.search(f"{name}_{getattr(answer, '__name__', '')}"):
        as_forward = False
    if as_forward and as_backward:
        extra = "".join(_parameters(answer)[count : count + 1])
        as_forward = "forward" in forms and not _SAYS_UPSTREAM.fullmatch(extra)
    return "forward" if as_forward else "backward" if as_backward else None


def _wrong_form(name: str, reference: Reference, forms: Collection[Form]) -> Flaw:
    inputs = ", ".join(reference.all_names)
    ways = {
        "backward": f"a function of ({inputs}, upstream) that returns the gradient",
        "Function": "a subclass of wb.autograd.Function",
        "forward": f"a function of ({inputs}) in tensor ops",
        "cache": f"a pair of functions, forward({inputs}) and backward(dout, cache)",
        "value_and_grad": f"a function of ({inputs}) that returns the value, then the gradient",
        "layer": "a class with a forward and a backward method",
    }
    if "backward" in forms and _SAYS_BACKWARD.search(name):
        forms = ["backward"]
    return Flaw(f"The answer must be {', or '.join(map(ways.__getitem__, forms))}.", "wrong form")


def _parameters(function: Any) -> list[str]:
    try:
        return list(inspect.signature(function).parameters)
    except (TypeError, ValueError):
        return []

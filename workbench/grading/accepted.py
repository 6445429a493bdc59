"""Which answers an exercise accepts, apart from their numbers."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from workbench.grading.forbidding import FORBIDDABLE, Forbidden

Form: TypeAlias = Literal["backward", "Function", "forward", "cache", "value_and_grad", "layer"]
FORMS: tuple[Form, ...] = ("backward", "Function", "forward")  # Those accepted by default.
# An answer's looks do not tell these from the others, so an exercise accepts one of them alone.
COURSE_FORMS: tuple[Form, ...] = ("cache", "value_and_grad", "layer")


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


@dataclass(frozen=True)
class Accepted:
    forms: Collection[Form] = FORMS
    forbid: Collection[Forbidden] = ()
    layer: Layer = field(default_factory=Layer)
    loose_shapes: bool = False


def read_accepted(form: Any, forbid: Any, loose_shapes: bool, order: int) -> Accepted:
    layer, form = (form, "layer") if isinstance(form, Layer) else (Layer(), form)
    forms, forbidden = ([x] if isinstance(x, str) else list(x) for x in (form, forbid))
    is_course_form = len(forms) == 1 and forms[0] in COURSE_FORMS
    if not is_course_form and not (forms and set(forms) <= set(FORMS)):
        raise ValueError(
            f"Exercise: form must be among {FORMS}, or one of {COURSE_FORMS}, got {form!r:.60}"
        )
    if is_course_form and order == 2:
        raise ValueError(f"Exercise: the form {forms[0]!r} has no second derivative; use order=1")
    if not set(forbidden) <= set(FORBIDDABLE):
        raise ValueError(f"Exercise: forbid must be among {FORBIDDABLE}, got {forbid!r:.60}")
    return Accepted(forms, forbidden, layer, loose_shapes)  # type: ignore[arg-type]

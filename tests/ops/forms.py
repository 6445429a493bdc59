"""The ways to call one op: as a function, a method, an operator, or in place."""

import functools
import inspect
from dataclasses import dataclass
from operator import attrgetter

import numpy as np

import workbench as wb
from tests.ops.cases import Exactly, Extras, Input
from tests.ops.extra_cases import EXTRAS
from workbench.checks.all_ops import is_in_place
from workbench.checks.op_catalogue import FAMILIES, Call, Entry

ENTRIES = [entry for entries in FAMILIES.values() for entry in entries]
ONLY_FUNCTIONS_IN_PYTORCH = ("Tensor.var_mean", "Tensor.std_mean")
# Python's names for operators, where they are not the op's own.
OPERATOR_NAMES = {
    "div": "truediv",
    "floor_divide": "floordiv",
    "remainder": "mod",
    "bitwise_and": "and",
    "bitwise_or": "or",
    "bitwise_xor": "xor",
    "bitwise_not": "invert",
}


def look_up(library, path):
    return attrgetter(path)(library)


def _as_input(value):
    """Floats are rounded to float16, so that one float64 reference serves every dtype."""
    if isinstance(value, list):
        return [*map(_as_input, value)]
    if isinstance(value, np.ndarray):
        return Exactly(value.astype(np.float16).astype(float) if value.dtype.kind == "f" else value)
    return value


@functools.cache
def own_call(entry):
    kwargs = {name: _as_input(value) for name, value in entry.call.kwargs.items()}
    return Call(*map(_as_input, entry.call.args), **kwargs)


@functools.cache
def extras_of(entry):
    return next((extras for extras in EXTRAS if extras.path == entry.path), Extras(entry.path))


@dataclass(frozen=True)
class Form:
    entry: Entry
    path: str
    in_place: bool = False
    is_reflected: bool = False  # As in `2 - x`, where the tensor is the second operand.

    @property
    def name(self):
        return self.path.rpartition(".")[2]

    @property
    def name_in_errors(self):
        """A pattern for what an error message calls this op."""
        return "index|assignment" if self.name.endswith("item__") else self.name.strip("_")

    @property
    def signature(self):
        found = look_up(wb, self.path)
        return inspect.signature(found.fget if isinstance(found, property) else found)

    def fits(self, call):
        """Whether a call that was written for the entry's first form can be made in this one."""
        if self.path == self.entry.path or not self.path.startswith("Tensor."):
            return True
        on_a_tensor = bool(call.args) and isinstance(call.args[0], Input)
        if self.is_reflected and getattr(call.args[1], "dtype", None):
            return False  # PyTorch promotes oddly here, but Python never makes this call.
        return on_a_tensor and not (self.name.startswith("__") and call.kwargs)

    def calls(self, smooth_only=False):
        """The entry's own call, and then its extra ones."""
        extras = extras_of(self.entry)
        listed = [own_call(self.entry), *extras.calls, *(() if smooth_only else extras.kinks)]
        return [call for call in listed if self.fits(call)]

    def by_keyword(self, call):
        """The same call, with a keyword for each argument that can have one."""
        named = list(self.signature.parameters.values())[: len(call.args)]
        if any(each.kind is not each.POSITIONAL_OR_KEYWORD for each in named):
            return call
        kept = int(self.path.startswith("Tensor."))
        pairs = list(zip(named, call.args, strict=True))[kept:]
        return Call(*call.args[:kept], **{each.name: value for each, value in pairs}, **call.kwargs)

    def __call__(self, library, *args, **kwargs):
        if self.in_place:
            args = (args[0].clone(), *args[1:])  # A leaf may not be written to.
        if library is not wb and self.path in ONLY_FUNCTIONS_IN_PYTORCH:
            result = getattr(library, self.name)(*args, **kwargs)
        elif inspect.isdatadescriptor(found := look_up(library, self.path)):
            result = getattr(args[0], self.name)
        else:
            result = found(*args, **kwargs)
        if self.in_place:
            assert result is args[0] or self.name == "__setitem__"
            result = args[0]
        for after in filter(None, (self.entry.after, extras_of(self.entry).after)):
            result = after(result)
        return result


def first_forms(entries):
    return [forms_of(entry)[0] for entry in entries]


def names_of(entry):
    """Its path, and then the other public names of the same function."""
    if "." in entry.path:
        return [entry.path]
    function = getattr(wb, entry.path)
    others = [name for name in wb.__all__ if name != entry.path and vars(wb).get(name) is function]
    return [entry.path, *others]


@functools.cache
def forms_of(entry):
    """Every public spelling of the op that has no entry of its own, after the one that it names."""
    names, operator = names_of(entry), OPERATOR_NAMES.get(entry.path, entry.path)
    methods = [name.removeprefix("Tensor.") + ending for name in names for ending in ("", "_")]
    forms = [Form(entry, name, is_in_place(name.rpartition(".")[2])) for name in names]
    spellings = [
        *[Form(entry, f"Tensor.{name}", is_in_place(name)) for name in methods],
        Form(entry, f"Tensor.__{operator}__"),
        Form(entry, f"Tensor.__r{operator}__", is_reflected=True),
        Form(entry, f"Tensor.__i{operator}__", in_place=True),
    ]
    unentered = {f"Tensor.{name}" for name in dir(wb.Tensor)} - {each.path for each in ENTRIES}
    return forms + [form for form in spellings if form.path in unentered]

"""The ways to call one op: as a function, a method, an operator, or in place."""

import functools
import inspect
from dataclasses import dataclass

import workbench as wb
from tests.ops.entries import Call, Entry, Input

ONLY_FUNCTIONS_IN_PYTORCH = ("Tensor.var_mean", "Tensor.std_mean")


def look_up(library, path):
    return functools.reduce(getattr, path.split("."), library)


@dataclass(frozen=True)
class Form:
    entry: Entry
    path: str
    in_place: bool = False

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
        if self.path == self.entry.name or not self.path.startswith("Tensor."):
            return True
        on_a_tensor = bool(call.args) and isinstance(call.args[0], Input)
        if self.name == f"__r{self.entry.operator}__" and getattr(call.args[1], "dtype", None):
            return False  # PyTorch promotes oddly here, but Python never makes this call.
        return on_a_tensor and not (self.name.startswith("__") and call.kwargs)

    def calls(self, smooth_only=False):
        listed = [*self.entry.calls, *(() if smooth_only else self.entry.kinks)]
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
        if library is not wb and self.entry.reference and self.path == self.entry.name:
            result = self.entry.reference(*args, **kwargs)
        elif library is not wb and self.path in ONLY_FUNCTIONS_IN_PYTORCH:
            result = getattr(library, self.name)(*args, **kwargs)
        elif inspect.isdatadescriptor(found := look_up(library, self.path)):
            result = getattr(args[0], self.name)
        else:
            result = found(*args, **kwargs)
        if self.in_place:
            assert result is args[0] or self.name == "__setitem__"
            result = args[0]
        return result if self.entry.observe is None else self.entry.observe(result)


def first_forms(entries):
    return [forms_of(entry)[0] for entry in entries]


def _writes(name):
    return name == "__setitem__" or (name.endswith("_") and not name.endswith("__"))


@functools.cache
def forms_of(entry):
    """Every public spelling that the entry covers, starting with the one that it names."""
    paths = [entry.name, *entry.aliases]
    endings = ("", "_") if entry.in_place else ("",)
    methods = [name + end for name in paths for end in endings if entry.method]
    methods = [name.removeprefix("Tensor.") for name in methods]
    if entry.operator:
        methods += [f"__{side}{entry.operator}__" for side in ("", "r", "i")]
    paths += [f"Tensor.{name}" for name in methods if hasattr(wb.Tensor, name)]
    return [
        Form(entry, path, _writes(path.split(".")[-1]) or path == f"Tensor.__i{entry.operator}__")
        for path in dict.fromkeys(paths)
    ]

"""The user's call as a function of one flat list of arguments, with no state of its own.

The list holds the leaves of the inputs, and then every tensor that the function finds by itself:
a module's parameters and buffers, and whatever it closes over. For each call, copies stand in for
those. So they can be probed, moved to another device or widened to float64 like any input, and
nothing that the function writes reaches the user's tensors.
"""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from workbench.checks.subjects.arguments import Argument
from workbench.checks.subjects.closures import surroundings_of
from workbench.checks.subjects.isolation import ModuleState
from workbench.checks.subjects.libraries import Library
from workbench.checks.subjects.nesting import flatten, rebuild_each


class BoundFunction:
    def __init__(
        self, function: Callable[..., Any], inputs: Sequence[Any], library: Library
    ) -> None:
        self.__name__ = _name_of(function)
        self._function, self._library = function, library
        inputs = _unpacked(function, inputs, library)
        names = _parameter_names(function, len(inputs), library)
        self._inputs = [library.flatten(x) for x in inputs]
        leaves = [x for tree in self._inputs for x in tree.leaves]
        paths = [
            name + path
            for name, tree in zip(names, self._inputs, strict=True)
            for path in tree.paths
        ]
        self.arguments = _read_inputs(paths, leaves, library)
        self.input_count = len(leaves)

        surroundings = surroundings_of([function, *leaves], library)
        self.generators = surroundings.generators
        self._module_state = ModuleState(surroundings.modules)
        self._slots = [
            (slot, flatten(slot.value, library.needs_stand_in)) for slot in surroundings.slots
        ]
        # In gradcheck(lambda w: model(x), model.weight), the model is meant to use the input.
        parameters = {id(p) for module in surroundings.modules for p in module._parameters.values()}
        self._positions = {
            id(x): i for i, x in enumerate(leaves) if library.is_array(x) and id(x) in parameters
        }
        owner = getattr(function, "__self__", function)
        for prefix, module in [("", owner), *zip(paths, leaves, strict=True)]:
            if library.is_module(module):
                self._add_parameters(module, prefix)
        self._add_other_tensors()
        self._is_lent = False
        _require_something_checked(self.arguments, self.input_count)

    def _add_parameters(self, module: Any, prefix: str) -> None:
        for name, parameter in module.named_parameters(prefix):
            if parameter.requires_grad and id(parameter) not in self._positions:
                argument = self._library.read(name, parameter)
                self._add(parameter, replace(argument, is_checked=argument.has_gradient))

    def _add_other_tensors(self) -> None:
        for slot, tree in self._slots:
            for x in tree.leaves:
                if self._library.needs_stand_in(x) and id(x) not in self._positions:
                    with suppress(TypeError):  # One that NumPy cannot hold stays as it is.
                        self._add(x, replace(self._library.read(slot.name, x), is_input=False))

    def _add(self, tensor: object, argument: Argument) -> None:
        self._positions[id(tensor)] = len(self.arguments)
        self.arguments.append(argument)

    def __call__(self, *arguments: Any) -> Any:
        with self.lent():
            self._put_back()  # Whatever the previous call left in a module is forgotten.
            for slot, tree in self._slots:
                stand_ins = [
                    arguments[self._positions[id(x)]] if id(x) in self._positions else x
                    for x in tree.leaves
                ]
                assert slot.assign is not None
                slot.assign(tree.rebuild(stand_ins))
            return self._function(*rebuild_each(self._inputs, arguments))

    @contextmanager
    def lent(self) -> Iterator[None]:
        """Within this, stand-ins stay after a call: a checkpoint reads them again in backward."""
        with ExitStack() as afterwards:
            if not self._is_lent:
                afterwards.callback(setattr, self, "_is_lent", False)
                afterwards.callback(self._put_back)
                self._is_lent = True
            yield

    def _put_back(self) -> None:
        self._module_state.restore()
        for slot, _ in self._slots:
            assert slot.assign is not None
            slot.assign(slot.value)


def _name_of(function: Callable[..., Any]) -> str:
    owner = getattr(function, "__self__", None)
    if isinstance(owner, type):  # Sigmoid.apply is better known as Sigmoid.
        return owner.__name__
    name: str = getattr(function, "__name__", type(function).__name__)
    return "f" if name == "<lambda>" else name


def _signature(function: Callable[..., Any], library: Library) -> inspect.Signature | None:
    """For a module or a Function, that of its `forward`: the others say only `*args`."""
    owner: Any = getattr(function, "__self__", function)
    if library.is_module(function):
        function = owner.forward
    elif isinstance(owner, type) and function.__name__ == "apply" and hasattr(owner, "forward"):
        takes_ctx = "setup_context" not in vars(owner)
        function = partial(owner.forward, None) if takes_ctx else owner.forward
    try:
        return inspect.signature(function)
    except (TypeError, ValueError):  # Some built-in functions have no signature.
        return None


def _unpacked(
    function: Callable[..., Any], inputs: Sequence[Any], library: Library
) -> Sequence[Any]:
    """`gradcheck(f, (x, y))` means `gradcheck(f, x, y)`, unless f cannot take that many."""
    if len(inputs) != 1 or not isinstance(given := inputs[0], tuple | list):
        return inputs
    if isinstance(given, list) and not any(hasattr(x, "shape") for x in given):
        return inputs
    if signature := _signature(function, library):
        try:
            signature.bind_partial(*given)
        except TypeError:
            return inputs
    return given


def _parameter_names(function: Callable[..., Any], count: int, library: Library) -> list[str]:
    signature = _signature(function, library)
    parameters = signature.parameters.values() if signature else ()
    names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    return [names[i] if i < len(names) else f"input {i}" for i in range(count)]


def _read_inputs(names: Sequence[str], leaves: Sequence[Any], library: Library) -> list[Argument]:
    """Float inputs are checked, except tensors that do not require grad beside some that do."""
    arguments = [
        library.read(getattr(x, "name", None) or name, x)
        if library.is_array(x)
        else Argument(name, x)
        for name, x in zip(names, leaves, strict=True)
    ]
    some_require_grad = any(each.requires_grad for each in arguments)
    return [
        each
        if some_require_grad and each.requires_grad is False
        else replace(each, is_checked=each.has_gradient)
        for each in arguments
    ]


def _require_something_checked(arguments: Sequence[Argument], input_count: int) -> None:
    if not any(argument.is_checked for argument in arguments):
        got = ", ".join(map(_describe, arguments[:input_count])) or "no inputs"
        raise ValueError(
            f"gradcheck: there is nothing to differentiate: got {got}. Pass a float tensor or "
            "array that is not empty, as in gradcheck(f, wb.tensor([1.0, 2.0]))"
        )


def _describe(argument: Argument) -> str:
    value = argument.value
    return f"{value.dtype} of shape {value.shape}" if argument.is_array else type(value).__name__

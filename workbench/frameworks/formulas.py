"""The formulas of our own ops, for another library's ops that have the same rules."""

import functools
import inspect
from collections.abc import Iterator

import workbench.nn.functional  # noqa: F401  # It defines some of the ops.
from workbench.autograd.op import Op


@functools.cache
def our_formulas() -> dict[str, str]:
    """By the name of the op's class."""
    return {op.__name__: first_paragraph(op.__doc__) for op in _built_in_ops(Op)}


def first_paragraph(docstring: str | None) -> str:
    return inspect.cleandoc(docstring or "").partition("\n\n")[0]


def _built_in_ops(base: type[Op]) -> Iterator[type[Op]]:
    for op in base.__subclasses__():
        if op.__module__.startswith("workbench."):
            yield from (op, *_built_in_ops(op))

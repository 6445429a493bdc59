"""What a student is told about an answer."""

import dis
import html
import sys
import warnings
from dataclasses import dataclass
from types import FrameType
from typing import Literal, TypeAlias

from workbench.checks import Report

Verdict: TypeAlias = Literal["pass", "fail", "inconclusive", "not attempted"]

# The sign, the words, and JupyterLab's colour with a stand-in for other front ends.
_LOOKS: dict[Verdict, tuple[str, str, str]] = {
    "pass": ("✓", "correct", "var(--jp-success-color1, #388e3c)"),
    "fail": ("✗", "not right yet", "var(--jp-error-color1, #d32f2f)"),
    "inconclusive": ("?", "inconclusive", "var(--jp-warn-color1, #f57c00)"),
    "not attempted": ("○", "not attempted", "var(--jp-border-color1, #9e9e9e)"),
}
_PYTEST_MARK = "@pytest_ar"  # A global of each module whose asserts pytest has rewritten.
_PADDING = ("TO_BOOL", "NOT_TAKEN", "EXTENDED_ARG")


@dataclass(frozen=True, eq=False, repr=False)
class Feedback:
    """The result of `Exercise.check`. It is true for "pass", and for "inconclusive" too."""

    exercise: str
    verdict: Verdict
    hint: str = ""
    mistake: str = ""  # A known wrong answer's name, a diagnosis's kind, or the like.
    report: Report | None = None  # The gradient check that decided, if it came to one.
    undefined: str | None = None  # A name that the answer read, and that nothing defines.

    def __bool__(self) -> bool:
        __tracebackhide__ = True  # pytest then points at the caller's line.
        caller = sys._getframe(1)
        if self.verdict == "inconclusive":  # An assert must not pass it in silence.
            if _PYTEST_MARK in caller.f_globals:
                warnings.warn(repr(self), stacklevel=2)
            else:
                print(self)  # nbgrader gives no points for a cell that writes to stderr.
        if self.verdict in ("pass", "inconclusive"):
            return True
        if _is_bare_assert(caller):
            raise AssertionError(repr(self))
        return False

    def __repr__(self) -> str:
        return f"{self.exercise}: {_LOOKS[self.verdict][1]}. {self.hint}".rstrip()

    def _repr_html_(self) -> str:
        sign, words, colour = _LOOKS[self.verdict]
        hint = f'<div style="white-space: pre-wrap">{html.escape(self.hint)}</div>'
        return (
            # The classes keep MathJax from reading a hint's dollar signs.
            '<div class="tex2jax_ignore mathjax_ignore" style="padding: 0.4em 0.8em; '
            f'max-width: 52em; line-height: 1.5; border-left: 4px solid {colour}">'
            f'<b><span style="color: {colour}">{sign}</span> {html.escape(self.exercise)}: '
            f"{words}</b>{hint if self.hint else ''}</div>"
        )


def _is_bare_assert(frame: FrameType) -> bool:
    """Whether a false value would make this frame fail an `assert` that has no message.

    Python gives that error no text, and a student would get no hint. Where the bytecode is not
    recognised the assert fails all the same.
    """
    steps = [x for x in dis.get_instructions(frame.f_code) if x.opname not in _PADDING]
    test, *if_false = (step for step in steps if step.offset >= frame.f_lasti)
    if test.opname.endswith("IF_FALSE"):
        if_false = [step for step in steps if step.offset >= test.argval]
    elif not test.opname.endswith("IF_TRUE"):
        return False
    load, *rest = if_false
    if load.opname == "LOAD_COMMON_CONSTANT":  # Python 3.14's name for the next.
        return "AssertionError" in load.argrepr and rest[0].opname == "RAISE_VARARGS"
    if load.opname == "LOAD_ASSERTION_ERROR":
        return rest[0].opname == "RAISE_VARARGS"
    # pytest rewrites an assert, and would cut a long hint short.
    return _PYTEST_MARK in frame.f_globals and str(load.argval).startswith("assert ")

"""Typesetting the one-line formulas in the ops' docstrings, as MathML.

The notation is what one would type anyway: a / b, √x, x², xᵢ, a^(b − 1), and words in between.
A fraction takes the nearest term on each side, and a term is whatever has no space in it.
The result is a tree of lists, [tag, *children], so that no text is ever parsed as markup.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

from workbench.recording.nodes import Node

Element: TypeAlias = list[Any]
Line: TypeAlias = list[str | Element]  # Prose stays outside the MathML, where it can wrap.

_RAISED = dict(zip("⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻ᵀˣⁿⁱᵏ", "0123456789+−Txnik", strict=True))
_LOWERED = dict(zip("₀₁₂₃₄₅₆₇₈₉₊₋ᵢⱼₖₙ", "0123456789+−ijkn", strict=True))
_OPERATORS = frozenset("=+−-·@<>≤≥≠×*/⋯,") | {"+="}
_TOKEN = re.compile(
    rf"[{''.join(_RAISED)}]+|[{''.join(_LOWERED)}]+|[A-Za-z]+(?:['._][A-Za-z]+)*|\d+(?:\.\d+)?|\+=|\s+|."
)
# In "0 in a slice", a is no symbol. Joined to the next word, it becomes part of a token of prose.
_ARTICLE = re.compile(r"\b(in|of|plus) a (?=[a-z]{2})")
_SPACE: Element = ["mspace"]
_DEEPEST = 20  # Of nesting. More than any formula has, and far from Python's recursion limit.


def typeset(formula: str, numbers: Mapping[str, float] | None = None) -> list[Line]:
    """One line for each of the formula's. Symbols that are among `numbers` are filled in."""
    return [_line(line, numbers or {}) for line in formula.splitlines()]


def numbers_of(node: Node) -> dict[str, float]:
    """The symbols in a node's formula whose values are single numbers in this call."""
    symbols = {name: name for name in node.settings} | {"c": "correction", "β": "beta"}
    if "∂L/∂a" in node.formula:
        symbols |= dict(zip("ab", node.input_names[-2:], strict=False))
    return {
        symbol: value
        for symbol, name in symbols.items()
        if isinstance(value := node.settings.get(name), int | float) and not isinstance(value, bool)
    }


def _line(line: str, numbers: Mapping[str, float]) -> Line:
    # The docstring of a user's Function may be any text at all.
    if "=" not in line or line.count("(") > _DEEPEST or line.count("√") > _DEEPEST:
        return [line]
    try:
        row = _Parser(line, numbers).row(closer=None)
    except _NotAFormulaError:
        return [line]
    return list(_runs(row))


def _runs(row: list[Element]) -> Iterator[str | Element]:
    """Alternate between prose and mathematics."""
    run: list[Element] = []
    for element in [*row, ["mtext", ""]]:
        if element[0] != "mtext" and element != ["mo", ","]:
            run.append(element)
            continue
        if run and run[0] is _SPACE:
            yield " "
            run = run[1:]
        if run:
            yield ["math", *_trimmed(run)]
            if run[-1] is _SPACE:
                yield " "
        if element[1]:
            yield element[1]
        run = []


class _NotAFormulaError(Exception):
    pass


class _Parser:
    def __init__(self, line: str, numbers: Mapping[str, float]) -> None:
        self._tokens = _TOKEN.findall(_ARTICLE.sub(r"\1 a_", line))[::-1]  # The next one is last.
        self._numbers = numbers

    def row(self, closer: str | None) -> list[Element]:
        row: list[Element] = []
        while (token := self._peek()) != closer:
            if token is None or token == ")":
                raise _NotAFormulaError
            if token == "/":
                self._tokens.pop()
                row = row[:-1] if row and row[-1] is _SPACE else row
                while (self._peek() or "").isspace():
                    self._tokens.pop()
                if not row:
                    raise _NotAFormulaError
                row.append(["mfrac", _bare(row.pop()), _bare(self._term(closer))])
            elif token.isspace():
                self._tokens.pop()
                row.append(_SPACE)
            elif token in _OPERATORS:
                row.append(["mo", self._tokens.pop()])
            else:
                row.append(self._term(closer))
        if closer is not None:
            self._tokens.pop()
        return row

    def _peek(self) -> str | None:
        return self._tokens[-1] if self._tokens else None

    def _term(self, closer: str | None) -> Element:
        factors = [self._factor()]
        while (token := self._peek()) and not (
            token.isspace() or token in _OPERATORS or token in (closer, ")")
        ):
            factors.append(self._factor())
        return factors[0] if len(factors) == 1 else ["mrow", *factors]

    def _factor(self) -> Element:
        base = self._atom()
        while token := self._peek():
            if token == "^":
                self._tokens.pop()
                base = ["msup", base, _bare(self._atom())]
            elif token[0] in _RAISED or token[0] in _LOWERED:
                tag, plain = ("msup", _RAISED) if token[0] in _RAISED else ("msub", _LOWERED)
                script = "".join(plain[character] for character in self._tokens.pop())
                base = [tag, base, ["mrow", *_Parser(script, {}).row(closer=None)]]
            else:
                break
        return base

    def _atom(self) -> Element:
        if not self._tokens:
            raise _NotAFormulaError
        token = self._tokens.pop()
        if token in ("(", "|"):
            closer = ")" if token == "(" else "|"
            return ["mrow", ["mo", token], *_trimmed(self.row(closer)), ["mo", closer]]
        if token == "√":
            return ["msqrt", _bare(self._factor())]
        if token in self._numbers:
            number = self._numbers[token]
            text = str(number) if isinstance(number, int) else f"{number:.6g}"
            filled = ["mn", text.replace("-", "−")]
            return (
                ["mstyle", ["mo", "("], filled, ["mo", ")"]] if number < 0 else ["mstyle", filled]
            )
        if token[0].isascii() and token[0].isdigit():
            return ["mn", token]
        if len(token) == 1 or self._peek() in ("(", "|"):
            return ["mi", token]
        return ["mtext", re.sub("^a_", "a ", token)]  # See _ARTICLE.


def _trimmed(row: list[Element]) -> list[Element]:
    """Without the spaces at the ends and around operators, which bring their own."""
    padded = [["mo"], *row, ["mo"]]
    return [
        element
        for before, element, after in zip(padded, row, padded[2:], strict=False)
        if element is not _SPACE or "mo" not in (before[0], after[0])
    ]


def _bare(element: Element) -> Element:
    """Without the parentheses that a fraction bar or a root makes needless."""
    if element[:2] == ["mrow", ["mo", "("]]:
        return ["mrow", *element[2:-1]]
    return element

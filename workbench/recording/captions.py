"""The few words that stand for a node in any drawing of the graph."""

from typing import NamedTuple

from workbench.recording.nodes import Node

LONGEST_LINE = 40


class Caption(NamedTuple):
    title: str
    shape: str
    saved: str  # "" if the node saves nothing.


def caption(node: Node) -> Caption:
    shape = "  ".join(str(output.shape) if output.shape else "scalar" for output in node.outputs)
    if node.is_leaf:
        return Caption(one_line(node.label or "leaf"), one_line(shape), "")
    verb = "released" if any(value.released for value in node.saved.values()) else "saves"
    return Caption(
        one_line(node.name),
        one_line(f"{node.label}: {shape}" if node.label else shape),
        one_line(f"{verb} {', '.join(node.saved)}") if node.saved else "",
    )


def one_line(text: str, longest: int = LONGEST_LINE) -> str:
    """`text`, shortened, and without the control characters that neither XML nor DOT can hold."""
    if len(text) > longest:
        text = text[: longest - 1] + "…"
    return "".join(character if character.isprintable() else " " for character in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def byte_size(count: int) -> str:
    size, units = float(count), ["B", "kB", "MB", "GB", "TB"]
    while size >= 999.5 and len(units) > 1:
        size, units = size / 1000, units[1:]
    return f"{size:.3g} {units[0]}"

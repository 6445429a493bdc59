"""The few words that stand for a node in any drawing of the graph."""

from typing import NamedTuple

from workbench.recording.drawing.folding import Fold
from workbench.recording.nodes import Mark, Node
from workbench.recording.wording import counted, one_line

SIGNS = {"culprit": "✗", "inherits": "↳"}


class Caption(NamedTuple):
    """Up to four lines. An empty one takes no room."""

    title: str
    shape: str
    saved: str = ""
    mark: str = ""


def caption(node: Node, mark: Mark | None = None) -> Caption:
    shape = "  ".join(str(output.shape) if output.shape else "scalar" for output in node.outputs)
    if node.is_leaf:
        return Caption(one_line(node.title), one_line(shape), "", _mark_line(mark))
    verb = "saves" if node.restored_by is None else "recomputes"
    if any(value.released for value in node.saved.values()):
        verb = "released"
    return Caption(
        one_line(node.name),
        one_line(f"{node.label}: {shape}" if node.label else shape),
        one_line(f"{verb} {', '.join(node.saved)}") if node.saved else "",
        _mark_line(mark),
    )


def fold_caption(fold: Fold, mark: Mark | None) -> Caption:
    about = [one_line(fold.subtitle, 26), counted(len(fold.span), "node")]  # Both must fit a line.
    return Caption(
        f"⊞ {one_line(fold.title)}", " · ".join(filter(None, about)), "", _mark_line(mark)
    )


def _mark_line(mark: Mark | None) -> str:
    return one_line(f"{SIGNS[mark.kind]} {mark.caption}") if mark else ""

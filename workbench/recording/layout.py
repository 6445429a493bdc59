"""Where each box and arrow of the graph goes, in pixels from the top left.

Graphviz is given only the sizes of the boxes, so the user's text never reaches it.
"""

import json
import subprocess
import sys
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workbench.recording.captions import Caption, caption
from workbench.recording.nodes import Node

NODE_LIMIT = 2000
# Long edges from one node are what makes Graphviz slow: minutes, for a weight used 300 times. So
# a node with more uses than this is drawn again beside each of them.
MOST_USES = 8
# Seconds, and Graphviz's settings. The second attempt gives up curves and fine positioning.
ATTEMPTS: tuple[tuple[float, dict[str, str]], ...] = (
    (15, {}),
    (30, {"nslimit": "1", "splines": "line"}),
)
LINE_HEIGHT = 17
_GRAPHVIZ = Path(__file__).with_name("graphviz_process.py")


class LayoutError(RuntimeError):
    """The graph cannot be drawn. Its recording is complete all the same."""


@dataclass
class Box:
    node: int
    caption: Caption
    is_leaf: bool
    is_copy: bool  # The node has another box, which its inputs lead to.
    width: float
    height: float
    x: float = 0  # Of the centre.
    y: float = 0


@dataclass
class Arrow:
    """From the box of a value to the box of an op that used it. Both paths are SVG path data."""

    tail: int
    head: int
    line: str
    tip: str


@dataclass
class Layout:
    width: float
    height: float
    boxes: list[Box]
    arrows: list[Arrow]


def require_drawable(node_count: int) -> None:
    if node_count > NODE_LIMIT:
        raise LayoutError(
            f"this graph has {node_count:,} nodes, and at most {NODE_LIMIT:,} can be drawn. Show "
            "a part of it, such as one step with its inputs detached, or read wb.record(...).nodes"
        )


def lay_out(nodes: Sequence[Node]) -> Layout:
    require_drawable(len(nodes))
    boxes, edges = _boxes_and_edges(nodes)
    # Graphviz keeps heavy edges straight. Otherwise each copy would push a chain further aside.
    weighted = [(tail, head, 1 if boxes[tail].is_copy else 2) for tail, head in edges]
    placed = _run_graphviz({"sizes": [(box.width, box.height) for box in boxes], "edges": weighted})
    for box, (x, y) in zip(boxes, placed["centres"], strict=True):
        box.x, box.y = x, y
    arrows = [
        Arrow(tail, head, *_arrow_paths([complex(x, y) for x, y in points]))
        for (tail, head), points in zip(edges, placed["splines"], strict=True)
    ]
    return Layout(placed["width"], placed["height"], boxes, arrows)


def _boxes_and_edges(nodes: Sequence[Node]) -> tuple[list[Box], list[tuple[int, int]]]:
    """Box i is node i. Copies follow."""
    boxes = [_box(position, node, is_copy=False) for position, node in enumerate(nodes)]
    uses = Counter(link.node for node in nodes for link in node.inputs if link)
    edges, used = [], set()
    for position, node in enumerate(nodes):
        for source, _ in filter(None, node.inputs):
            if uses[source] > MOST_USES and source in used:
                boxes.append(_box(source, nodes[source], is_copy=True))
                edges.append((len(boxes) - 1, position))
            else:
                edges.append((source, position))
            used.add(source)
    return boxes, edges


def _box(position: int, node: Node, is_copy: bool) -> Box:
    text = caption(node)
    width = max(8.4 * _ems(text.title), 6.8 * _ems(text.shape), 6.6 * _ems(text.saved), 48) + 26
    height = LINE_HEIGHT * sum(map(bool, text)) + 14
    return Box(position, text, node.is_leaf, is_copy, round(width), height)


def _ems(text: str) -> float:
    """The length in average letters. The reader's font is not known here, so it is generous."""
    return sum(
        1.7 if letter in "MWmw" or unicodedata.east_asian_width(letter) in "WF" else 1
        for letter in text
    )


def _run_graphviz(graph: dict[str, Any]) -> Any:
    """In a child process, since Graphviz ignores interrupts and can overflow a thread's stack.

    Besides, a process that has loaded pygraphviz can crash when wgpu then looks for adapters.
    """
    for seconds, settings in ATTEMPTS:
        try:
            child = subprocess.run(
                [sys.executable, "-P", _GRAPHVIZ],
                input=json.dumps(graph | {"settings": settings}),
                capture_output=True,
                text=True,
                timeout=seconds,
            )
        except subprocess.TimeoutExpired:
            continue
        if child.returncode == 0:
            return json.loads(child.stdout)
        last_words = child.stderr.strip().rpartition("\n")[2] or f"exit code {child.returncode}"
        raise LayoutError(
            f"Graphviz failed: {last_words}. It comes with `pip install 'pygraphviz>=2.0.4'`; "
            "to_dot() works without it"
        )
    raise LayoutError(
        f"Graphviz found no layout for {len(graph['sizes']):,} boxes in "
        f"{sum(seconds for seconds, _ in ATTEMPTS):g} s. Show a smaller part of the graph, or "
        "draw to_dot() elsewhere"
    )


def _arrow_paths(points: list[complex]) -> tuple[str, str]:
    """`points` holds the control points of cubic Bézier curves, and then the arrow's tip."""
    *curve, tip = points
    sideways = (tip - curve[-1]) * 0.45j
    corners = [tip, curve[-1] + sideways, curve[-1] - sideways]
    return f"M{_coordinates(curve[:1])}C{_coordinates(curve[1:])}", f"M{_coordinates(corners)}Z"


def _coordinates(points: list[complex]) -> str:
    return " ".join(f"{point.real:.1f},{point.imag:.1f}" for point in points)

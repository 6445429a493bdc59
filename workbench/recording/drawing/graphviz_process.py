"""The child process of `layout`: box sizes and edges in, positions out, both as JSON.

It is run by its path and imports nothing of the package, so it starts quickly.
"""

import json
import sys
from typing import Any

POINTS_PER_INCH = 72


def place(
    sizes: list[list[float]], edges: list[list[int]], framed: list[int], settings: dict[str, str]
) -> Any:
    import pygraphviz

    graph = pygraphviz.AGraph(directed=True, strict=False, nodesep=0.35, ranksep=0.38, **settings)
    graph.node_attr.update(shape="box", fixedsize="true", label="")
    graph.edge_attr.update(arrowsize=0.7)
    for box, (width, height) in enumerate(sizes):
        graph.add_node(box, width=width / POINTS_PER_INCH, height=height / POINTS_PER_INCH)
    for key, (tail, head, weight) in enumerate(edges):
        graph.add_edge(tail, head, key=str(key), weight=weight)
    frame = graph.add_subgraph(framed, name="cluster", margin=14) if framed else None
    graph.layout(prog="dot")

    _, _, width, height = map(float, graph.graph_attr["bb"].split(","))

    def point(text: str) -> tuple[float, float]:
        x, y = text.split(",")[-2:]
        return float(x), round(height - float(y), 1)  # Graphviz's y points up.

    def spline(text: str) -> list[tuple[float, float]]:
        tip, *curve = text.replace("\\\n", "").split()
        return [point(each) for each in (*curve, tip)]

    def outline(box: str) -> list[float]:
        left, bottom, right, top = map(float, box.split(","))
        return [left, height - top, right - left, top - bottom]

    return {
        "frame": None if frame is None else outline(frame.graph_attr["bb"]),
        "width": width,
        "height": height,
        "centres": [point(graph.get_node(box).attr["pos"]) for box in range(len(sizes))],
        "splines": [
            spline(graph.get_edge(tail, head, key=str(key)).attr["pos"])
            for key, (tail, head, _) in enumerate(edges)
        ],
    }


if __name__ == "__main__":
    json.dump([place(**graph) for graph in json.load(sys.stdin)], sys.stdout)

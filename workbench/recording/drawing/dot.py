"""The graph in Graphviz's DOT language, for other programs to draw."""

from collections.abc import Mapping, Sequence

from workbench.recording.drawing.captions import caption
from workbench.recording.nodes import Mark, Node


def to_dot(nodes: Sequence[Node], marks: Mapping[int, Mark]) -> str:
    import graphviz  # Here, so that recording needs only NumPy.

    dot = graphviz.Digraph(node_attr={"shape": "box", "style": "rounded", "fontname": "Helvetica"})
    for position, node in enumerate(nodes):
        words = caption(node, marks.get(position))
        # Graphviz reads backslashes, &entities; and a surrounding <...> even inside quotes.
        lines = [graphviz.escape(line.replace("&", "&amp;")) for line in words if line]
        label = graphviz.nohtml(r"\n".join(lines))
        dot.node(str(position), label, style="rounded,filled" if node.is_leaf else None)
        for link in filter(None, node.inputs):
            which = str(link.output) if len(nodes[link.node].outputs) > 1 else None
            dot.edge(str(link.node), str(position), which)
    return str(dot.source)

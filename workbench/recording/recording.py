"""The result of `wb.record`."""

import importlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workbench.recording.captions import byte_size, counted
from workbench.recording.dot import to_dot
from workbench.recording.layout import lay_out
from workbench.recording.nodes import Link, Node
from workbench.recording.svg import draw_graph


@dataclass(frozen=True, eq=False, repr=False)
class Recording:
    """A graph, what each node saved, and the gradient that reached it."""

    nodes: tuple[Node, ...]  # In the order of the forward pass.
    roots: tuple[Link, ...]  # The outputs, where backward starts.
    notes: tuple[str, ...]  # What a reader should know, such as why values are missing.

    @property
    def saved_bytes(self) -> int:
        """The memory that the saved values hold. Storage shared between them counts once."""
        storages = {
            (value.device, value.storage) for node in self.nodes for value in node.saved.values()
        }
        return sum(storage.nbytes for _, storage in storages if storage is not None)

    @property
    def headline(self) -> str:
        """Such as "cpu · float32 · 7 nodes · 137 kB saved"."""
        devices = ", ".join(dict.fromkeys(node.device for node in self.nodes))
        dtypes = ", ".join(dict.fromkeys(node.dtype for node in self.nodes))
        nodes = counted(len(self.nodes), "node")
        return f"{devices} · {dtypes} · {nodes} · {byte_size(self.saved_bytes)} saved"

    def to_dot(self) -> str:
        """The graph in Graphviz's DOT language."""
        return to_dot(self.nodes)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the graph to a file. The suffix chooses the format: .svg or .dot."""
        path = Path(path)
        match path.suffix.lower():
            case ".svg":
                text = draw_graph(lay_out(self.nodes), self.headline)
            case ".dot":
                text = self.to_dot()
            case _:
                raise ValueError(f"save: cannot write {path.name!r}: end the name in .svg or .dot")
        path.write_text(text, encoding="utf-8")

    def __repr__(self) -> str:
        return "\n".join([f"<Recording: {self.headline}>", *self.notes])

    def _repr_mimebundle_(self, **kwargs: Any) -> Any:
        # By name, since the views are built on this package and need Jupyter.
        return importlib.import_module("workbench.views").mimebundle(self, **kwargs)

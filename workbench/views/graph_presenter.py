"""A recording as a scene."""

import dataclasses
import itertools

from workbench.backends.protocol import Storage
from workbench.recording import Node, Recording, Value
from workbench.recording.captions import byte_size, caption, one_line
from workbench.recording.layout import lay_out
from workbench.recording.svg import draw_graph
from workbench.views.kernel import place_of
from workbench.views.presenter import Json, Presenter

LONGEST_SETTING = 80
LONGEST_SOURCE_LINE = 240

_scene_ids = itertools.count()


class GraphPresenter(Presenter):
    def __init__(self, recording: Recording) -> None:
        super().__init__()
        self._recording = recording
        self._layout = lay_out(recording.nodes)
        self._storage_positions: dict[tuple[str, Storage], int] = {}
        self._storages: list[Json] = []
        root = recording.roots[0].node
        self.scene = {
            "kind": "graph",
            "id": next(_scene_ids),
            "title": one_line(recording.nodes[root].label) or "Backward graph",
            "headline": recording.headline,
            "notes": recording.notes,
            "nodes": [self._node(position, node) for position, node in enumerate(recording.nodes)],
            "root": root,
            "storages": self._storages,
            "layout": dataclasses.asdict(self._layout),
        }

    def picture(self) -> str:
        return draw_graph(self._layout, self._recording.headline)

    def text(self) -> str:
        return repr(self._recording)

    def _node(self, position: int, node: Node) -> Json:
        file, line, text = node.source
        leaf_name = one_line(node.label) or "value"
        return {
            "name": node.name,
            "title": caption(node).title,
            "device": node.device,
            "dtype": node.dtype,
            "formula": node.formula,
            "settings": [
                (name, one_line(str(setting), LONGEST_SETTING))
                for name, setting in node.settings.items()
            ],
            "source": {"place": place_of(file, line), "text": one_line(text, LONGEST_SOURCE_LINE)},
            "grads": [each.grad and self._offer(each.grad) for each in node.outputs],
            "cut_off": node.cut_off,
            "saved": [self._held(position, name, value) for name, value in node.saved.items()],
            "value": None if node.value is None else self._held(position, leaf_name, node.value),
        }

    def _held(self, node: int, name: str, value: Value) -> Json:
        position = None
        if (storage := value.storage) is not None:
            key = value.device, storage
            position = self._storage_positions.setdefault(key, len(self._storages))
            if position == len(self._storages):
                self._storages.append({"size": byte_size(storage.nbytes), "holders": []})
            self._storages[position]["holders"].append({"node": node, "name": name})
        return {"name": name, "tensor": self._offer(value), "storage": position}

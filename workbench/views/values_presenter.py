"""A tensor with no graph behind it as a scene: its values, and its `.grad` if it has one."""

from typing import Any

from workbench.recording import Value
from workbench.recording.drawing.svg import INK, MARGIN, Picture
from workbench.recording.wording import one_line
from workbench.tensors.tensor import Tensor
from workbench.views.presenter import Presenter
from workbench.views.variables import tensor_facts

LETTER_WIDTH = 7.5


class ValuesPresenter(Presenter):
    def __init__(self, name: str, x: Any) -> None:
        super().__init__()
        title = one_line(name)
        tensors = {title: x} if x.grad is None else {title: x, f"{title}.grad": x.grad}
        self.scene = {
            "kind": "values",
            "title": title,
            "headline": tensor_facts(x),
            "tensors": [
                {"name": label, "tensor": self._offer(_value_of(each))}
                for label, each in tensors.items()
            ],
        }

    def picture(self) -> str:
        text = self.text()
        picture = Picture(LETTER_WIDTH * len(text) + 2 * MARGIN, 3 * MARGIN, text)
        picture.write(text, MARGIN, MARGIN + 12, font_size=13, fill=INK)
        return str(picture)

    def text(self) -> str:
        return f"{self.scene['title']}: {self.scene['headline']}"


def _value_of(x: Any) -> Value:
    if isinstance(x, Tensor):
        return Value.on_device(x._current()._array, x._backend)
    from workbench.interop.torch_graph.values import Copies  # Only now is PyTorch needed.

    return Copies().of(x)

"""What a recording knows about one node of the graph."""

from dataclasses import dataclass, field
from typing import NamedTuple

from workbench.backends.protocol import Shape
from workbench.recording.values import Value


class Source(NamedTuple):
    """The user's line that made a node. For a leaf, the line that first used it."""

    file: str
    line: int
    text: str


class Link(NamedTuple):
    """Where an input came from: a position in `Recording.nodes`, and which of its outputs."""

    node: int
    output: int


class Output(NamedTuple):
    shape: Shape
    grad: Value | None


@dataclass(frozen=True, eq=False)
class Node:
    """One op, or one leaf tensor."""

    name: str  # Such as "StdBackward". A leaf is an "AccumulateGrad".
    label: str  # The user's name for the tensor, or "".
    dtype: str
    device: str
    source: Source
    formula: str = field(repr=False)
    settings: dict[str, object] = field(repr=False)
    inputs: tuple[Link | None, ...] = field(repr=False)  # None where no gradient is needed.
    outputs: tuple[Output, ...] = field(repr=False)
    saved: dict[str, Value] = field(repr=False)
    value: Value | None = field(repr=False)  # Only a leaf has one.
    cut_off: bool = field(repr=False)  # Its gradient depends on values that were released.

    @property
    def is_leaf(self) -> bool:
        return self.value is not None

    @property
    def shape(self) -> Shape | tuple[Shape, ...]:
        """The shape of the output, or one for each if there are several."""
        shapes = tuple(output.shape for output in self.outputs)
        return shapes[0] if len(shapes) == 1 else shapes

    @property
    def grad(self) -> Value | tuple[Value | None, ...] | None:
        """The gradient with respect to the output, or one for each if there are several.

        None where no gradient arrives, or where the node is `cut_off`.
        """
        grads = tuple(output.grad for output in self.outputs)
        return grads[0] if len(grads) == 1 else grads

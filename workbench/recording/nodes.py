"""What a recording knows about one node of the graph."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from workbench.backends.protocol import Shape
from workbench.frameworks.places import Source
from workbench.frameworks.trace import Output
from workbench.frameworks.values import Value
from workbench.recording.wording import device_label


class Link(NamedTuple):
    """Where an input came from: a position in `Recording.nodes`, and which of its outputs."""

    node: int
    output: int


class ModuleCall(NamedTuple):
    name: str  # Such as "encoder.layers.0", or "" if it has none.
    kind: str  # Such as "Linear".
    number: int  # Tells apart the calls in one recording, even those of one module.


class Mark(NamedTuple):
    """Points a node out: as the place where something goes wrong, or as one that suffers by it."""

    kind: Literal["culprit", "inherits"]
    caption: str  # A few words, for the node's box.
    message: str = ""  # The whole story, for when the node is chosen.


@dataclass(frozen=True, eq=False, slots=True)
class Node:
    """One op, or one leaf tensor."""

    name: str  # Such as "StdBackward". A leaf is an "AccumulateGrad".
    label: str  # The user's name for the tensor, or "".
    dtype: str
    device: str
    source: Source  # The user's line that made the node. For a leaf, the line that first used it.
    formula: str = field(repr=False)
    settings: dict[str, object] = field(repr=False)
    inputs: tuple[Link | None, ...] = field(repr=False)  # None where no gradient is needed.
    outputs: tuple[Output, ...] = field(repr=False)
    saved: dict[str, Value] = field(repr=False)
    value: Value | None = field(repr=False)  # Only a leaf has one.
    cut_off: bool = field(repr=False)  # Its gradient depends on values that were released.
    # The rest is optional. An engine that cannot tell leaves it out, and the views do without.
    input_names: tuple[str, ...] = field(default=(), repr=False)  # As in `saved` and `settings`.
    sent: tuple[Value | None, ...] = field(default=(), repr=False)  # The gradient for each input.
    # By name, those inputs that are tensors but need no gradient.
    constants: dict[str, Value] = field(default_factory=dict, repr=False)
    rule: Source | None = field(default=None, repr=False)  # The code of the backward rule.
    modules: tuple[ModuleCall, ...] = field(default=(), repr=False)  # Outermost first.
    is_parameter: bool = field(default=False, repr=False)
    # The position of a checkpoint. `saved` exists only from that node's turn until this one's.
    restored_by: int | None = field(default=None, repr=False)
    is_software: bool = field(default=False, repr=False)  # A processor stood in for the GPU.

    @property
    def device_label(self) -> str:
        return device_label(self.device, self.is_software)

    @property
    def is_leaf(self) -> bool:
        return self.value is not None

    @property
    def title(self) -> str:
        return (self.label or "leaf") if self.is_leaf else self.name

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

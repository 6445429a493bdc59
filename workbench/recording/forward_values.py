"""What the forward pass computed, as far as a recording holds it or lets it be worked out."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from workbench.frameworks.trace import op_name
from workbench.frameworks.values import Value
from workbench.recording.nodes import Link, Node

# Ops that can make a NaN or Inf and yet do not save their output, and those that lead up to them.
_UFUNCS: dict[str, np.ufunc] = {
    "Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide, "Pow": np.power,
    "Neg": np.negative, "Log": np.log, "Log1p": np.log1p, "Log2": np.log2, "Log10": np.log10,
    "Expm1": np.expm1, "Sinh": np.sinh, "Cosh": np.cosh, "Asin": np.arcsin, "Acos": np.arccos,
}  # fmt: skip


class ForwardValues:
    def __init__(self, nodes: Sequence[Node]) -> None:
        self._nodes = nodes
        self._inferred: dict[Link, Value] = {}
        for position, node in enumerate(nodes):
            ufunc = _UFUNCS.get(op_name(node.name))
            if ufunc and _is_plain(node) and self.output(Link(position, 0)) is None:
                operands = list(self.operands(position).values())
                if len(operands) == ufunc.nin and all(x is not None for x in operands):
                    self._inferred[Link(position, 0)] = _apply(ufunc, operands, node.dtype)

    def output(self, link: Link) -> Value | None:
        node = self._nodes[link.node]
        known = node.outputs[link.output].value or node.value or self._inferred.get(link)
        return None if known is None or known.released else known

    def operands(self, position: int) -> dict[str, Value | float | None]:
        """By name, and None where unknown. Optional inputs that were not given are left out."""
        node = self._nodes[position]
        names = node.input_names or [f"input_{at}" for at in range(len(node.inputs))]
        operands: dict[str, Value | float | None] = {}
        for name, link in zip(names, node.inputs, strict=False):
            setting = node.settings.get(name, ...)
            if isinstance(setting, int | float):
                operands[name] = setting
            elif setting is not None:
                produced = link and self.output(link)
                value = produced or node.saved.get(name) or node.constants.get(name)
                operands[name] = None if value is None or value.released else value
        return operands


def _is_plain(node: Node) -> bool:
    """PyTorch's add, sub and div have settings under which they are not NumPy's."""
    return node.settings.get("alpha", 1) == 1 and node.settings.get("rounding_mode") is None


def _apply(ufunc: Callable[..., Any], operands: list[Any], dtype: str) -> Value:
    arrays = [x.numpy() if isinstance(x, Value) else x for x in operands]
    with np.errstate(all="ignore"):
        # NumPy lacks a few of other engines' dtypes, and those arrive as float32.
        return Value.on_host(np.asarray(ufunc(*arrays)).astype(getattr(np, dtype, np.float32)))

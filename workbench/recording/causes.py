"""Why an op gives NaN or Inf at one element, and the cure, in words."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from workbench.backends.protocol import Shape
from workbench.frameworks.trace import op_name
from workbench.frameworks.values import Value
from workbench.recording.forward_values import ForwardValues
from workbench.recording.nodes import Link, Node
from workbench.recording.summary import element, first_non_finite

MASKING = ("Where", "MaskedFill", "Add")  # The ops by which an Inf is put in on purpose.
UNPICKED_BRANCH = (
    "where() leaves that element out of the result, but backward still sends a gradient of 0 into "
    "the unpicked branch, and 0 · Inf or 0 · NaN is NaN. Make the branch's input safe as well, as "
    "in where(ok, f(where(ok, x, 1)), other)"
)
ARRIVED = (
    "No rule made it: it was passed as upstream, a hook returned it, or the gradients of this "
    "value's uses overflowed when they were added. Check upstream and the hooks, or scale the loss "
    "down"
)
_SPREADS = {"Var": "variance", "Std": "standard deviation"}
_NAME_DIMS = {"dim", "dims", "axis", "axes", "dimension", "dimension_numbers", "permutation"}
_LOGS = ("Log", "Log2", "Log10")


@dataclass
class Spot:
    """One element of a node's output, or of a gradient."""

    nodes: Sequence[Node]
    forward: ForwardValues
    position: int
    index: tuple[int, ...]
    shape: Shape
    is_gradient: bool = False

    @property
    def node(self) -> Node:
        return self.nodes[self.position]

    @cached_property
    def operands(self) -> dict[str, float]:
        """The elements that went into this one, if the op works element by element."""
        candidates = self.forward.operands(self.position)
        if self.is_gradient:
            candidates["g"] = self.node.outputs[0].grad
        shapes = [x.shape for x in candidates.values() if isinstance(x, Value)]
        mixes = _NAME_DIMS & self.node.settings.keys() or "@" in self.node.formula
        if mixes or not all(_broadcasts(shape, self.shape) for shape in shapes):
            return {}
        return {
            name: element(x, _within(self.index, x.shape)) if isinstance(x, Value) else x
            for name, x in candidates.items()
            if x is not None
        }

    def operand(self, at: int) -> float | None:
        names = list(self.forward.operands(self.position))
        return self.operands.get(names[at]) if at < len(names) else None

    def why_zero(self, at: int) -> str:
        """Such as "Row 1 has variance 0", or "" if that input is no measure of spread."""
        link: Link | None = self.node.inputs[at] if at < len(self.node.inputs) else None
        while link is not None and op_name(self.nodes[link.node].name) == "Sqrt":
            link = self.nodes[link.node].inputs[0]
        if link is None or link.output != 0:
            return ""
        source = self.nodes[link.node]
        measure = _SPREADS.get(op_name(source.name).removesuffix("Mean"))
        if measure is None:
            return ""
        index = _within(self.index, source.outputs[0].shape)
        return f"{_slice_name(source, index)} has {measure} 0"


def in_forward(spot: Spot) -> str:
    op, x, other = op_name(spot.node.name), spot.operand(0), spot.operand(1)
    if spot.node.is_leaf:
        return (
            "Clean the data. If this is a weight, an earlier update blew up: "
            "lower the learning rate"
        )
    operands = spot.forward.operands(spot.position)
    for name, operand in operands.items():
        if isinstance(operand, Value):
            is_bad = first_non_finite(operand) is not None
        else:
            is_bad = operand is not None and not math.isfinite(operand)
        if is_bad and "Softmax" in op:
            return (
                "All of that slice is masked with -Inf, so it has no weights: "
                "leave one element unmasked"
            )
        if is_bad:
            return (
                f"Its {name} holds one already, which came from a constant or from code that needs "
                "no gradient: look at where that was made"
            )
    if op in (*_LOGS, "Log1p") and x is not None:
        if x == (-1 if op == "Log1p" else 0):
            return (
                f"{spot.why_zero(0) or 'Its argument is 0'}, and the log of 0 is -Inf: "
                "add eps inside the log or clamp its input. "
                "For the log of a softmax, use log_softmax"
            )
        return "A negative number has no log: clamp the input to a small positive minimum"
    if op in ("Sqrt", "Rsqrt") and x != 0:
        return (
            "A negative number has no sqrt: clamp the input with min=0, and add eps inside the sqrt"
        )
    if op == "Rsqrt":
        return (
            f"{spot.why_zero(0) or 'Its input is 0'}, and 1 / sqrt(0) is Inf: "
            "add eps inside the sqrt"
        )
    if op == "Div" and other == 0:
        what = "0 / 0 has no value" if x == 0 else "that is a division by zero"
        return f"{spot.why_zero(1) or 'The divisor is 0'}, and {what}: add eps to the divisor"
    if op in ("Exp", "Expm1", "Sinh", "Cosh"):
        return (
            f"{op.lower()} overflows {spot.node.dtype} above about "
            f"{math.log(_largest(spot.node)):.1f}: "
            "subtract the maximum first, or use softmax, logsumexp, sigmoid or softplus, "
            "which do so"
        )
    if op == "Pow" and x is not None and other is not None:
        if x < 0 and other % 1:
            return "A negative number has no fractional power: take abs() of the base, or clamp it"
        if x == 0:
            return "A negative power of 0 is a division by zero: add eps to the base"
    if op in ("Asin", "Acos"):
        return (
            f"{op.lower()} is defined only from -1 to 1: clamp its input to just inside that range"
        )
    count, correction = spot.node.settings.get("N"), spot.node.settings.get("correction", 0)
    if isinstance(count, int) and isinstance(correction, int | float) and count <= correction:
        cure = "use more elements, or correction=0" if count > 0 else "use more elements"
        return f"With N = {count} it divides by 0: {cure}"
    if None in operands.values():
        return (
            "Its inputs were not saved, so it may have begun earlier: wb.record(f, *inputs) keeps "
            "every value, and can tell"
        )
    return (
        f"Its inputs are finite, so {_overflow(spot.node)}: scale them down, or use a wider dtype"
    )


def in_backward(spot: Spot) -> str:
    op, x = op_name(spot.node.name), spot.operand(0)
    result = spot.forward.output(Link(spot.position, 0))
    if op == "Sqrt" and result is not None and element(result, spot.index) == 0:
        return (
            f"{spot.why_zero(0) or 'Its input is 0'}, and sqrt has no finite slope there: add eps "
            "inside the sqrt"
        )
    if op == "Pow" and x == 0:
        return (
            f"{spot.why_zero(0) or 'The base is 0'}, and a power below 1, such as a sqrt, has no "
            "finite slope there: add eps to the base"
        )
    if op == "Pow" and x is not None and x < 0:
        return (
            "The exponent's gradient takes the log of the base, which is negative: keep it positive"
        )
    if op in (*_LOGS, "Div", "Rsqrt"):
        return "Its rule divides by a number that is 0, or too near it: add eps to that number"
    if op in ("Asin", "Acos"):
        return f"{op.lower()} has no finite slope at -1 and 1: clamp its input to just inside them"
    if op in ("Svd", "Eigh", "LinalgSvd", "LinalgEigh"):
        return (
            "Its rule divides by the gaps between the values, and two are equal: perturb the matrix"
        )
    return (
        f"The gradient arriving is finite, so {_overflow(spot.node)}: "
        "scale the loss or the weights down, use a wider dtype, "
        "or if the rule is your own, look at what it divides by"
    )


def number(x: float) -> str:
    return f"{x:.6g}".replace("nan", "NaN").replace("inf", "Inf")


def subscript(index: tuple[int, ...]) -> str:
    return str(list(index)) if index else ""


def _largest(node: Node) -> float:
    return float(np.finfo(getattr(np, node.dtype, np.float32)).max)


def _overflow(node: Node) -> str:
    return f"it has no value there, or one past the {_largest(node):.2g} that {node.dtype} can hold"


def _broadcasts(shape: Shape, to: Shape) -> bool:
    pairs = zip(reversed(shape), reversed(to), strict=False)
    return len(shape) <= len(to) and all(length in (1, wanted) for length, wanted in pairs)


def _within(index: tuple[int, ...], shape: Shape) -> tuple[int, ...]:
    """The element of an operand that broadcasting brings to `index`."""
    padded = ((0,) * len(shape) + index)[len(index) :]
    return tuple(min(at, length - 1) for at, length in zip(padded, shape, strict=True))


def _slice_name(reduction: Node, index: tuple[int, ...]) -> str:
    """Words for the slice that was reduced to the element at `index`."""
    shape, dims = reduction.settings.get("input_shape"), reduction.settings.get("dims")
    if not isinstance(shape, tuple) or not isinstance(dims, tuple):
        return f"Slice {list(index)}" if index else "The input"
    kept = [at for dim, at in enumerate(index) if len(index) < len(shape) or dim not in dims]
    if not kept:
        return "The input"
    if len(shape) == 2:
        return f"{'Row' if dims == (1,) else 'Column'} {kept[0]}"
    remaining = iter(kept)
    parts = [":" if dim in dims else str(next(remaining)) for dim in range(len(shape))]
    return f"Slice [{', '.join(parts)}]"

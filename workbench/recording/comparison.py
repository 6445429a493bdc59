"""`compare`: one computation recorded twice, and the first node at which the two part ways."""

from __future__ import annotations

import difflib
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, fields
from typing import Any, Literal, NamedTuple

import numpy as np

from workbench.basics.dtypes import DTypeLike
from workbench.basics.placement import DeviceLike
from workbench.frameworks.values import Value
from workbench.nn.modules.module import Module
from workbench.recording.capture import record
from workbench.recording.nodes import Mark, Node
from workbench.recording.recording import Recording
from workbench.recording.summary import blocks, index_in_whole
from workbench.tensors.creation import tensor
from workbench.tensors.generator import default_generator
from workbench.tensors.tensor import Tensor

# About half of each dtype's digits: more than rounding explains, in a well-conditioned function.
TOLERANCES = {"bfloat16": 1e-1, "float16": 3e-2, "float32": 3e-4, "float64": 1e-8}


class Difference(NamedTuple):
    """Between one tensor of the first recording and its counterpart in the second."""

    node: str
    position: int
    phase: Literal["forward", "backward"]
    what: str  # Such as "output", or "gradient for input".
    error: float  # The largest difference, over the largest magnitude in either tensor.
    at: tuple[int, ...]
    values: tuple[Value, Value]

    def __str__(self) -> str:
        how = (
            "in where it is finite"
            if math.isinf(self.error)
            else f"by {self.error:.2g} of its size"
        )
        worst = f", most at {list(self.at)}" if self.at else ""
        return f"in the {self.phase} pass, the {self.what} of {self.node} differs {how}{worst}"


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Recording):
    """The first recording, with the nodes marked at which the second differs from it."""

    sides: tuple[str, str] = ("", "")  # Such as ("cpu float32", "wgpu float32").
    tolerance: float = 0
    differences: tuple[Difference, ...] = ()  # In the order in which they arose.

    @property
    def first_divergence(self) -> Difference | None:
        return next((each for each in self.differences if each.error > self.tolerance), None)


def compare(
    subject: Recording | Callable[..., Any],
    /,
    *inputs: object,
    devices: Sequence[DeviceLike] | None = None,
    dtypes: Sequence[DTypeLike] | None = None,
    tolerance: float | None = None,
) -> Comparison:
    """`compare(run, other_run)`, or `compare(f, *inputs)` with two `devices`, two `dtypes` or both.

    A tensor diverges where it differs by more than `tolerance` times its largest element. The
    default is about half the digits of the coarser dtype.
    """
    if tolerance is not None and not tolerance >= 0:
        raise ValueError(f"compare: tolerance must be 0 or more, got {tolerance}")
    if not isinstance(subject, Recording):
        one, other = _record_twice(subject, inputs, devices, dtypes)
    elif len(inputs) == 1 and isinstance(inputs[0], Recording) and not (devices or dtypes):
        one, other = subject, inputs[0]
    else:
        raise TypeError(
            "compare: a recording goes with one other and nothing else, as in compare(run, other). "
            "To choose devices or dtypes, pass the function: compare(f, x, devices=[...])"
        )
    if tolerance is None:
        tolerance = max(TOLERANCES.get(node.dtype, 0) for node in (*one.nodes, *other.nodes))

    pairs = _counterparts(one.nodes, other.nodes)
    differences = tuple(_differences(one.nodes, pairs))
    if not differences:
        raise ValueError(
            "compare: these recordings have no tensors in common. Record the same function on "
            "inputs of the same shapes, before backward() releases its values"
        )
    sides = _side(one), _side(other)
    sides = sides if sides[0] != sides[1] else (f"first, {sides[0]}", f"second, {sides[1]}")
    diverging = [each for each in differences if each.error > tolerance]
    verdict = f"no tensor differs by more than {max(d.error for d in differences):.2g} of its size"
    marks = {d.position: Mark("inherits", f"differs by {d.error:.2g}") for d in reversed(diverging)}
    if diverging:
        verdict = f"{diverging[0]}, and is the first past the tolerance of {tolerance:g}"
        marks[diverging[0].position] = Mark(
            "culprit", "first divergence", f"First divergence: {diverging[0]}."
        )
    notes = [f"{sides[0]} against {sides[1]}: {verdict}.", *one.notes, *other.notes]
    if unmatched := len(one.nodes) + len(other.nodes) - 2 * len(pairs):
        notes.append(f"The graphs differ: nodes with no counterpart ({unmatched:,}) are left out.")
    kept = {each.name: getattr(one, each.name) for each in fields(Recording)}
    kept |= {"notes": tuple(dict.fromkeys(notes)), "marks": marks}
    return Comparison(**kept, sides=sides, tolerance=tolerance, differences=differences)


def _record_twice(
    function: Callable[..., Any],
    inputs: Sequence[object],
    devices: Sequence[DeviceLike] | None,
    dtypes: Sequence[DTypeLike] | None,
) -> list[Recording]:
    given = [each for each in (devices, dtypes) if each is not None]
    if not callable(function):
        raise TypeError(
            f"compare: expected a function or a recording, got {type(function).__name__}"
        )
    if not given or not all(isinstance(each, list | tuple) and len(each) == 2 for each in given):
        raise ValueError(
            'compare: name two of something, as in devices=["cpu", "wgpu"] or '
            "dtypes=[wb.float32, wb.float64]"
        )
    if not any(isinstance(x, Tensor | np.ndarray) for x in inputs):
        raise TypeError(
            "compare: there is no workbench tensor or NumPy array to move among the inputs. Pass "
            "one, or make two recordings yourself and write compare(run, other)"
        )

    def moved(x: object, device: DeviceLike | None, dtype: DTypeLike | None) -> object:
        x = tensor(x, device="cpu" if device else None) if isinstance(x, np.ndarray) else x
        if not isinstance(x, Tensor):
            return x
        copy = x.detach().to(device=device, dtype=dtype if x.is_floating_point() else None)
        copy.name = x.name
        return copy.requires_grad_(x.requires_grad)

    runs, random_state = [], default_generator.get_state()
    for device, dtype in zip(devices or (None, None), dtypes or (None, None), strict=True):
        default_generator.set_state(random_state)  # So that dropout drops the same elements.
        there = function
        if isinstance(function, Module):
            there = deepcopy(function).to(device=device, dtype=dtype)
        runs.append(record(there, *(moved(x, device, dtype) for x in inputs)))
    return runs


def _side(run: Recording) -> str:
    node = run.nodes[run.roots[0].node]
    return f"{node.device_label} {node.dtype}"


def _counterparts(ours: Sequence[Node], theirs: Sequence[Node]) -> dict[int, Node]:
    """The graphs need not be equal: a narrow dtype, for one, can add casts."""
    left, right = ([(node.name, node.shape) for node in side] for side in (ours, theirs))
    if left == right:
        return dict(enumerate(theirs))
    matches = difflib.SequenceMatcher(None, left, right).get_matching_blocks()
    return {a + at: theirs[b + at] for a, b, size in matches for at in range(size)}


def _differences(nodes: Sequence[Node], pairs: dict[int, Node]) -> Iterator[Difference]:
    forward = (
        (position, "forward", "value" if twin.is_leaf else "output", a.value, b.value)
        for position, twin in pairs.items()
        for a, b in zip(nodes[position].outputs, twin.outputs, strict=True)
    )
    backward = (
        (position, "backward", what, a, b)
        for position, twin in reversed(pairs.items())
        for (what, a), (_, b) in zip(_gradients(nodes[position]), _gradients(twin), strict=False)
    )
    phase: Any
    for position, phase, what, a, b in itertools.chain(forward, backward):
        if a and b and a.shape == b.shape and not (a.released or b.released):
            yield Difference(nodes[position].title, position, phase, what, *_error(a, b), (a, b))


def _gradients(node: Node) -> list[tuple[str, Value | None]]:
    if node.is_leaf or not node.sent:
        return [("gradient", output.grad) for output in node.outputs]
    names = node.input_names or [f"input {at}" for at in range(len(node.sent))]
    return [(f"gradient for {name}", sent) for name, sent in zip(names, node.sent, strict=False)]


def _error(a: Value, b: Value) -> tuple[float, tuple[int, ...]]:
    worst, peak, where = 0.0, 0.0, (0,) * len(a.shape)
    for spans in blocks(a.shape):
        x, y = (side.read(spans).astype(np.float64) for side in (a, b))
        with np.errstate(all="ignore"):
            agree = (x == y) | (np.isnan(x) & np.isnan(y))
            gap = np.where(agree, 0, np.nan_to_num(np.abs(x - y), nan=np.inf, posinf=np.inf))
        peak = max(peak, *(np.abs(each[np.isfinite(each)]).max(initial=0) for each in (x, y)))
        if gap.max() > worst:
            worst, where = gap.max(), index_in_whole(spans, gap.argmax())
    return float(worst / (peak or 1)), where

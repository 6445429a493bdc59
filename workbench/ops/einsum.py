"""Einstein summation, as a chain of diagonals, sums and matrix products."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from workbench.autograd.variable import Tensor
from workbench.basics.dtypes import bool_, promote
from workbench.ops.arguments import require_one_device, require_tensors
from workbench.ops.operands import result_type
from workbench.ops.shape import reshaped

_TERM = re.compile(r"([A-Za-z]*)(\.\.\.)?([A-Za-z]*)")


class _Labelled(NamedTuple):
    """A tensor with a label for each dim: a letter, or a number for a dim of the ellipsis."""

    tensor: Tensor
    labels: list[str]

    def arranged(self, labels: list[str]) -> Tensor:
        if labels == self.labels:
            return self.tensor
        return self.tensor.permute([self.labels.index(label) for label in labels])

    def keeping(self, wanted: Sequence[str]) -> _Labelled:
        """Summed over the labels that nothing else needs."""
        dims = [dim for dim, label in enumerate(self.labels) if label not in wanted]
        summed = self.tensor.sum(dims) if dims else self.tensor
        return _Labelled(summed, [label for label in self.labels if label in wanted])


def einsum(equation: str, *operands: Tensor | Sequence[Tensor]) -> Tensor:
    """Multiply the operands, and sum over the labels that the output lacks: "ij,jk->ik"."""
    tensors = require_tensors("einsum", operands)
    if not isinstance(equation, str):
        raise TypeError(f'einsum: expected an equation such as "ij,jk->ik", got {equation!r:.40}')
    inputs, output = _parse(equation, tensors)
    sizes = _sizes(equation, inputs, tensors)
    require_one_device("einsum", *tensors)
    dtype = result_type(*tensors)
    if dtype is bool_:
        raise RuntimeError("einsum: expected numbers, got bools; convert them with .float()")
    terms = [
        _simplified(_Labelled(x.to(dtype), labels), sizes)
        for x, labels in zip(tensors, inputs, strict=True)
    ]
    result = terms[0]
    for position, term in enumerate(terms[1:], 2):
        later = [label for each in terms[position:] for label in each.labels]
        result = _contract(result, term, output + later, sizes)
    return result.keeping(output).arranged(output)


def _parse(equation: str, tensors: list[Tensor]) -> tuple[list[list[str]], list[str]]:
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    if len(terms) != len(tensors):
        raise RuntimeError(f"einsum: {equation!r} names {len(terms)} operands, got {len(tensors)}")
    inputs = []
    for term, x in zip(terms, tensors, strict=True):
        inputs.append(_labels(equation, term, x.ndim - len(term.replace("...", ""))))
        if len(inputs[-1]) != x.ndim:
            raise RuntimeError(f"einsum: {term!r} needs one letter for each dim of shape {x.shape}")

    counts = Counter(label for labels in inputs for label in labels)
    unnamed = sum(label.isdigit() for label in counts)
    if not arrow:
        right = "..." + "".join(sorted(c for c, n in counts.items() if n == 1 and c.isalpha()))
    output = _labels(equation, right, unnamed)
    if len(set(output)) < len(output) or not counts.keys() >= set(output):
        raise RuntimeError(
            f"einsum: each output letter of {equation!r} must stand there once, and in an input"
        )
    return inputs, output


def _labels(equation: str, term: str, unnamed: int) -> list[str]:
    match = _TERM.fullmatch(term)
    if match is None:
        raise RuntimeError(f"einsum: {term!r} in {equation!r} may hold only letters and one '...'")
    # Numbered from the right, which lines them up as broadcasting does.
    numbers = [str(n) for n in range(unnamed, 0, -1)] if match[2] else []
    return [*match[1], *numbers, *match[3]]


def _sizes(equation: str, inputs: list[list[str]], tensors: list[Tensor]) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for labels, x in zip(inputs, tensors, strict=True):
        for label, size in zip(labels, x.shape, strict=True):
            known = sizes.get(label, 1)
            if (1 not in (known, size) and known != size) or size != x.shape[labels.index(label)]:
                shapes = " and ".join(str(each.shape) for each in tensors)
                name = label if label.isalpha() else "..."
                raise RuntimeError(f"einsum: shapes {shapes} disagree on {name!r} in {equation!r}")
            sizes[label] = known if size == 1 else size
    return sizes


def _simplified(term: _Labelled, sizes: dict[str, int]) -> _Labelled:
    """With each label once, and at its full size."""
    x, labels = term
    for label, count in Counter(labels).items():
        for _ in range(count - 1):
            a = labels.index(label)
            b = labels.index(label, a + 1)
            x = x.diagonal(0, a, b)
            labels = [each for dim, each in enumerate(labels) if dim not in (a, b)] + [label]
    shape = tuple(sizes[label] for label in labels)
    return _Labelled(x if x.shape == shape else x.expand(shape), labels)


def _contract(a: _Labelled, b: _Labelled, wanted: list[str], sizes: dict[str, int]) -> _Labelled:
    """One batched matrix product: (batch, rows, summed) @ (batch, summed, columns)."""
    a, b = a.keeping(wanted + b.labels), b.keeping(wanted + a.labels)
    dtype = promote([(a.tensor.dtype, 0), (b.tensor.dtype, 0)])  # A sum of int32 is int64.
    batch = [label for label in a.labels if label in b.labels and label in wanted]
    summed = [label for label in a.labels if label in b.labels and label not in wanted]
    rows = [label for label in a.labels if label not in b.labels]
    columns = [label for label in b.labels if label not in a.labels]

    def as_matrices(term: _Labelled, down: list[str], across: list[str]) -> Tensor:
        groups = (batch, down, across) if batch else (down, across)
        shape = tuple(math.prod(sizes[label] for label in group) for group in groups)
        return reshaped(term.arranged(batch + down + across), shape).to(dtype)

    labels = batch + rows + columns
    product = as_matrices(a, rows, summed) @ as_matrices(b, summed, columns)
    return _Labelled(reshaped(product, tuple(sizes[label] for label in labels)), labels)

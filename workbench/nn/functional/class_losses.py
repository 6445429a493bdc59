"""Losses for choosing one of several classes, which lie along dim 1."""

from workbench.autograd.op import on_tensors
from workbench.backends.protocol import Array, Shape
from workbench.nn.functional.arguments import (
    check_parameter,
    first_outside,
    float_input,
    host_integers,
    require_input_device,
    require_probability,
)
from workbench.nn.functional.reductions import chosen_reduction, reduced
from workbench.ops.arguments import without_dims
from workbench.ops.fused import FusedOp, Saved, unless_fused
from workbench.ops.gathering import Gather, Index, ScatterAdd
from workbench.ops.operands import widened
from workbench.ops.shape import Expand, reshaped
from workbench.ops.softmax import LogSoftmax
from workbench.tensors.tensor import Tensor


class NllLoss(FusedOp):
    """∂L/∂x = −g · w / W at each sample's target class, and 0 elsewhere

    w is the weight of that class, and 0 for an ignored sample. W is Σ w for a mean, and else 1.
    """

    input_shape: Shape
    reduction: str
    ignore_index: int | None  # None if no sample has it, which saves the masking.

    @unless_fused
    @on_tensors
    def forward(self, input: Tensor, target: Tensor, weight: Tensor | None) -> Tensor:
        dim, labels = self.labels(target)
        picked = Gather(dim, self.input_shape[dim])(input, self.unless_ignored(labels, labels))
        losses = self.weighted(-widened(picked), labels, weight)
        if self.reduction == "none":
            losses = reshaped(losses, target.shape)
        return self.total(losses, labels, weight).to(input.dtype)

    def backward_input(self, upstream: Tensor, target: Tensor, weight: Tensor | None) -> Tensor:
        (dim, labels), g = self.labels(target), widened(upstream)
        g = g / -self.total_weight(labels, weight) if self.reduction == "mean" else -g
        g = reshaped(g, labels.shape) if self.reduction == "none" else Expand(labels.shape)(g)
        shares = self.weighted(g, labels, weight)
        return ScatterAdd(dim, self.input_shape[dim])(shares, self.unless_ignored(labels, labels))

    def fused_forward(self, input: Array, target: Array, weight: Array | None) -> Array | None:
        is_even = weight is None and self.ignore_index is None
        if not is_even or self.reduction == "none" or len(input.shape) < 2 or 0 in input.shape:
            return None
        return self.backend.nll(input, target, self.reduction == "mean")

    def fused_backward(self, upstream: Array, saved: Saved) -> list[Array | None]:
        classes, is_mean = self.input_shape[1], self.reduction == "mean"
        return [self.backend.nll_backward(upstream, saved["target"], classes, is_mean), None, None]

    def labels(self, target: Tensor) -> tuple[int, Tensor]:
        """The dim of the classes, and the target with a size of 1 there."""
        dim, shape = _class_dim(self.input_shape), target.shape
        return dim, reshaped(target, (*shape[:dim], 1, *shape[dim:]))

    def unless_ignored(self, values: Tensor, target: Tensor) -> Tensor:
        if self.ignore_index is None:
            return values
        return values.masked_fill(target == self.ignore_index, 0)

    def weighted(self, values: Tensor, target: Tensor, weight: Tensor | None) -> Tensor:
        """Each sample's value times its w."""
        if weight is not None:
            classes = self.unless_ignored(target, target)
            values = values * Index(weight.shape, 0, 1)(widened(weight), classes)
        return self.unless_ignored(values, target)

    def total_weight(self, target: Tensor, weight: Tensor | None) -> Tensor | float:
        if weight is None and self.ignore_index is None:
            return float(target.numel())
        return self.weighted(target._filled(1), target, weight).sum()

    def total(self, losses: Tensor, target: Tensor, weight: Tensor | None) -> Tensor:
        if self.reduction == "mean":
            return losses.sum() / self.total_weight(target, weight)
        return reduced(losses, self.reduction)


def _class_dim(shape: Shape) -> int:
    return min(len(shape) - 1, 1)


def _check_operands(caller: str, input: Tensor, target: Tensor, weight: Tensor | None) -> None:
    require_input_device(caller, "the target", target, float_input(caller, input))
    shape = input.shape
    if not shape or (classes := shape[_class_dim(shape)]) == 0:
        raise RuntimeError(f"{caller}: expected shape (batch, classes, ...), got {shape}")
    check_parameter(caller, "the weight", weight, input, (classes,), may_be_wider=True)


def _for_labels(
    caller: str,
    input: Tensor,
    target: Tensor,
    weight: Tensor | None,
    ignore_index: int,
    reduction: str,
) -> tuple[NllLoss, Tensor]:
    """The node for these class labels, and the labels as it takes them."""
    labels, dim = host_integers(caller, "a target of class labels", target), _class_dim(input.shape)
    shape, classes = without_dims(input.shape, (dim,)), input.shape[dim]
    if target.shape != shape and (input.ndim, target.shape) != (1, (1,)):
        raise ValueError(
            f"{caller}: an input of shape {input.shape}, with its classes along dim {dim}, needs "
            f"labels of shape {shape}, but the target has shape {target.shape}"
        )
    if weight is not None and weight.requires_grad:
        raise RuntimeError(f"{caller}: the class weights have no gradient; pass weight.detach()")
    counted, bad = labels, first_outside(labels, classes)
    if bad is not None or 0 <= ignore_index < classes:
        counted = labels[labels != ignore_index]
        bad = first_outside(counted, classes)
    if bad is not None:
        raise IndexError(
            f"{caller}: target {bad} is out of range for {classes} classes; use labels from 0 to "
            f"{classes - 1}, or ignore_index={bad} to leave these samples out"
        )
    node = NllLoss(input.shape, reduction, ignore_index if counted.size < labels.size else None)
    return node, reshaped(target if labels.itemsize == 8 else target.long(), shape)


def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Minus the log-probability that `input` gives to each sample's target class."""
    reduction = chosen_reduction("nll_loss", size_average, reduce, reduction)
    _check_operands("nll_loss", input, target, weight)
    node, labels = _for_labels("nll_loss", input, target, weight, ignore_index, reduction)
    return node(input, labels, weight)


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """`nll_loss` of the `log_softmax` of logits. The target holds labels, or probabilities.

    `label_smoothing` is the share of the target that is spread evenly over all classes.
    """
    caller = "cross_entropy"
    reduction = chosen_reduction(caller, size_average, reduce, reduction)
    _check_operands(caller, input, target, weight)
    require_probability(caller, "label_smoothing", label_smoothing)
    dim = _class_dim(input.shape)
    even_share = label_smoothing / input.shape[dim]
    log_p = LogSoftmax((dim,))(widened(input))

    if target.shape == input.shape and target.is_floating_point():
        if ignore_index >= 0:
            raise RuntimeError(f"{caller}: ignore_index needs class labels, not probabilities")
        wanted = widened(target) * (1 - label_smoothing) + even_share if even_share else target
        loss = reduced(-_class_sum(log_p * wanted, weight), reduction)
        return loss.to(input.dtype if target.dtype is input.dtype else loss.dtype)

    node, labels = _for_labels(caller, input, target, weight, ignore_index, reduction)
    loss = node(log_p, labels, weight)
    if label_smoothing:
        everywhere = node.unless_ignored(_class_sum(log_p, weight), labels)
        loss = loss * (1 - label_smoothing) - node.total(everywhere, labels, weight) * even_share
    return loss if loss.dtype is input.dtype else loss.to(input.dtype)


def _class_sum(terms: Tensor, weight: Tensor | None) -> Tensor:
    if weight is not None:
        terms = terms * reshaped(weight, weight.shape + (1,) * (terms.ndim - 2))
    return terms.sum(_class_dim(terms.shape))

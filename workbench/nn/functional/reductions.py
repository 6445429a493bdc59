"""From one loss for each element to the loss that is returned."""

from workbench.autograd.source import warn
from workbench.tensors.tensor import Tensor


def chosen_reduction(
    caller: str, size_average: bool | None, reduce: bool | None, reduction: str
) -> str:
    """The reduction that is meant. `size_average` and `reduce` are PyTorch's older spelling."""
    if size_average is not None or reduce is not None:
        reduction = "none" if reduce is False else "sum" if size_average is False else "mean"
        warn(f"{caller}: size_average and reduce are outdated; write reduction={reduction!r}")
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"{caller}: reduction is {reduction!r}; use 'mean', 'sum' or 'none'")
    return reduction


def reduced(losses: Tensor, reduction: str) -> Tensor:
    return losses if reduction == "none" else losses.sum() if reduction == "sum" else losses.mean()

"""Cutting images into the patches that convolution and pooling work on, and the way back."""

from collections.abc import Sequence
from typing import TypeAlias

from workbench.backends.fused import Window
from workbench.backends.protocol import Shape
from workbench.ops.arguments import as_ints, require_tensor
from workbench.ops.joining import pad
from workbench.ops.shape import Permute
from workbench.ops.windows import OverlapAdd, Windows
from workbench.tensors.tensor import Tensor

PerDim: TypeAlias = int | Sequence[int]


def per_dim(caller: str, name: str, given: PerDim, rank: int, least: int = 1) -> Shape:
    """One number for each of `rank` spatial dims. A single one stands for all."""
    values = as_ints(caller, name, (given,))
    if len(values) not in (1, rank) or min(values) < least:
        raise RuntimeError(
            f"{caller}: {name} is {given}; give one integer of {least} or more, or {rank} of them"
        )
    return values * (rank // len(values))


def spatial_shape(caller: str, input: Tensor, rank: int) -> Shape:
    shape = require_tensor(caller, input).shape
    if len(shape) - rank not in (1, 2) or 0 in shape[-rank:]:
        sizes = "length" if rank == 1 else "height, width"
        raise RuntimeError(
            f"{caller}: expected shape (batch, channels, {sizes}) or (channels, {sizes}) with "
            f"no empty image, got {shape}; unsqueeze adds a missing dim"
        )
    return shape[-rank:]


def require_fit(caller: str, window: Window) -> None:
    if any(axis.stops < 1 for axis in window):
        raise RuntimeError(
            f"{caller}: the kernel spans {tuple(axis.reach for axis in window)}, but the padded "
            f"input is only {tuple(axis.padded for axis in window)}; use a smaller kernel, "
            "more padding or a larger input"
        )


def window_settings(window: Window) -> dict[str, object]:
    """The window as a node shows it: in the words of the call."""
    return {
        "kernel_size": tuple(axis.size for axis in window),
        "stride": tuple(axis.stride for axis in window),
        "padding": tuple(axis.before for axis in window),
        "dilation": tuple(axis.dilation for axis in window),
    }


def _move(x: Tensor, source: int, destination: int) -> Tensor:
    order = [dim for dim in range(x.ndim) if dim != source]
    order.insert(destination, source)
    return Permute(tuple(order))(x)


def unfold(images: Tensor, window: Window, fill: float = 0.0) -> Tensor:
    """(..., H, W) becomes (..., kernel H, kernel W, output H, output W).

    The kernel's dims are short. With them in front, copies and sums run along the long ones.
    """
    first = images.ndim - len(window)
    amounts = [amount for axis in reversed(window) for amount in (axis.before, axis.after)]
    x = pad(images, amounts, value=fill) if any(amounts) else images
    for i, axis in enumerate(window):
        x = Windows(first + 2 * i, axis.padded, axis.size, axis.stride, axis.dilation)(x)
        x = _move(x, x.ndim - 1, first + i)
    return x


def fold(patches: Tensor, window: Window) -> Tensor:
    """The adjoint of `unfold`: each element is added back at the place that it came from."""
    x, first = patches, patches.ndim - 2 * len(window)
    for i, axis in reversed(list(enumerate(window))):
        x = _move(x, first + i, x.ndim - 1)
        x = OverlapAdd(first + 2 * i, axis.padded, axis.size, axis.stride, axis.dilation)(x)
    if not any(axis.before or axis.after for axis in window):
        return x
    return x[(..., *[slice(axis.before, axis.before + axis.length) for axis in window])]

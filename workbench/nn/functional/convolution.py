"""Convolution, as one matrix product with the input's patches."""

import math
from collections.abc import Sequence

from workbench.autograd.op import on_tensors
from workbench.backends.fused import Window, WindowAxis
from workbench.backends.geometry import inverse_order
from workbench.backends.protocol import Array, Dims, Shape
from workbench.nn.functional.arguments import check_parameter, float_input
from workbench.nn.functional.patches import (
    PerDim,
    fold,
    per_dim,
    require_fit,
    spatial_shape,
    unfold,
    window_settings,
)
from workbench.ops.arguments import as_int, require_tensor
from workbench.ops.fused import FusedOp, Saved, unless_fused
from workbench.ops.shape import Permute, reshaped
from workbench.tensors.tensor import Tensor


class Convolution(FusedOp):
    """∂L/∂x = fold(Wᵀ @ g)
    ∂L/∂W = g @ unfold(x)ᵀ
    ∂L/∂b = Σ g

    unfold(x) has a column for each patch of x, so that y = W @ unfold(x) + b. fold adds the columns
    back where they came from. Each group of channels has matrices of its own.
    """

    batch: int
    weight_shape: Shape
    window: Window
    groups: int

    @unless_fused
    @on_tensors
    def forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        product = self.filters(weight) @ self.columns(input)
        by_channel = reshaped(product, (len(weight), self.batch, *self.stops))
        if bias is not None:
            by_channel = by_channel + reshaped(bias, (len(bias), 1, *[1] * len(self.window)))
        return Permute(self.channels_first)(by_channel)

    def backward_input(self, upstream: Tensor, weight: Tensor) -> Tensor:
        columns = self.filters(weight).mT @ self.rows(upstream)
        _, channels, *kernel = self.weight_shape
        patches = reshaped(columns, (channels * self.groups, *kernel, self.batch, *self.stops))
        return fold(Permute(inverse_order(self.patch_first))(patches), self.window)

    def backward_weight(self, upstream: Tensor, input: Tensor) -> Tensor:
        return reshaped(self.rows(upstream) @ self.columns(input).mT, self.weight_shape)

    def backward_bias(self, upstream: Tensor) -> Tensor:
        return upstream.sum((0, *range(2, upstream.ndim)))

    def fused_forward(self, input: Array, weight: Array, bias: Array | None) -> Array | None:
        if self.groups > 1 or self.batch == 0:
            return None
        return self.backend.convolve(input, weight, bias, self.window)

    def fused_backward(self, upstream: Array, saved: Saved) -> Sequence[Array | None]:
        x, weight = saved.get("input"), saved.get("weight")
        return self.backend.convolve_backward(upstream, x, weight, self.window)

    def filters(self, weight: Tensor) -> Tensor:
        """W, as (groups, output channels, patch size)."""
        return reshaped(weight, (self.groups, len(weight) // self.groups, self.patch_size))

    def columns(self, input: Tensor) -> Tensor:
        """unfold(x), as (groups, patch size, patches)."""
        patches = Permute(self.patch_first)(unfold(input, self.window))
        return reshaped(patches, (self.groups, self.patch_size, self.patch_count))

    def rows(self, upstream: Tensor) -> Tensor:
        """g, as (groups, output channels, patches)."""
        shape = (self.groups, self.weight_shape[0] // self.groups, self.patch_count)
        return reshaped(Permute(self.channels_first)(upstream), shape)

    @property
    def stops(self) -> Shape:
        return tuple(axis.stops for axis in self.window)

    @property
    def patch_size(self) -> int:
        return math.prod(self.weight_shape[1:])

    @property
    def patch_count(self) -> int:
        return self.batch * math.prod(self.stops)

    @property
    def channels_first(self) -> Dims:
        return (1, 0, *range(2, 2 + len(self.window)))

    @property
    def patch_first(self) -> Dims:
        rank = len(self.window)
        return (*range(1, 2 + rank), 0, *range(2 + rank, 2 + 2 * rank))

    def settings(self) -> dict[str, object]:
        return window_settings(self.window) | {"groups": self.groups}


def padding_sides(
    caller: str, padding: PerDim | str, kernel: Shape, stride: Shape, dilation: Shape
) -> list[tuple[int, int]]:
    """How much goes before and after each spatial dim."""
    if not isinstance(padding, str):
        return [(each, each) for each in per_dim(caller, "padding", padding, len(kernel), 0)]
    if padding == "valid":
        return [(0, 0)] * len(kernel)
    if padding != "same" or max(stride) > 1:
        raise ValueError(
            f"{caller}: got padding={padding!r} with stride {stride}; use numbers, 'valid', or "
            "with stride 1 'same'"
        )
    totals = [(size - 1) * gap for size, gap in zip(kernel, dilation, strict=True)]
    return [(total // 2, total - total // 2) for total in totals]


def _convolve(
    rank: int,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: PerDim,
    padding: PerDim | str,
    dilation: PerDim,
    groups: int,
) -> Tensor:
    caller = f"conv{rank}d"
    lengths = spatial_shape(caller, float_input(caller, input), rank)
    check_parameter(caller, "the weight", require_tensor(caller, weight), input)
    groups = as_int(caller, "groups", groups)
    if weight.ndim != rank + 2 or 0 in weight.shape or groups < 1 or len(weight) % groups:
        raise RuntimeError(
            f"{caller}: got a weight of shape {weight.shape} with groups={groups}; expected "
            f"(out_channels, in_channels / groups) and {rank} kernel sizes, where groups "
            "divides out_channels"
        )
    if input.shape[-rank - 1] != weight.shape[1] * groups:
        raise RuntimeError(
            f"{caller}: a weight of shape {weight.shape} with groups={groups} expects "
            f"{weight.shape[1] * groups} channels, but the input of shape {input.shape} has "
            f"{input.shape[-rank - 1]}. Channels come before the spatial dims"
        )
    check_parameter(caller, "the bias", bias, input, weight.shape[:1])

    kernel = weight.shape[2:]
    strides = per_dim(caller, "stride", stride, rank)
    dilations = per_dim(caller, "dilation", dilation, rank)
    sides = padding_sides(caller, padding, kernel, strides, dilations)
    window = tuple(
        WindowAxis(lengths[i], kernel[i], strides[i], dilations[i], *sides[i]) for i in range(rank)
    )
    require_fit(caller, window)
    images = input if input.ndim == rank + 2 else reshaped(input, (1, *input.shape))
    output = Convolution(len(images), weight.shape, window, groups)(images, weight, bias)
    return reshaped(output, output.shape[-input.ndim :])


def conv1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerDim = 1,
    padding: PerDim | str = 0,
    dilation: PerDim = 1,
    groups: int = 1,
) -> Tensor:
    """Slide filters of shape (out, in / groups, size) along (batch, in, length)."""
    return _convolve(1, input, weight, bias, stride, padding, dilation, groups)


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerDim = 1,
    padding: PerDim | str = 0,
    dilation: PerDim = 1,
    groups: int = 1,
) -> Tensor:
    """Slide filters of shape (out, in / groups, height, width) over (batch, in, height, width)."""
    return _convolve(2, input, weight, bias, stride, padding, dilation, groups)

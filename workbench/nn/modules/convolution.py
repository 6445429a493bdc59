"""Convolution layers."""

from typing import ClassVar

from workbench.basics.dtypes import DTypeLike
from workbench.basics.placement import DeviceLike
from workbench.nn import functional as F
from workbench.nn.functional.convolution import padding_sides
from workbench.nn.functional.patches import PerDim, per_dim
from workbench.nn.modules.construction import draw_by_fan_in, new_parameter
from workbench.nn.modules.module import Module
from workbench.tensors.tensor import Tensor

_PADDING_MODES = ("zeros", "reflect", "replicate", "circular")


class _Convolution(Module):
    _rank: ClassVar[int]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerDim,
        stride: PerDim = 1,
        padding: PerDim | str = 0,
        dilation: PerDim = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        name, rank = type(self).__name__, self._rank
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise ValueError(
                f"{name}: groups={groups} must divide both in_channels={in_channels} and "
                f"out_channels={out_channels}"
            )
        if padding_mode not in _PADDING_MODES:
            raise ValueError(f"{name}: padding_mode is {padding_mode!r}; use {_PADDING_MODES}")
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size = per_dim(name, "kernel_size", kernel_size, rank)
        self.stride = per_dim(name, "stride", stride, rank)
        self.dilation = per_dim(name, "dilation", dilation, rank)
        self.padding = (
            padding if isinstance(padding, str) else per_dim(name, "padding", padding, rank, 0)
        )
        self.padding_mode = padding_mode
        self._pad_amounts()  # Refuses a padding that cannot work now, not at the first call.

        shape = (out_channels, in_channels // groups, *self.kernel_size)
        self.weight = new_parameter(self, shape, device, dtype)
        self.register_parameter(
            "bias", new_parameter(self, (out_channels,), device, dtype) if bias else None
        )
        self.reset_parameters()

    def reset_parameters(self) -> None:
        draw_by_fan_in(self.weight, self.bias)

    def _pad_amounts(self) -> list[int]:
        name = type(self).__name__
        sides = padding_sides(name, self.padding, self.kernel_size, self.stride, self.dilation)
        return [amount for side in reversed(sides) for amount in side]

    def forward(self, input: Tensor) -> Tensor:
        padding: PerDim | str = self.padding
        if self.padding_mode != "zeros":
            input, padding = F.pad(input, self._pad_amounts(), self.padding_mode), 0
        convolve = F.conv1d if self._rank == 1 else F.conv2d
        return convolve(
            input, self.weight, self.bias, self.stride, padding, self.dilation, self.groups
        )

    def extra_repr(self) -> str:
        optional = [
            ("padding", self.padding, (0,) * self._rank),
            ("dilation", self.dilation, (1,) * self._rank),
            ("groups", self.groups, 1),
            ("bias", self.bias is not None, True),
            ("padding_mode", self.padding_mode, "zeros"),
        ]
        return (
            f"{self.in_channels}, {self.out_channels}, kernel_size={self.kernel_size}, "
            f"stride={self.stride}"
        ) + "".join(f", {name}={value}" for name, value, usual in optional if value != usual)


class Conv1d(_Convolution):
    """Learned filters that slide along (batch, channels, length)."""

    _rank = 1


class Conv2d(_Convolution):
    """Learned filters that slide over (batch, channels, height, width)."""

    _rank = 2

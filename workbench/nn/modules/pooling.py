"""Pooling layers. The stride defaults to the kernel's size."""

from collections.abc import Sequence
from typing import Any

from workbench.nn import functional as F
from workbench.nn.functional.patches import PerDim
from workbench.nn.modules.module import Module
from workbench.tensors.tensor import Tensor


class _Pool(Module):
    def __init__(
        self, kernel_size: PerDim, stride: PerDim | None, padding: PerDim, ceil_mode: bool
    ) -> None:
        super().__init__()
        self.kernel_size, self.padding, self.ceil_mode = kernel_size, padding, ceil_mode
        self.stride = kernel_size if stride is None else stride

    def extra_repr(self) -> str:
        return f"kernel_size={self.kernel_size}, stride={self.stride}, padding={self.padding}"


class _MaxPool(_Pool):
    def __init__(
        self,
        kernel_size: PerDim,
        stride: PerDim | None = None,
        padding: PerDim = 0,
        dilation: PerDim = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode)
        self.dilation, self.return_indices = dilation, return_indices

    def _settings(self) -> tuple[PerDim, PerDim, PerDim, PerDim, bool]:
        return self.kernel_size, self.stride, self.padding, self.dilation, self.ceil_mode

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, dilation={self.dilation}, ceil_mode={self.ceil_mode}"


class MaxPool1d(_MaxPool):
    """The largest value of each stretch of the last dim."""

    def forward(self, input: Tensor) -> Any:
        return F.max_pool1d(input, *self._settings(), self.return_indices)


class MaxPool2d(_MaxPool):
    """The largest value of each patch."""

    def forward(self, input: Tensor) -> Any:
        return F.max_pool2d(input, *self._settings(), self.return_indices)


class AvgPool2d(_Pool):
    """The mean of each patch."""

    def __init__(
        self,
        kernel_size: PerDim,
        stride: PerDim | None = None,
        padding: PerDim = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode)
        self.count_include_pad, self.divisor_override = count_include_pad, divisor_override

    def forward(self, input: Tensor) -> Tensor:
        window = self.kernel_size, self.stride, self.padding, self.ceil_mode
        return F.avg_pool2d(input, *window, self.count_include_pad, self.divisor_override)


class AdaptiveAvgPool2d(Module):
    """Means over patches chosen to give `output_size`, whatever the input's size."""

    def __init__(self, output_size: int | Sequence[int | None]) -> None:
        super().__init__()
        self.output_size = output_size

    def forward(self, input: Tensor) -> Tensor:
        return F.adaptive_avg_pool2d(input, self.output_size)

    def extra_repr(self) -> str:
        return f"output_size={self.output_size}"

"""The fully connected layer."""

from workbench.basics.dtypes import DTypeLike
from workbench.basics.placement import DeviceLike
from workbench.nn import functional as F
from workbench.nn.modules.construction import draw_by_fan_in, new_parameter
from workbench.nn.modules.module import Module
from workbench.tensors.tensor import Tensor


class Linear(Module):
    """x @ weightᵀ + bias, over the last dim."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        self.in_features, self.out_features = in_features, out_features
        self.weight = new_parameter(self, (out_features, in_features), device, dtype)
        self.register_parameter(
            "bias", new_parameter(self, (out_features,), device, dtype) if bias else None
        )
        self.reset_parameters()

    def reset_parameters(self) -> None:
        draw_by_fan_in(self.weight, self.bias)

    def forward(self, input: Tensor) -> Tensor:
        return F.linear(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        sizes = f"in_features={self.in_features}, out_features={self.out_features}"
        return f"{sizes}, bias={self.bias is not None}"

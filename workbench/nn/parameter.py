"""The tensors that a module learns."""

from workbench.autograd.aliasing import share
from workbench.ops.arguments import require_tensor
from workbench.tensors.creation import zeros
from workbench.tensors.tensor import Tensor


class Parameter(Tensor):
    """A leaf that a module lists among its `parameters()` once it is assigned as an attribute."""

    def __init__(self, data: Tensor | None = None, requires_grad: bool = True) -> None:
        values = zeros(0) if data is None else require_tensor("Parameter", data)._current()
        self._array, self._backend, self.name = values._array, values._backend, values.name
        self.requires_grad_(requires_grad)
        share(values, self)

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"


def clear_grad(parameter: Tensor, set_to_none: bool) -> None:
    """Forget the gradient, or replace it with zeros, which optimizers do not skip."""
    if set_to_none or parameter.grad is None:
        parameter._grad = None
    else:
        parameter.grad = parameter.grad.detach().zero_()

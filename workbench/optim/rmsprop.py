"""RMSprop."""

from workbench.optim.builtin import BuiltinOptimizer, count_step, descent_gradient
from workbench.optim.optimizer import Group, Params, State
from workbench.tensors.tensor import Tensor


class RMSprop(BuiltinOptimizer):
    """v ← alpha · v + (1 − alpha) · g²
    p ← p − lr · g / (√v + ε)

    `centered` takes the square of g's running mean out of v. `momentum` smooths the steps.
    """

    _not_negative = ("lr", "alpha", "eps", "weight_decay", "momentum")
    _state_keys = ("step", "square_avg", "grad_avg", "momentum_buffer")

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "momentum": momentum,
            "alpha": alpha,
            "eps": eps,
            "centered": centered,
            "weight_decay": weight_decay,
            "capturable": capturable,
            "foreach": foreach,
            "maximize": maximize,
            "differentiable": differentiable,
        }
        super().__init__(params, defaults)

    def _update(self, parameter: Tensor, gradient: Tensor, state: State, group: Group) -> None:
        g = descent_gradient(parameter, gradient, group["weight_decay"], group["maximize"])
        alpha, momentum = group["alpha"], group["momentum"]
        count_step(state)
        v = state["square_avg"] = state.get("square_avg", 0) * alpha + g * (1 - alpha) * g
        if group["centered"]:
            mean = state["grad_avg"] = state.get("grad_avg", 0) * alpha + g * (1 - alpha)
            v = v - mean * mean
        step = g / (v.sqrt() + group["eps"])
        if momentum:
            step = state["momentum_buffer"] = state.get("momentum_buffer", 0) * momentum + step
        parameter -= step * group["lr"]

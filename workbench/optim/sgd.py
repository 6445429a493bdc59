"""Stochastic gradient descent."""

from workbench.optim.builtin import BuiltinOptimizer, descent_gradient
from workbench.optim.optimizer import Group, Params, State
from workbench.tensors.tensor import Tensor


class SGD(BuiltinOptimizer):
    """v ← momentum · v + (1 − dampening) · g, starting at g
    p ← p − lr · v

    With `nesterov`, the step looks ahead, and uses g + momentum · v in place of v.
    """

    _not_negative = ("lr", "momentum", "weight_decay")
    _state_keys = ("momentum_buffer",)

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        defaults = {
            "lr": lr,
            "momentum": momentum,
            "dampening": dampening,
            "weight_decay": weight_decay,
            "nesterov": nesterov,
            "maximize": maximize,
            "foreach": foreach,
            "differentiable": differentiable,
            "fused": fused,
        }
        super().__init__(params, defaults)

    def _check_options(self, group: Group) -> None:
        super()._check_options(group)
        if group["nesterov"] and (not group["momentum"] or group["dampening"]):
            raise ValueError(
                f"SGD: nesterov needs a momentum above 0 and no dampening, got momentum="
                f"{group['momentum']} and dampening={group['dampening']}"
            )

    def _update(self, parameter: Tensor, gradient: Tensor, state: State, group: Group) -> None:
        g = descent_gradient(parameter, gradient, group["weight_decay"], group["maximize"])
        if momentum := group["momentum"]:
            if (velocity := state.get("momentum_buffer")) is None:
                velocity = g.clone()  # The gradient itself may yet be zeroed in place.
            else:
                velocity = (velocity * momentum).add(g, alpha=1 - group["dampening"])
            state["momentum_buffer"] = velocity
            g = g + velocity * momentum if group["nesterov"] else velocity
        parameter -= g * group["lr"]

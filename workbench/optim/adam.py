"""Adam, and AdamW, which keeps weight decay out of the moments."""

import math

from workbench.autograd.aliasing import write
from workbench.backends.fused import AdamRates
from workbench.optim.builtin import BuiltinOptimizer, count_step, descent_gradient
from workbench.optim.optimizer import Group, Params, State
from workbench.tensors.creation import zeros_like
from workbench.tensors.tensor import Tensor


class Adam(BuiltinOptimizer):
    """m ← β₁ · m + (1 − β₁) · g
    v ← β₂ · v + (1 − β₂) · g²
    p ← p − lr · m / (1 − β₁ᵗ) / (√(v / (1 − β₂ᵗ)) + ε)

    m and v start at 0. At step t, dividing by 1 − βᵗ makes up for that. With `amsgrad`, the largest
    v so far stands in for v.
    """

    _not_negative = ("lr", "eps", "weight_decay")
    _state_keys = ("step", "exp_avg", "exp_avg_sq", "max_exp_avg_sq")

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "amsgrad": amsgrad,
            "maximize": maximize,
            "foreach": foreach,
            "capturable": capturable,
            "differentiable": differentiable,
            "fused": fused,
            "decoupled_weight_decay": decoupled_weight_decay,
        }
        super().__init__(params, defaults)

    def _check_options(self, group: Group) -> None:
        super()._check_options(group)
        if len(group["betas"]) != 2 or not all(0 <= beta < 1 for beta in group["betas"]):
            raise ValueError(
                f"{type(self).__name__}: betas must be two numbers from 0 to below 1, got "
                f"{group['betas']}"
            )

    def _update(self, parameter: Tensor, gradient: Tensor, state: State, group: Group) -> None:
        decay = 0 if group["decoupled_weight_decay"] else group["weight_decay"]
        g = descent_gradient(parameter, gradient, decay, group["maximize"])
        if "exp_avg" not in state:
            state.update(exp_avg=zeros_like(g), exp_avg_sq=zeros_like(g))
        rates = _rates(group, count_step(state))
        if group["amsgrad"] or not _step_fused(parameter, g, state, rates):
            _step(parameter, g, state, rates, group["amsgrad"])


def _rates(group: Group, t: float) -> AdamRates:
    """The corrections are applied to these numbers, which saves two passes over the tensors."""
    lr, (beta1, beta2) = float(group["lr"]), map(float, group["betas"])
    kept = 1 - lr * float(group["weight_decay"]) if group["decoupled_weight_decay"] else 1
    root = math.sqrt(1 - beta2**t)
    step_size, eps = lr * root / (1 - beta1**t), float(group["eps"]) * root
    return AdamRates(beta1, 1 - beta1, beta2, 1 - beta2, kept, step_size, eps)


def _step(p: Tensor, g: Tensor, state: State, rates: AdamRates, amsgrad: bool) -> None:
    m = state["exp_avg"] = state["exp_avg"] * rates.beta1 + g * rates.gain1
    v = state["exp_avg_sq"] = state["exp_avg_sq"] * rates.beta2 + g * rates.gain2 * g
    if amsgrad:
        v = state["max_exp_avg_sq"] = v.maximum(state.get("max_exp_avg_sq", v))
    if rates.kept != 1:
        p *= rates.kept
    p -= m / (v.sqrt() + rates.eps) * rates.step_size


def _step_fused(p: Tensor, g: Tensor, state: State, rates: AdamRates) -> bool:
    """`_step` by the backend's kernel. False if it has none for this parameter."""
    m, v, backend = state["exp_avg"], state["exp_avg_sq"], p._backend
    if not p._layout() == m._layout() == v._layout():  # The model has moved since they were made.
        return False
    if (found := backend.adam([x._current()._array for x in (p, g, m, v)], rates)) is None:
        return False
    new, state["exp_avg"], state["exp_avg_sq"] = [p._wrap(array, backend) for array in found]
    write("step", p, new)
    return True


class AdamW(Adam):
    """p ← p · (1 − lr · weight_decay), and then Adam's step."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        super().__init__(
            params,
            lr,
            betas,
            eps,
            weight_decay,
            amsgrad,
            foreach=foreach,
            maximize=maximize,
            capturable=capturable,
            differentiable=differentiable,
            fused=fused,
            decoupled_weight_decay=True,
        )

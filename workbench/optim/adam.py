"""Adam, and AdamW, which keeps weight decay out of the moments."""

import math
from collections.abc import Sequence

from workbench.autograd.aliasing import write
from workbench.backends.protocol import AdamRates
from workbench.creation import zeros_like
from workbench.optim.builtin import BuiltinOptimizer, count_step, descent_gradient
from workbench.optim.optimizer import Group, Params, State
from workbench.tensor import Tensor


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
        lr, (beta1, beta2), decay = group["lr"], group["betas"], group["weight_decay"]
        kept, decay = (1 - lr * decay, 0) if group["decoupled_weight_decay"] else (1, decay)
        g = descent_gradient(parameter, gradient, decay, group["maximize"])
        t = count_step(state)
        if "exp_avg" not in state:
            state.update(exp_avg=zeros_like(g), exp_avg_sq=zeros_like(g))
        m, v = state["exp_avg"], state["exp_avg_sq"]

        # The corrections are applied to the numbers, which saves two passes over the tensors.
        root = math.sqrt(1 - beta2**t)
        step_size, eps = lr * root / (1 - beta1**t), group["eps"] * root
        rates = beta1, 1 - beta1, beta2, 1 - beta2, kept, step_size, eps
        if not group["amsgrad"] and (fused := _fused(parameter, g, m, v, rates)):
            updated, state["exp_avg"], state["exp_avg_sq"] = fused
            write("step", parameter, updated)
            return

        m = state["exp_avg"] = m * beta1 + g * (1 - beta1)
        v = state["exp_avg_sq"] = v * beta2 + g * (1 - beta2) * g
        if group["amsgrad"]:
            v = state["max_exp_avg_sq"] = v.maximum(state.get("max_exp_avg_sq", v))
        if kept != 1:
            parameter *= kept
        parameter -= m / (v.sqrt() + eps) * step_size


def _fused(p: Tensor, g: Tensor, m: Tensor, v: Tensor, rates: Sequence[float]) -> list[Tensor]:
    """The next p, m and v from the backend's kernel, or nothing if it has none for them."""
    backend = p._backend
    arrays = p._current()._array, g._current()._array, m._current()._array, v._current()._array
    # The state may date from before the model was moved or converted.
    for x in (m, v):
        own, theirs = x._array, arrays[0]
        if x._backend is not backend or own.dtype != theirs.dtype or own.shape != theirs.shape:
            return []
    found = backend.adam(*arrays, AdamRates._make(map(float, rates)))
    return [p._wrap(array, backend) for array in found or ()]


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

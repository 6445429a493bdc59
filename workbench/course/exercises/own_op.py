"""Lesson 5: write your own op."""

from collections.abc import Callable

from workbench.grading import Exercise
from workbench.nn.functional import layer_norm
from workbench.tensors.tensor import Tensor

SILU = Exercise(
    "Silu",
    lambda x: x * x.sigmoid(),
    (3, 5),
    form="Function",
    wrong={
        "sigmoid held constant": (
            lambda x, g: g * x.sigmoid(),
            "That is half of the product rule. The sigmoid depends on x too.",
        ),
        "x held constant": (
            lambda x, g: g * x * x.sigmoid() * (1 - x.sigmoid()),
            "That is half of the product rule. The factor x has a derivative too.",
        ),
        "brackets": (
            lambda x, g: g * x.sigmoid() + x * x.sigmoid() * (1 - x.sigmoid()),
            "upstream multiplies only the first term. Are brackets missing?",
        ),
    },
)

SOFTMAX = Exercise(
    "Softmax",
    lambda x: x.softmax(dim=1),
    (3, 5),
    form="Function",
    wrong={
        "diagonal only": (
            lambda x, g: g * x.softmax(1) * (1 - x.softmax(1)),
            "That is the Jacobian's diagonal alone. Each x moves every y in its row.",
        ),
        "mean for sum": (
            lambda x, g: x.softmax(1) * (g - (g * x.softmax(1)).mean(1, keepdim=True)),
            "The mean in RMS normalisation came from a 1/N in its Jacobian. This one has none.",
        ),
        "whole matrix": (
            lambda x, g: x.softmax(1) * (g - (g * x.softmax(1)).sum()),
            "It sums over the whole matrix. Each row is a softmax of its own.",
        ),
        "unweighted": (
            lambda x, g: x.softmax(1) * (g - g.sum(1, keepdim=True)),
            "Inside the sum, each gᵢ comes with a factor. Look at the Jacobian again.",
        ),
    },
)


def _layer_norm_without(slip: str) -> Callable[..., tuple[Tensor, ...]]:
    def backward(x: Tensor, weight: Tensor, bias: Tensor, g: Tensor) -> tuple[Tensor, ...]:
        r = (x.var(1, correction=0, keepdim=True) + 1e-5).sqrt()
        z = (x - x.mean(1, keepdim=True)) / r
        grad_z = g if slip == "weight" else g * weight
        through_r = 0 if slip in ("r", "both") else z * (grad_z * z).mean(1, keepdim=True)
        through_mean = 0 if slip in ("mean", "both") else grad_z.mean(1, keepdim=True)
        add_up = Tensor.mean if slip == "sum" else Tensor.sum
        return (grad_z - through_r - through_mean) / r, add_up(g * z, 0), add_up(g, 0)

    return backward


LAYER_NORM = Exercise(
    "LayerNorm",
    lambda x, weight, bias: layer_norm(x, x.shape[1:], weight, bias),
    (3, 5),
    (5,),
    (5,),
    form="Function",
    wrong={
        f"without {slip}": (_layer_norm_without(slip), hint)
        for slip, hint in {
            "weight": "Step 1: on its way to z, the gradient passes the product with weight.",
            "sum": "x's gradient is right. But a broadcast goes backward as a sum, not a mean.",
            "r": "Step 2: r depends on the row too. Use the rule of RMS normalisation.",
            "mean": "Step 3 is missing: the mean that was subtracted depends on x too.",
            "both": "It treats the mean and r as constants. Both depend on x: see steps 2 and 3.",
        }.items()
    },
)

EXERCISES = [SILU, SOFTMAX, LAYER_NORM]

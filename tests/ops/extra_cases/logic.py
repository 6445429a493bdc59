"""Comparisons, logic and choosing."""

from math import inf, nan

from tests.ops.cases import Bad, Exactly, Extras, Indices, Mask, Values
from tests.ops.extra_cases.arithmetic import MISMATCHED, SPECIAL, binary, pairs
from workbench.checks.op_catalogue import Call

COMPARISONS = [*pairs(), Call(Exactly([0.5, 1.0, 2.0]), 1)]
BITS = [
    Call(Mask(3, 4), Mask(4)),
    Call(Mask(), True),
    Call(Indices(3, 1, below=99), Exactly([-7, 0, 12], "int32")),
    Call(Indices(0, below=9), 5),
    Call(Mask(4), 3),
]
MISMATCHED_BITS = [Bad(Call(Mask(2), Mask(3)), "(2,)", "(3,)"), Bad(Call(Values(2), Mask(2)))]
EACH_KIND = [Call(Exactly([0.0, -1.0, inf, -inf, nan])), Call(Values()), Call(Values(0, 2))]
NEAR = Exactly([1.0, 2.0, 0.0, inf, inf, nan]), Exactly([1.0, 2.125, 0.25, inf, -inf, nan])
CLOSENESS = [
    Call(*NEAR),
    Call(*NEAR, rtol=0.1),
    Call(*NEAR, 0, 0.25, True),
    Call(Exactly([[1.0], [1.0]]), Exactly([1.0, 1.0])),
    Call(Values(0), Values()),
]

EXTRAS = [
    *[binary(name, COMPARISONS) for name in ("eq", "ne", "lt", "le", "gt", "ge")],
    *[binary(f"logical_{name}", pairs(numbers=())) for name in ("and", "or", "xor")],
    *[Extras(name, EACH_KIND) for name in ("logical_not", "isnan", "isinf", "isfinite")],
    *[Extras(f"bitwise_{name}", BITS, bad=MISMATCHED_BITS) for name in ("and", "or", "xor")],
    Extras(
        "bitwise_not",
        [Call(Mask(2, 3)), Call(Exactly([-7, 0, 12])), Call(Mask())],
        bad=[Bad(Call(Values(2)))],
    ),
    Extras("isclose", CLOSENESS, bad=[MISMATCHED, Bad(Call(Values(2), Mask(2)), "bool")]),
    Extras("allclose", CLOSENESS, bad=[MISMATCHED, Bad(Call(*NEAR, rtol=-1), "-1")]),
    Extras(
        "equal",
        [
            Call(Exactly([1.0, 1.0]), Exactly(1.0)),
            Call(Values(3), Values(3)),
            Call(Values(0), Values(0)),
        ],
        kinks=[Call(Exactly([nan]), Exactly([nan])), SPECIAL],
    ),
    Extras(
        "where",
        [
            Call(Mask(3, 4), Values(3, 4), Values(3, 4)),
            Call(Mask(3, 1), Values(4), Values(2, 1, 1)),
            Call(Mask(), Values(), Values()),
            Call(Mask(0), Values(2, 0), Values()),
            Call(Mask(4), Values(4), Values(4, dtype="int32")),
            Call(Mask(4), Values(4), 0.5),
            Call(Mask(4), 2, Values(4)),
            Call(Mask(4), 1, 0.5),
            Call(Mask(4), 1, 0),
            Call(Mask(3, 4)),
        ],
        kinks=[Call(Mask(4), Values(4), -inf)],
        bad=[
            Bad(Call(Mask(3), Values(4), 0), "(3,)", "(4,)"),
            Bad(Call(Values(3), 1, 0), "bool"),
            Bad(Call(Mask(3), Values(3))),
        ],
    ),
    Extras(
        "Tensor.where", [Call(Values(3, 4), Mask(4), Values(3, 1)), Call(Values(4), Mask(4), 2)]
    ),
]

"""Functions of two or three operands, which broadcast."""

from math import inf, nan

from tests.ops.cases import Bad, Exactly, Extras, Values
from workbench.checks.op_catalogue import Call

MISMATCHED = Bad(Call(Values(2, 3), Values(4)), "(2, 3)", "(4,)")
SPECIAL = Call(
    Exactly([[0.0], [1.0], [-2.0], [inf], [-inf], [nan]], grad=False),
    Exactly([0.0, 1.0, -2.0, inf, -inf, nan], grad=False),
)


def pairs(left=None, right=None, numbers=(1.5, 2, True)):
    """Two operands: alike, broadcast, 0-d and empty; in mixed dtypes; and with Python numbers."""
    left, right = left or {}, right or {}
    shapes = [((3, 4), (3, 4)), ((2, 1, 4), (3, 1)), ((), (3,)), ((), ()), ((0, 3), (3,))]
    return [
        *[Call(Values(*a, **left), Values(*b, **right)) for a, b in shapes],
        Call(Values(3, **left), Values(3, dtype="float32", **right)),
        Call(Values(3, **left), Values(3, dtype="int32", **right)),
        Call(Values(3, **left), Values(dtype="float64", **right)),
        *[Call(Values(3, **left), number) for number in numbers],
    ]


def binary(name, calls, kinks=(), bad=()):
    return Extras(name, calls, kinks=[SPECIAL, *kinks], bad=[MISMATCHED, *bad])


POSITIVE = {"low": 0.4, "high": 2.5}
NEGATIVE = {"low": -2.5, "high": -0.4}
SCALED = [Call(Values(3), Values(3), alpha=2), Call(Values(3), 1.5, alpha=-0.5)]
DIVISIONS = [*pairs(right=POSITIVE)[1:], Call(Values(5), Values(5, **NEGATIVE))]
BY_ZERO = Bad(Call(Exactly([1, 2]), Exactly([1, 0])), "0")
TIES = Call(Exactly([1.0, 2.0, 3.0, nan]), Exactly([1.0, 3.0, 2.0, 0.0]))
TRIPLES = [((3, 4), (3, 4), (3, 4)), ((3, 4), (4,), (3, 1)), ((), (), ()), ((0, 2), (2,), ())]


def triples(**options):
    return [Call(Values(*a), Values(*b), Values(*c, **POSITIVE), **options) for a, b, c in TRIPLES]


THREE_MISMATCHED = Bad(Call(Values(3), Values(3), Values(4)), "(3,)", "(4,)")

EXTRAS = [
    binary("add", pairs() + SCALED),
    binary("sub", pairs(numbers=(1.5, 2)) + SCALED),
    binary("mul", pairs()),
    binary(
        "div",
        DIVISIONS
        + [Call(Values(9), Values(9, **POSITIVE), rounding_mode=how) for how in ("floor", "trunc")]
        + [Call(Values(9), -2, rounding_mode=how) for how in ("floor", "trunc", None)],
        kinks=[Call(Exactly([1.0, 0.0, -1.0]), Exactly([0.0, 0.0, 0.0]))],
        bad=[Bad(Call(Values(3), 2, rounding_mode="up"), "up")],
    ),
    Extras(
        "floor_divide",
        # PyTorch's cannot be differentiated. The calls of div cover our rule.
        [
            Call(Values(3, 4, grad=False), Values(4, **POSITIVE, grad=False)),
            Call(Values(5, grad=False), Values(**NEGATIVE, grad=False)),
            Call(Values(0, grad=False), 2),
            Call(Values(5, grad=False), -0.75),
        ],
        bad=[MISMATCHED, BY_ZERO],
    ),
    Extras(
        "remainder",
        [*DIVISIONS, Call(Values(5, grad=False), -0.75)],
        bad=[MISMATCHED, BY_ZERO],
    ),
    binary(
        "pow",
        [*pairs(POSITIVE, POSITIVE, (1.5, 2, 0, 1, -1.0, 0.5)), Call(Values(5), 3)],
        kinks=[
            *[Call(Exactly([0.0, -2.0]), exponent) for exponent in (0, 1, 2, 0.5, -1.0)],
            Call(Exactly([0.0, 0.0, 0.0, 0.0, -2.0]), Exactly([0.0, 0.5, 1.0, 2.0, 3.0])),
        ],
        bad=[Bad(Call(Exactly([2]), -1), "int64")],
    ),
    binary("atan2", pairs(numbers=()), kinks=[Call(Exactly([0.0, 0.0]), Exactly([0.0, -1.0]))]),
    Extras(
        "logaddexp",
        pairs(numbers=())[:5],
        kinks=[SPECIAL, Call(Exactly([1000.0, -inf, 3.0]), Exactly([1000.0, 0.0, -1000.0]))],
        bad=[MISMATCHED],
    ),
    binary("maximum", pairs(numbers=()), kinks=[TIES]),
    binary("minimum", pairs(numbers=()), kinks=[TIES]),
    Extras(
        "lerp",
        [*triples()[1:], Call(Values(3), Values(3), 0.25)],
        bad=[THREE_MISMATCHED],
    ),
    Extras("addcmul", triples()[1:] + triples(value=-2), bad=[THREE_MISMATCHED]),
    Extras("addcdiv", triples()[1:] + triples(value=0.5), bad=[THREE_MISMATCHED]),
]

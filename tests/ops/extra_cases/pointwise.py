"""Functions of one tensor, element by element."""

from math import inf, nan

from tests.ops.cases import Bad, Exactly, Extras, Mask, Values
from workbench.checks.op_catalogue import Call

SPECIAL = Call(Exactly([0.0, 1.0, -1.0, inf, -inf, nan], grad=False))


def unary(name, span=None, *, at=(0.0,), more=()):
    """Smooth over a `span` wider than its entry's. The gradient is also compared `at` points."""
    shapes = [(), (2, 0)] if span is None else [(3, 4), (), (2, 0)]
    low, high = span or (-2.0, 2.0)
    calls = [Call(Values(*shape, low=low, high=high)) for shape in shapes]
    return Extras(name, [*calls, *more], kinks=[Call(Exactly(at)), SPECIAL])


EXTRAS = [
    unary("neg"),
    unary("Tensor.__pos__"),
    unary("exp", at=[0.0, -inf, inf]),
    unary("expm1"),
    unary("log", (0.1, 9), at=[0.0, -1.0]),
    unary("log1p", (-0.9, 9), at=[0.0, -1.0]),
    unary("log2", (0.1, 9)),
    unary("log10", (0.1, 9)),
    unary("sqrt", (0.1, 9), at=[0.0, -1.0]),
    unary("rsqrt", (0.2, 9)),
    unary("square"),
    unary("reciprocal", (0.2, 4), at=[0.0, -2.0]),
    unary("sigmoid", (-6, 6), at=[0.0, 1000.0, -1000.0, inf, -inf]),
    unary("erf", at=[0.0, 1000.0, -inf]),
    unary("sin", (-7, 7)),
    unary("cos", (-7, 7)),
    unary("tan", (-1.3, 1.3)),
    unary("asin", (-0.9, 0.9), at=[1.0, -1.0, 2.0]),
    unary("acos", (-0.9, 0.9), at=[1.0, -1.0, 2.0]),
    unary("atan", (-5, 5), at=[0.0, 1000.0, inf]),
    unary("sinh"),
    unary("cosh"),
    unary("tanh", at=[0.0, 1000.0, -1000.0, inf]),
    unary("abs", at=[0.0, inf, -inf]),
    unary("relu", at=[0.0, inf, -inf, nan]),
    unary("sign"),
    unary("trunc", at=[0.0, 1.0, -0.5]),
    unary("floor", at=[0.0, 1.0, -0.5]),
    unary("ceil", at=[0.0, 1.0, -0.5]),
    unary(
        "round",
        at=[0.5, 1.5, 2.5, -0.5],
        more=[Call(Values(5), decimals=1), Call(Values(5, low=-90, high=90), decimals=-1)],
    ),
    Extras(
        "clamp",
        [
            Call(Values(3, 4), min=0),
            Call(Values(), max=1),
            Call(Values(0, 2), 0, 1),
            Call(Values(5), 1, -1),
            Call(Values(3, 4), Values(4), Values(3, 1)),
            Call(Values(4), max=Values(3, 4)),
            Call(Values(4), Values()),
        ],
        kinks=[
            Call(Exactly([-1.0, 0.0, 1.0, nan, inf, -inf]), -1, 1),
            Call(Exactly([0.0, 1.0, 2.0]), Exactly([0.0, 0.0, 3.0]), Exactly([1.0, 1.0, 3.0])),
            Call(Exactly([0.0, 1.0, 1.0]), Exactly([0.0, 2.0, -inf])),
        ],
        bad=[Bad(Call(Values(3)), "None"), Bad(Call(Values(3), Values(4)), "(3,)", "(4,)")],
    ),
    *[
        Extras(
            name,
            [Call(Values(), 1), Call(Values(3, 4), Values(4))],
            kinks=[Call(Exactly([0.0, nan]), 0)],
            bad=[Bad(Call(Values(3), Values(4)), "(3,)", "(4,)")],
        )
        for name in ("clamp_min", "clamp_max")
    ],
    Extras(
        "nan_to_num",
        [Call(Values(), 1.0, 2.0, -3.0)],
        kinks=[Call(Exactly([1.0, nan, inf, -inf]), nan=5.0, posinf=6.0, neginf=-7.0)],
    ),
    Extras(
        "masked_fill",
        [
            Call(Values(3, 4), Mask(4), -1),
            Call(Values(4), Mask(3, 1), 0),
            Call(Values(3, 4), Mask(3, 1), Values()),
            Call(Values(), Mask(), 1.5),
            Call(Values(0, 2), Mask(2), 1),
        ],
        kinks=[Call(Values(2, 3), Mask(3), -inf)],
        bad=[
            Bad(Call(Values(3), Mask(4), 0), "(3,)", "(4,)"),
            Bad(Call(Values(3), Exactly([0, 1, 0]), 0), "int64"),
            Bad(Call(Values(3), Mask(3), Values(3)), "(3,)"),
        ],
    ),
]

"""Reductions, running totals, softmax and norms."""

from math import inf, nan

import workbench as wb
from tests.ops.cases import Bad, Exactly, Extras, Values
from workbench.checks.op_catalogue import Call

REPEATED_DIM = Bad(Call(Values(2, 3), (1, -1)), "(1, -1)", "(2, 3)")
ONE_DIM = [Call(Values(2, 3, 4), 1), Call(Values(5), dim=-1), Call(Values(), 0)]
EMPTY = [Call(Values(0, 3), 0), Call(Values(0, 3), 1)]
SEVERAL_DIMS = [
    *ONE_DIM,
    Call(Values(2, 3, 4), (-1, 0)),
    Call(Values(2, 3, 4), [0, 1], keepdim=True),
]
EVERYTHING = [Call(Values(3, 4)), Call(Values())]
REDUCTIONS = [*SEVERAL_DIMS, *EVERYTHING, *EMPTY, Call(Values(2, 3), None, keepdim=True)]
WIDENED = Call(Values(3, 4), 0, dtype=wb.float32)
ZEROS = Exactly([[2.0, 0.0, -3.0], [0.0, 1.5, 0.0], [0.0, 0.0, 0.0], [1.0, 2.0, 3.0]])
MASKED = Exactly([[0.0, -inf, 1.0], [1000.0, 1000.0, -1000.0]])
SPREADS = [
    *SEVERAL_DIMS[:2],
    *SEVERAL_DIMS[3:],
    Call(Values(3, 4)),
    Call(Values(3, 4), 1, False),
    Call(Values(3, 4), unbiased=True),
    Call(Values(3, 4), 0, correction=0.5),
    Call(Values(0, 3), 1),
]
ORDERS = (1, 2, 3, 0.5, 0, -1, inf, -inf)


def norm(name, order, more=()):
    return Extras(
        name,
        [
            Call(Values()),
            *[Call(Values(3, 4), p, 1) for p in ORDERS],
            *[Call(Values(0, 3), dim=dim) for dim in (0, 1)],
            Call(Values(2, 3, 4), **{order: 3}, dim=(0, 2), keepdim=True),
            Call(Values(3), dtype=wb.float64),
            *more,
        ],
        kinks=[Call(ZEROS, p, 1) for p in (1, 2, 3, 0, inf)],
        bad=[Bad(Call(Values(2, 2), "nuc"), "nuc"), Bad(Call(Exactly([1, 2])), "int64")],
    )


EXTRAS = [
    Extras("sum", [*REDUCTIONS, WIDENED, Call(Values(2, 3), ())], bad=[REPEATED_DIM]),
    Extras(
        "Tensor.sum_to_size",
        [Call(Values(2, 3, 4), 3, 1), Call(Values(2, 3), (2, 3)), Call(Values(0, 3), size=(1, 3))],
        bad=[Bad(Call(Values(2, 3), 2), "(2,)", "(2, 3)")],
    ),
    Extras(
        "mean",
        [call for call in REDUCTIONS if call not in EMPTY] + [WIDENED],
        kinks=EMPTY,
        bad=[REPEATED_DIM],
    ),
    *[Extras(name, SPREADS, bad=[REPEATED_DIM]) for name in ("var", "std", "var_mean", "std_mean")],
    Extras(
        "cov",
        [Call(Values(5)), Call(Values(2, 4), correction=0)],
        bad=[Bad(Call(Values(2, 2, 2)), "(2, 2, 2)")],
    ),
    *[
        Extras(name, [*REDUCTIONS, Call(ZEROS, 1), Call(Exactly([nan]))], bad=[REPEATED_DIM])
        for name in ("any", "all")
    ],
    Extras("count_nonzero", [*EVERYTHING, *EMPTY, Call(ZEROS, 1), Call(ZEROS, (0, 1))]),
    Extras(
        "prod",
        [*ONE_DIM, *EMPTY, Call(Values(2, 2)), Call(ZEROS, 1, True), Call(ZEROS), WIDENED],
        bad=[Bad(Call(Values(2, 3), (0, 1)), "(0, 1)")],
    ),
    Extras("cumsum", [*ONE_DIM, *EMPTY, WIDENED], bad=[Bad(Call(Values(3), 0.5), "0.5")]),
    Extras("cumprod", [*ONE_DIM, *EMPTY, WIDENED, Call(ZEROS, 0), Call(ZEROS, 1)]),
    *[
        Extras(name, [*ONE_DIM, *EMPTY, WIDENED], kinks=[Call(MASKED, 1), Call(Exactly([-inf]), 0)])
        for name in ("softmax", "log_softmax")
    ],
    Extras(
        "logsumexp",
        [*SEVERAL_DIMS, Call(Values(0, 3), 1)],
        kinks=[
            Call(MASKED, 1),
            Call(Values(0, 3), 0),
            Call(Exactly([[-inf, -inf], [inf, 0.0], [nan, 0.0]], grad=False), 1),
        ],
        bad=[REPEATED_DIM],
    ),
    norm("norm", "p", [Call(Values(3, 4), "fro"), Call(Values(3, 4), None, 0)]),
    norm("linalg.vector_norm", "ord"),
    Extras(
        "cdist",
        [Call(Values(2, 1, 2, 3), Values(2, 4, 3), 1), Call(Values(1, 3), Values(4, 3))],
        kinks=[Call(ZEROS, Exactly([[1.0, 2.0, 3.0]]))],
        bad=[Bad(Call(Values(2, 3), Values(2, 1)), "(2, 3)", "(2, 1)")],
    ),
]

"""Linear systems and factorisations."""

import numpy as np

import workbench as wb
from tests.ops.cases import Bad, Exactly, Extras, Values
from workbench.checks.op_catalogue import Call


def regular(*shape):
    """Well conditioned, with singular values and eigenvalues that lie well apart."""
    diagonal = np.eye(*shape[-2:]) * (2 + 1.5 * np.arange(shape[-1]))
    return Values(*shape, low=-0.5, high=0.5, then=lambda x: x + diagonal)


def symmetric(*shape):
    return Values(*shape, low=-0.5, high=0.5, then=lambda x: regular(*shape).then(x + x.mT))


SQUARES = [Call(regular(*shape)) for shape in [(2, 2, 2), (1, 1), (0, 0), (0, 2, 2)]]
SYMMETRIC = [Call(symmetric(*shape)) for shape in [(2, 2, 2), (1, 1), (0, 2, 2)]]
OBLONGS = [(4, 2), (2, 4), (2, 3, 2), (0, 2), (0, 3, 2)]
SINGULAR = Exactly([[1.0, 2.0], [2.0, 4.0]])
NOT_A_MATRIX = [Bad(Call(Values(3)), "(3,)"), Bad(Call(Exactly([[1]])), "int64")]
NOT_SQUARE = [*NOT_A_MATRIX, Bad(Call(Values(2, 3)), "(2, 3)")]

EXTRAS = [
    Extras("linalg.inv", SQUARES, bad=[*NOT_SQUARE, Bad(Call(SINGULAR), "singular")]),
    Extras("inverse", SQUARES[:1], bad=NOT_SQUARE),
    Extras(
        "linalg.solve",
        [
            *[Call(regular(3, 3), Values(*b)) for b in [(3, 2), (2, 3, 1), (3, 0)]],
            *[Call(regular(2, 3, 3), Values(*b)) for b in [(3,), (2, 3), (3, 2)]],
            Call(regular(3, 3), Values(2, 3), left=False),
        ],
        bad=[
            Bad(Call(regular(3, 3), Values(2)), "(3, 3)", "(2,)"),
            Bad(Call(regular(2, 3, 3), Values(4, 3, 1))),
            Bad(Call(SINGULAR, Values(2)), "singular"),
        ],
    ),
    Extras("linalg.det", [*SQUARES, Call(Values(3, 3))], bad=NOT_SQUARE),
    Extras("det", SQUARES[:1], bad=NOT_SQUARE),
    Extras(
        "linalg.slogdet",
        [*SQUARES, Call(Exactly([[0.5, 2.0], [1.0, 0.25]]))],
        kinks=[Call(Exactly([[1.0, 2.0], [2.0, 4.0]], grad=False))],
        bad=NOT_SQUARE,
    ),
    Extras(
        "linalg.cholesky",
        [*SYMMETRIC, Call(symmetric(3, 3), upper=True)],
        bad=[
            *NOT_SQUARE,
            *[Bad(Call(Exactly([[x]])), "positive-definite") for x in (-1.0, np.nan)],
        ],
    ),
    Extras(
        "linalg.eigh",
        [*SYMMETRIC, Call(symmetric(3, 3), "U")],
        kinks=[Call(regular(3, 3), triangle) for triangle in "LU"],
        bad=[*NOT_SQUARE, Bad(Call(regular(2, 2), "X"), "X")],
    ),
    Extras("linalg.eigvalsh", [*SYMMETRIC, Call(symmetric(3, 3), "U")]),
    Extras(
        "linalg.qr",
        [
            *[Call(regular(*shape)) for shape in OBLONGS],
            Call(regular(2, 3), "complete"),
            *[Call(Values(3, 2, grad=False), mode) for mode in ("complete", "r")],
        ],
        bad=[*NOT_A_MATRIX, Bad(Call(regular(2, 2), "raw"), "raw")],
    ),
    Extras(
        "linalg.svd",
        [
            *[Call(regular(*shape), False) for shape in OBLONGS],
            Call(regular(3, 3), False),
            *[Call(Values(*shape, grad=False)) for shape in [(3, 2), (2, 3)]],
        ],
        bad=NOT_A_MATRIX,
    ),
    Extras("linalg.svdvals", [Call(regular(*shape)) for shape in OBLONGS], bad=NOT_A_MATRIX),
    Extras(
        "linalg.norm",
        [
            Call(Values(2, 3, 4)),
            Call(Values(3, 4), dim=1, keepdim=True),
            Call(Values(4), 1),
            Call(Values(3, 4), np.inf, 0),
            *[Call(regular(3, 4), order) for order in ("fro", "nuc", 1, -1, 2, -2, np.inf)],
            Call(Values(2, 3, 4), 1, (2, 0), True),
            Call(Values(3), dtype=wb.float64),
        ],
        bad=[Bad(Call(Values(2, 3), 3), "3"), Bad(Call(Values(2, 2, 2), 1), "(2, 2, 2)")],
    ),
]

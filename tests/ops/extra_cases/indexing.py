"""Taking and placing elements by position or by mask."""

from numpy import s_

from tests.ops.cases import Bad, Exactly, Extras, Indices, Mask, Values
from workbench.checks.op_catalogue import Call

X = Values(3, 4)
KEYS = [
    1,
    s_[-1, ::2],
    s_[..., None, 1:3],
    s_[2:1],
    [2, 0, -2],
    Exactly([[2], [0]]),
    s_[Exactly([[2], [0]]), Exactly([1, -1])],
    s_[:, Exactly([3, 0], "int32")],
    s_[Exactly(1), :],
    Mask(3),
    Mask(3, 4),
    s_[1:, Mask(4)],
]
BAD_KEYS = [
    (3, "3", "(3, 4)"),
    (s_[:, -5], "-5", "(3, 4)"),
    (Exactly([0, 3]), "3", "(3, 4)"),
    (s_[:, Exactly([-5])], "-5", "(3, 4)"),
    (Mask(4), "4", "(3, 4)"),
    (Values(2), "float"),
    (s_[0, 0, 0], "(3, 4)"),
    (s_[[0, 1], [0, 1, 2]], "(2,)", "(3,)"),
    (s_[::0], "0"),
    (s_[0.5:], "0.5"),
    (1.5, "1.5"),
    ("a", "a"),
]
PLACES = Exactly([[3, 0], [1, 2]])
BAD_PLACES = [
    (Exactly([[4]]), "4", "(3, 4)"),
    (Exactly([[-1]]), "-1", "(3, 4)"),
    (Exactly([0]), "(1,)", "(3, 4)"),
    (Indices(4, 1, below=4), "(4, 1)", "(3, 4)"),
    (Values(3, 1), "float"),
]
BAD_SCATTERS = [
    *[Bad(Call(X, 1, index, Values(4, 4)), *words) for index, *words in BAD_PLACES],
    Bad(Call(X, 1, PLACES, Values(1, 1)), "(2, 2)", "(1, 1)"),
    Bad(Call(X, 1, PLACES, Mask(2, 2)), "bool"),
]
SCATTERS = [
    Call(X, -2, Exactly([[2, 0, 1, 1]]), Values(1, 4)),
    Call(Values(), 0, Exactly(0), Values()),
    Call(X, 1, Indices(3, 0, below=1), Values(3, 0)),
    Call(X, 1, PLACES, Values(3, 3, grad=False)),
]

EXTRAS = [
    Extras(
        "Tensor.__getitem__",
        [*[Call(X, key) for key in KEYS], Call(X, [1, 1, 1]), Call(Values(), None), Call(X, [])],
        bad=[Bad(Call(X, key), *words) for key, *words in BAD_KEYS],
    ),
    Extras(
        "Tensor.__setitem__",
        [
            *[Call(X, key, Values()) for key in KEYS],
            Call(X, Mask(3, 4), 2.0),
            Call(X, Mask(3, 4), Values(6)),
            Call(X, [2, 0], Values(2, 4)),
            Call(X, s_[:, 1:3], Values(1, 3, 1)),
            Call(X, 0, 1),
        ],
        bad=[
            *[Bad(Call(X, key, 0), *words) for key, *words in BAD_KEYS],
            Bad(Call(X, 0, Values(3)), "(3,)", "(4,)"),
        ],
    ),
    Extras(
        "gather",
        [
            Call(X, 1, Indices(3, 6, below=4)),
            Call(X, -2, Indices(2, 2, below=3)),
            Call(Values(), 0, Exactly(0)),
            Call(X, 1, Indices(3, 0, below=1)),
        ],
        bad=[Bad(Call(X, 1, index), *words) for index, *words in BAD_PLACES],
    ),
    Extras(
        "take_along_dim",
        [
            Call(X, Indices(1, 2, below=4), -1),
            Call(Values(1, 4), Indices(3, 2, below=4), 1),
            Call(X, Indices(2, 2, below=12)),
        ],
        bad=[Bad(Call(X, Exactly([[4]]), 1), "4"), Bad(Call(X, Exactly([0]), 1), "(1,)", "(3, 4)")],
    ),
    Extras(
        "index_select",
        [
            Call(X, 0, Exactly(2, "int32")),
            Call(Values(), 0, Exactly([0])),
            Call(X, -1, Indices(0, below=1)),
        ],
        bad=[Bad(Call(X, 0, Exactly([3])), "3", "(3, 4)"), Bad(Call(X, 0, PLACES))],
    ),
    Extras(
        "index_add",
        [
            Call(X, 0, Exactly([1], "int32"), Values(1, 4), alpha=2),
            Call(X, 0, Indices(0, below=1), Values(0, 4)),
        ],
        bad=[
            Bad(Call(X, 0, Exactly([3]), Values(1, 4)), "3", "(3, 4)"),
            Bad(Call(X, 0, Exactly([1]), Values(2, 4)), "(2, 4)"),
        ],
    ),
    Extras(
        "scatter",
        [*SCATTERS, Call(X, 1, PLACES, value=1)],
        kinks=[Call(X, 1, PLACES, 2.0)],
        bad=[*BAD_SCATTERS, Bad(Call(X, 1, PLACES), "src")],
    ),
    Extras(
        "scatter_add",
        [*SCATTERS, Call(X, 1, Indices(3, 9, below=4), Values(3, 9))],
        bad=BAD_SCATTERS,
    ),
    Extras(
        "masked_select",
        [
            Call(X, Mask(4)),
            Call(Values(4), Mask(3, 1)),
            Call(Values(), Mask()),
        ],
        bad=[Bad(Call(X, Mask(3)), "(3,)", "(3, 4)"), Bad(Call(X, Exactly([1])), "int64")],
    ),
    Extras(
        "nonzero",
        [
            Call(x, **how)
            for x in (Exactly([[0.0, 2.0], [-1.0, 0.0]]), Exactly(1.0), Values(0, 2))
            for how in ({}, {"as_tuple": True})
        ],
    ),
]

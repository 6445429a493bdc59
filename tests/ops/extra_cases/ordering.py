"""Largest, smallest and sorted values."""

from math import inf, nan

from tests.ops.cases import Bad, Exactly, Extras, Indices, Values
from tests.ops.extra_cases.along_dims import EVERYTHING, ONE_DIM, REPEATED_DIM, SEVERAL_DIMS
from workbench.checks.op_catalogue import Call

TIES = Exactly([[3.0, 1.0, 3.0, 1.0], [2.0, 2.0, 2.0, 2.0], [-inf, inf, 0.0, inf]])
WITH_NAN = Exactly([[1.0, nan, 3.0], [2.0, 0.0, 1.0]])
NOTHING_TO_PICK = Bad(Call(Values(0, 3), 0), "(0, 3)")
ALONG_ONE = [*ONE_DIM, Call(Values(0, 3), 1)]
PICKS = [*ALONG_ONE, *EVERYTHING, Call(Values(3, 4), 0, keepdim=True)]
SORTS = [
    *ALONG_ONE,
    *EVERYTHING,
    Call(Values(3, 4), 0, True),
    Call(Values(3, 0), descending=True, stable=True),
]


def unless_ties_decide(result):
    """Integer samples have ties, and PyTorch leaves open which of them it names."""
    is_whole = isinstance(result, tuple) and all(v % 1 == 0 for v in result[0].flatten().tolist())
    return result.values if is_whole else result


EXTRAS = [
    *[
        Extras(
            name,
            [*SEVERAL_DIMS, *EVERYTHING, Call(Values(0, 3), 1)],
            kinks=[Call(TIES, 1), Call(TIES), Call(Exactly([1.0, nan], grad=False))],
            bad=[NOTHING_TO_PICK, REPEATED_DIM],
        )
        for name in ("amax", "amin")
    ],
    *[
        Extras(
            name,
            [*PICKS, Call(Values(3, 4), other=Values(4))],
            kinks=[
                *[Call(x, *dim) for x in (TIES, WITH_NAN) for dim in [(), (1,)]],
                Call(TIES, Exactly([2.0])),
            ],
            bad=[NOTHING_TO_PICK, Bad(Call(Values(2), Values(3)), "(2,)", "(3,)")],
        )
        for name in ("max", "min")
    ],
    *[
        Extras(
            name,
            [*PICKS, Call(Values(2, 3), keepdim=True)],
            kinks=[Call(TIES, 1), Call(TIES), Call(WITH_NAN, 1)],
            bad=[NOTHING_TO_PICK, Bad(Call(Values(3), keepdim=2), "2")],
        )
        for name in ("argmax", "argmin")
    ],
    *[
        Extras(
            name,
            SORTS,
            kinks=[
                Call(x, descending=way, stable=True)
                for x in (TIES, WITH_NAN)
                for way in (False, True)
            ],
        )
        for name in ("sort", "argsort")
    ],
    Extras(
        "topk",
        [
            Call(Values(4, 3), 3, 0, largest=False, sorted=True),
            Call(Values(3), 0),
            Call(Values(), 1),
            Call(Values(0, 3), 1),
        ],
        kinks=[Call(WITH_NAN, 2)],
        bad=[Bad(Call(Values(3), 4), "4", "(3,)"), Bad(Call(Values(3), 1, sorted="yes"), "yes")],
        after=unless_ties_decide,
    ),
    Extras(
        "unique",
        [
            Call(Indices(3, 4, below=5)),
            Call(Indices(3, 4, below=5), True, return_inverse=True, return_counts=True),
            Call(Exactly([0.5, -1.0, 0.5, inf, inf], grad=False), return_counts=True),
            Call(Values(grad=False), return_inverse=True),
            Call(Values(0, 2, grad=False), return_inverse=True, return_counts=True),
        ],
    ),
    Extras(
        "bincount",
        [
            Call(Indices(9, below=4)),
            Call(Exactly([3, 0, 3], "int32"), minlength=6),
            Call(Indices(0, below=1)),
            Call(Indices(9, below=4), Values(9, dtype="float32", grad=False)),
        ],
        bad=[
            Bad(Call(Exactly([1, -1])), "-1"),
            Bad(Call(Values(2)), "float"),
            Bad(Call(Exactly([1, 0]), Values(3)), "(2,)", "(3,)"),
        ],
    ),
    Extras(
        "median",
        PICKS,
        kinks=[Call(TIES), Call(WITH_NAN), Call(WITH_NAN, 1), Call(Exactly([-inf, -inf, 1.0]))],
        bad=[NOTHING_TO_PICK],
        after=unless_ties_decide,
    ),
]

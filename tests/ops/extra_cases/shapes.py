"""Rearranging, cutting and joining."""

from tests.ops.cases import Bad, Exactly, Extras, Values
from workbench.checks.op_catalogue import Call

X = Values(2, 3, 4)
PLAIN = Values(1, 3, grad=False)
ANY_SHAPE = [Call(X), Call(Values()), Call(Values(0, 3))]
RESHAPES = [
    Call(X, (4, -1)),
    Call(Values(), [1, 1]),
    Call(Values(1), ()),
    Call(Values(0, 3), shape=(-1,)),
]
BAD_RESHAPES = [Bad(Call(X, (5, -1)), "(5, -1)", "(2, 3, 4)"), Bad(Call(X, (-1, -1)), "(-1, -1)")]
EXPANSIONS = [Call(Values(3, 1), (2, -1, 4)), Call(Values(), (2,)), Call(Values(1, 3), (0, 3))]
BAD_EXPANSIONS = [Bad(Call(Values(3), (4,)), "(3,)", "(4,)"), Bad(Call(Values(1, 3), (3,)))]
ANOTHER_SIZE = Bad(Call(X, Values(5)), "(5,)", "(2, 3, 4)")
PILES = [
    Call((Values(3), Values(3, dtype="int32"), Values(3))),
    Call([Values(), Values()]),
]
BAD_PILES = [Bad(Call([Values(2, 3), Values(3, 4)]), "(2, 3)", "(3, 4)"), Bad(Call([]), "empty")]

EXTRAS = [
    Extras("reshape", RESHAPES, bad=BAD_RESHAPES),
    Extras("Tensor.reshape", [*RESHAPES, Call(X, 6, 4)], bad=BAD_RESHAPES),
    Extras("Tensor.view", [*RESHAPES[:-1], Call(X, -1), Call(X, size=(6, 4))], bad=BAD_RESHAPES),
    Extras("Tensor.view_as", [Call(X, Values(6, 4))], bad=[ANOTHER_SIZE]),
    Extras("Tensor.reshape_as", [Call(X, Values(6, 4))], bad=[ANOTHER_SIZE]),
    Extras("Tensor.contiguous", ANY_SHAPE),
    Extras(
        "flatten",
        [*ANY_SHAPE, Call(X, 1), Call(X, end_dim=-2)],
        bad=[Bad(Call(X, 2, 1), "2", "1")],
    ),
    Extras("ravel", ANY_SHAPE),
    Extras(
        "unflatten",
        [Call(X, -1, (2, 2)), Call(X, 1, [-1, 1]), Call(Values(0, 4), 1, (2, -1))],
        bad=[Bad(Call(X, 1, (2, 2)), "(2, 2)", "(2, 3, 4)")],
    ),
    Extras(
        "squeeze",
        [*ANY_SHAPE, *[Call(Values(1, 3, 1), *dim) for dim in [(), (0,), (1,), ((0, -1),), ((),)]]],
    ),
    Extras(
        "unsqueeze",
        [Call(X, 1), Call(X, -1), Call(Values(), 0), Call(Values(0), 1)],
    ),
    Extras(
        "permute",
        [Call(X, (2, 0, -2)), Call(Values(), ()), Call(Values(0, 3), dims=[1, 0])],
        bad=[Bad(Call(X, (0, 1)), "(0, 1)", "(2, 3, 4)"), Bad(Call(X, (0, 1, 1)), "(0, 1, 1)")],
    ),
    Extras("Tensor.permute", [Call(X, 1, 2, 0), Call(X, (1, 2, 0)), Call(X, dims=(0, 2, 1))]),
    Extras("transpose", [Call(X, 0, -1), Call(X, 1, 1), Call(Values(), 0, -1)]),
    Extras("swapaxes", [Call(X, 0, -1)]),
    Extras(
        "movedim",
        [Call(X, 0, -1), Call(X, (2, 0), (0, 1)), Call(Values(), 0, 0)],
        bad=[Bad(Call(X, (0, 1), (2,)), "(0, 1)", "(2,)"), Bad(Call(X, (0, 0), (1, 2)), "(0, 0)")],
    ),
    Extras(
        "t",
        [Call(Values(3)), Call(Values())],
        bad=[Bad(Call(X), "(2, 3, 4)")],
    ),
    Extras("Tensor.squeeze_", [Call(PLAIN), Call(PLAIN, 0)], bad=[Bad(Call(X), "grad")]),
    Extras("Tensor.unsqueeze_", [Call(PLAIN, 1)], bad=[Bad(Call(X, 0), "grad")]),
    Extras("Tensor.transpose_", [Call(PLAIN, 0, -1)], bad=[Bad(Call(X, 0, 1), "grad")]),
    Extras("Tensor.t_", [Call(PLAIN)], bad=[Bad(Call(Values(2, 3)), "grad")]),
    Extras("Tensor.T", ANY_SHAPE),
    Extras("Tensor.mT", [Call(X), Call(Values(0, 3))], bad=[Bad(Call(Values(3)), "(3,)")]),
    Extras("broadcast_to", EXPANSIONS, bad=BAD_EXPANSIONS),
    Extras(
        "Tensor.expand",
        [*EXPANSIONS, Call(Values(3), 2, 3), Call(Values(1), size=(4,))],
        bad=BAD_EXPANSIONS,
    ),
    Extras("Tensor.expand_as", [Call(Values(3, 1), X)], bad=[ANOTHER_SIZE]),
    Extras(
        "broadcast_tensors",
        [Call(Values(3, 1), Values(4), Values())],
        bad=[Bad(Call(Values(2), Values(3)), "(2,)", "(3,)")],
    ),
    Extras(
        "meshgrid",
        [
            Call(Values(2), Values(3)),
            Call([Values(2), Values(), Values(3)], indexing="ij"),
            Call(Values(2), Values(3), Values(4), indexing="xy"),
            Call(Values(2), indexing="xy"),
        ],
        bad=[Bad(Call(Values(2, 2)), "(2, 2)"), Bad(Call(Values(2), indexing="ji"), "ji")],
    ),
    Extras(
        "narrow",
        [Call(X, 2, 1, 2), Call(X, -2, -2, 2), Call(X, 0, 2, 0)],
        bad=[Bad(Call(X, 1, 2, 2), "(2, 3, 4)")],
    ),
    Extras("select", [Call(X, 1, -1), Call(Values(3), 0, 1)], bad=[Bad(Call(X, 1, 7), "7")]),
    Extras(
        "split",
        [Call(X, 1), Call(X, 3, -1), Call(X, [1, 0, 2], dim=1), Call(Values(0, 3), 2)],
        bad=[Bad(Call(X, [1, 2]), "[1, 2]", "(2, 3, 4)"), Bad(Call(Values(), 1), "0-d")],
    ),
    Extras(
        "chunk",
        [Call(X, 2), Call(X, 3, -1), Call(X, 2, 1), Call(Values(0, 3), 2)],
        bad=[Bad(Call(X, 0), "0")],
    ),
    Extras("unbind", [Call(X), Call(X, -2), Call(Values(0, 3))], bad=[Bad(Call(Values()), "0-d")]),
    Extras(
        "flip",
        [Call(X, (0, -1)), Call(X, []), Call(Values(), [0]), Call(Values(0, 3), dims=(0, 1))],
        bad=[Bad(Call(X, (0, 0)), "(0, 0)")],
    ),
    Extras("Tensor.flip", [Call(X, 1), Call(X, 0, 2), Call(X, dims=[1])]),
    Extras(
        "roll",
        [Call(X, 5), Call(X, -1, 1), Call(X, (1, 6), (0, -1)), Call(Values(0, 3), 1, 0)],
        bad=[Bad(Call(X, (1, 2), 0), "(1, 2)")],
    ),
    Extras(
        "Tensor.unfold",
        [Call(X, 2, 2, 1), Call(Values(7, 2), 0, 3, 2), Call(Values(0, 4), -1, 2, 2)],
        bad=[Bad(Call(X, 1, 5, 1), "5", "(2, 3, 4)"), Bad(Call(X, 1, 2, 0))],
    ),
    Extras(
        "diff",
        [Call(X), Call(X, 2, 1), Call(X, n=0), Call(Values(2), 3)],
        bad=[Bad(Call(X, -1), "-1")],
    ),
    Extras(
        "cat",
        [
            PILES[0],
            Call([Values(2, 1), Values(2, 0), Values(2, 3, grad=False)], -1),
            Call([Values(0), Values(2, 3)], dim=1),
            Call([Values(3)]),
        ],
        bad=[*BAD_PILES, Bad(Call([Values(), Values()]), "stack")],
    ),
    Extras(
        "stack",
        [*PILES, Call([X, Values(2, 3, 4, grad=False)], -1), Call([Values(0), Values(0)], 1)],
        bad=BAD_PILES,
    ),
    *[Extras(name, PILES, bad=BAD_PILES) for name in ("hstack", "vstack", "column_stack")],
    Extras(
        "Tensor.repeat",
        [
            Call(Values(2, 3), 2, 1, 2),
            Call(Values(), (3,)),
            Call(Values(2), 0),
            Call(Values(2), repeats=(2,)),
        ],
        bad=[Bad(Call(X, 2), "(2,)", "(2, 3, 4)")],
    ),
    Extras("tile", [Call(X, (2,)), Call(Values(3), dims=(2, 2))], bad=[Bad(Call(X, (-1,)), "-1")]),
    Extras(
        "repeat_interleave",
        [
            Call(Values(2, 3), 2),
            Call(X, 2, 1),
            Call(X, Exactly([2, 0, 1]), dim=-2),
            Call(X, Exactly([2]), 0),
            Call(Values(), 3),
            Call(Values(0, 3), 2, 0),
        ],
        bad=[Bad(Call(X, Exactly([1, 2]), 1), "(2, 3, 4)"), Bad(Call(X, -1), "-1")],
    ),
]

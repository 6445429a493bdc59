"""Rearranging, cutting and joining."""

from tests.ops.entries import Bad, Call, Entry, Exactly, Values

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
    Call([Values(2, 3), Values(2, 3)]),
    Call((Values(3), Values(3, dtype="int32"), Values(3))),
    Call([Values(), Values()]),
]
BAD_PILES = [Bad(Call([Values(2, 3), Values(3, 4)]), "(2, 3)", "(3, 4)"), Bad(Call([]), "empty")]

ENTRIES = [
    Entry("reshape", RESHAPES, bad=BAD_RESHAPES, method=False),
    Entry("Tensor.reshape", [*RESHAPES, Call(X, 6, 4)], bad=BAD_RESHAPES),
    Entry("Tensor.view", [*RESHAPES[:-1], Call(X, -1), Call(X, size=(6, 4))], bad=BAD_RESHAPES),
    Entry("Tensor.view_as", [Call(X, Values(6, 4))], bad=[ANOTHER_SIZE], mixes_devices=True),
    Entry("Tensor.reshape_as", [Call(X, Values(6, 4))], bad=[ANOTHER_SIZE], mixes_devices=True),
    Entry("Tensor.contiguous", ANY_SHAPE),
    Entry(
        "flatten",
        [*ANY_SHAPE, Call(X, 1), Call(X, end_dim=-2)],
        bad=[Bad(Call(X, 2, 1), "2", "1")],
    ),
    Entry("ravel", ANY_SHAPE),
    Entry(
        "unflatten",
        [Call(X, -1, (2, 2)), Call(X, 1, [-1, 1]), Call(Values(0, 4), 1, (2, -1))],
        bad=[Bad(Call(X, 1, (2, 2)), "(2, 2)", "(2, 3, 4)")],
    ),
    Entry(
        "squeeze",
        [*ANY_SHAPE, *[Call(Values(1, 3, 1), *dim) for dim in [(), (0,), (1,), ((0, -1),), ((),)]]],
        in_place=False,
    ),
    Entry(
        "unsqueeze",
        [Call(X, 1), Call(X, -1), Call(Values(), 0), Call(Values(0), 1)],
        in_place=False,
    ),
    Entry(
        "permute",
        [Call(X, (2, 0, -2)), Call(Values(), ()), Call(Values(0, 3), dims=[1, 0])],
        bad=[Bad(Call(X, (0, 1)), "(0, 1)", "(2, 3, 4)"), Bad(Call(X, (0, 1, 1)), "(0, 1, 1)")],
        method=False,
    ),
    Entry("Tensor.permute", [Call(X, 1, 2, 0), Call(X, (1, 2, 0)), Call(X, dims=(0, 2, 1))]),
    Entry("transpose", [Call(X, 0, -1), Call(X, 1, 1), Call(Values(), 0, -1)], in_place=False),
    Entry("swapaxes", [Call(X, 0, -1)]),
    Entry(
        "movedim",
        [Call(X, 0, -1), Call(X, (2, 0), (0, 1)), Call(Values(), 0, 0)],
        bad=[Bad(Call(X, (0, 1), (2,)), "(0, 1)", "(2,)"), Bad(Call(X, (0, 0), (1, 2)), "(0, 0)")],
        aliases=["moveaxis"],
    ),
    Entry(
        "t",
        [Call(Values(2, 3)), Call(Values(3)), Call(Values())],
        bad=[Bad(Call(X), "(2, 3, 4)")],
        in_place=False,
    ),
    Entry("Tensor.squeeze_", [Call(PLAIN), Call(PLAIN, 0)], bad=[Bad(Call(X), "grad")]),
    Entry("Tensor.unsqueeze_", [Call(PLAIN, 1)], bad=[Bad(Call(X, 0), "grad")]),
    Entry("Tensor.transpose_", [Call(PLAIN, 0, -1)], bad=[Bad(Call(X, 0, 1), "grad")]),
    Entry("Tensor.t_", [Call(PLAIN)], bad=[Bad(Call(Values(2, 3)), "grad")]),
    Entry("Tensor.T", [*ANY_SHAPE, Call(Values(2, 3))]),
    Entry("Tensor.mT", [Call(X), Call(Values(0, 3))], bad=[Bad(Call(Values(3)), "(3,)")]),
    Entry("broadcast_to", EXPANSIONS, bad=BAD_EXPANSIONS),
    Entry(
        "Tensor.expand",
        [*EXPANSIONS, Call(Values(3), 2, 3), Call(Values(1), size=(4,))],
        bad=BAD_EXPANSIONS,
    ),
    Entry("Tensor.expand_as", [Call(Values(3, 1), X)], bad=[ANOTHER_SIZE], mixes_devices=True),
    Entry(
        "broadcast_tensors",
        [Call(Values(3, 1), Values(4), Values())],
        bad=[Bad(Call(Values(2), Values(3)), "(2,)", "(3,)")],
        mixes_devices=True,
    ),
    Entry(
        "meshgrid",
        [
            Call(Values(2), Values(3)),
            Call([Values(2), Values(), Values(3)], indexing="ij"),
            Call(Values(2), Values(3), Values(4), indexing="xy"),
            Call(Values(2), indexing="xy"),
        ],
        bad=[Bad(Call(Values(2, 2)), "(2, 2)"), Bad(Call(Values(2), indexing="ji"), "ji")],
    ),
    Entry(
        "narrow",
        [Call(X, 2, 1, 2), Call(X, -2, -2, 2), Call(X, 0, 2, 0)],
        bad=[Bad(Call(X, 1, 2, 2), "(2, 3, 4)")],
    ),
    Entry("select", [Call(X, 1, -1), Call(Values(3), 0, 1)], bad=[Bad(Call(X, 1, 7), "7")]),
    Entry(
        "split",
        [Call(X, 1), Call(X, 3, -1), Call(X, [1, 0, 2], dim=1), Call(Values(0, 3), 2)],
        bad=[Bad(Call(X, [1, 2]), "[1, 2]", "(2, 3, 4)"), Bad(Call(Values(), 1), "0-d")],
    ),
    Entry(
        "chunk",
        [Call(X, 2), Call(X, 3, -1), Call(X, 2, 1), Call(Values(0, 3), 2)],
        bad=[Bad(Call(X, 0), "0")],
    ),
    Entry("unbind", [Call(X), Call(X, -2), Call(Values(0, 3))], bad=[Bad(Call(Values()), "0-d")]),
    Entry(
        "flip",
        [Call(X, (0, -1)), Call(X, []), Call(Values(), [0]), Call(Values(0, 3), dims=(0, 1))],
        bad=[Bad(Call(X, (0, 0)), "(0, 0)")],
        method=False,
    ),
    Entry("Tensor.flip", [Call(X, 1), Call(X, 0, 2), Call(X, dims=[1])]),
    Entry(
        "roll",
        [Call(X, 5), Call(X, -1, 1), Call(X, (1, 6), (0, -1)), Call(Values(0, 3), 1, 0)],
        bad=[Bad(Call(X, (1, 2), 0), "(1, 2)")],
    ),
    Entry(
        "Tensor.unfold",
        [Call(X, 2, 2, 1), Call(Values(7, 2), 0, 3, 2), Call(Values(0, 4), -1, 2, 2)],
        bad=[Bad(Call(X, 1, 5, 1), "5", "(2, 3, 4)"), Bad(Call(X, 1, 2, 0))],
    ),
    Entry(
        "diff",
        [Call(X), Call(X, 2, 1), Call(X, n=0), Call(Values(2), 3)],
        bad=[Bad(Call(X, -1), "-1")],
    ),
    Entry(
        "cat",
        [
            *PILES[:2],
            Call([Values(2, 1), Values(2, 0), Values(2, 3, grad=False)], -1),
            Call([Values(0), Values(2, 3)], dim=1),
            Call([Values(3)]),
        ],
        bad=[*BAD_PILES, Bad(Call([Values(), Values()]), "stack")],
        aliases=["concat", "concatenate"],
    ),
    Entry(
        "stack",
        [*PILES, Call([X, Values(2, 3, 4, grad=False)], -1), Call([Values(0), Values(0)], 1)],
        bad=BAD_PILES,
    ),
    *[Entry(name, PILES, bad=BAD_PILES) for name in ("hstack", "vstack", "column_stack")],
    Entry(
        "Tensor.repeat",
        [
            Call(Values(2, 3), 2, 1, 2),
            Call(Values(), (3,)),
            Call(Values(2), 0),
            Call(Values(2), repeats=(2,)),
        ],
        bad=[Bad(Call(X, 2), "(2,)", "(2, 3, 4)")],
    ),
    Entry("tile", [Call(X, (2,)), Call(Values(3), dims=(2, 2))], bad=[Bad(Call(X, (-1,)), "-1")]),
    Entry(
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
        mixes_devices=True,
    ),
]

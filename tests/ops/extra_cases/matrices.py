"""Matrix products, diagonals and triangles."""

from tests.ops.cases import Bad, Extras, Values
from workbench.checks.op_catalogue import Call


def products(*shapes):
    return [Call(*[Values(*shape) for shape in each]) for each in shapes]


def mismatched(a, b):
    return Bad(Call(Values(*a), Values(*b)), str(a), str(b))


def einsum(equation, *shapes):
    return Call(equation, *[Values(*shape) for shape in shapes])


TRIANGLES = [
    Call(Values(2, 4, 3), 1),
    Call(Values(3, 3), -1),
    Call(Values(0, 3)),
]

EXTRAS = [
    Extras(
        "matmul",
        products(
            [(3,), (3,)],
            [(3,), (2, 3, 4)],
            [(2, 4, 3), (3,)],
            [(2, 4, 3), (3, 2)],
            [(2, 3), (2, 3, 2)],
            [(2, 1, 2, 3), (3, 3, 2)],
            [(2, 0), (0, 3)],
            [(0, 2, 3), (1, 3, 2)],
        ),
        bad=[
            mismatched((2, 3), (2, 3)),
            mismatched((), (3,)),
            mismatched((2, 1, 3), (3, 3, 1)),
            Bad(Call(Values(2), Values(2, dtype="int64")), "int64"),
        ],
    ),
    Extras(
        "mm",
        products([(0, 3), (3, 2)]),
        bad=[mismatched((2, 3), (2, 3)), mismatched((2, 3), (3,))],
    ),
    Extras(
        "bmm",
        products([(2, 2, 3), (2, 3, 4)], [(2, 2, 0), (2, 0, 1)]),
        bad=[mismatched((1, 2, 3), (2, 3, 2))],
    ),
    Extras("mv", products([(2, 0), (0,)]), bad=[mismatched((2, 3), (2,))]),
    Extras("dot", products([(0,), (0,)]), bad=[mismatched((2,), (3,))]),
    Extras("outer", products([(0,), (3,)]), bad=[mismatched((2, 2), (3,))]),
    Extras(
        "addmm",
        [
            *products([(2, 4), (2, 3), (3, 4)]),
            Call(Values(), Values(2, 3), Values(3, 4), beta=2, alpha=-1),
            Call(Values(4), Values(2, 3), Values(3, 4), beta=0),
        ],
        bad=[Bad(Call(Values(3), Values(2, 3), Values(3, 4)), "(3,)", "(2, 4)")],
    ),
    Extras(
        "einsum",
        [
            einsum("ij,jk->ik", (2, 3), (3, 4)),
            einsum("bhqd, bhkd -> bhqk", (2, 1, 2, 3), (2, 2, 3, 3)),
            einsum("ba", (2, 3)),
            einsum("ii", (3, 3)),
            einsum("iji->ji", (3, 2, 3)),
            einsum("ij->", (2, 3)),
            einsum("i,j", (2,), (3,)),
            einsum(",i->i", (), (3,)),
            einsum("...ij,...j->...i", (2, 1, 2, 3), (2, 3)),
            einsum("...i->i", (2, 2, 3)),
            einsum("bi,oij,bj->bo", (2, 3), (2, 3, 2), (2, 2)),
            einsum("ij,kl->ik", (2, 3), (2, 2)),
            einsum("ij,jk", (2, 0), (0, 3)),
            Call("i,i", [Values(3), Values(3)]),
        ],
        bad=[
            Bad(einsum("ij,jk", (2, 3), (2, 3)), "'j'", "(2, 3)"),
            Bad(einsum("ij", (3,)), "'ij'", "(3,)"),
            Bad(einsum("i,i", (3,)), "'i,i'"),
            Bad(einsum("i->j", (3,)), "'i->j'"),
            Bad(einsum("i1", (3, 3)), "'i1'"),
        ],
    ),
    *[Extras(name, TRIANGLES, bad=[Bad(Call(Values(3)), "(3,)")]) for name in ("tril", "triu")],
    Extras(
        "diag",
        [
            Call(Values(3)),
            Call(Values(0)),
            *[Call(Values(*shape), k) for shape in [(3,), (3, 4), (0,)] for k in (1, -2)],
        ],
        bad=[Bad(Call(Values(2, 2, 2)), "(2, 2, 2)")],
    ),
    Extras(
        "diag_embed", [Call(Values(2, 3)), Call(Values(3), -1)], bad=[Bad(Call(Values()), "()")]
    ),
    Extras(
        "diagonal",
        [
            *[Call(Values(3, 4), *offset) for offset in [(2,), (-1,), (5,), (-5,)]],
            Call(Values(3, 2, 4), 1, -1, 0),
        ],
        bad=[Bad(Call(Values(2, 2), 0, 1, -1), "(2, 2)")],
    ),
    Extras("trace", products([(3, 3)], [(0, 0)]), bad=[Bad(Call(Values(3)), "(3,)")]),
]

"""Copies, casts, and writes of whole tensors."""

import workbench as wb
from tests.ops.cases import Bad, Extras, Values
from workbench.checks.op_catalogue import Call

X = Values(3, 4)
ANY_SHAPE = [Call(Values()), Call(Values(0, 3))]
DTYPES = (wb.float16, wb.float64, wb.int32, wb.int64, wb.bool)

EXTRAS = [
    Extras("clone", ANY_SHAPE),
    Extras(
        "Tensor.to",
        [
            *[Call(X, dtype) for dtype in DTYPES],
            Call(X, Values(dtype="float32")),
            Call(X, device=None, dtype=wb.float32, non_blocking=True, copy=True),
            Call(X),
        ],
    ),
    Extras(
        "Tensor.type_as",
        [Call(X, Values(2, dtype=name)) for name in ("float32", "int64")],
    ),
    *[
        Extras(f"Tensor.{name}", ANY_SHAPE)
        for name in ("half", "float", "double", "int", "long", "bool")
    ],
    Extras("Tensor.type", [Call(X, wb.int64)]),
    Extras(
        "Tensor.copy_",
        [Call(X, Values(4)), Call(X, Values(3, 1, dtype="int32"))],
        bad=[Bad(Call(X, Values(3)), "(3,)", "(3, 4)")],
    ),
    Extras(
        "Tensor.fill_",
        [Call(X, 2), Call(Values(0), 1.5)],
        bad=[Bad(Call(X, Values(4)), "(4,)")],
    ),
    Extras("Tensor.zero_", ANY_SHAPE),
]

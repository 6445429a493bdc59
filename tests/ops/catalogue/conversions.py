"""Copies, casts, and writes of whole tensors."""

import workbench as wb
from tests.ops.entries import Bad, Call, Entry, Values

X = Values(3, 4)
ANY_SHAPE = [Call(X), Call(Values()), Call(Values(0, 3))]
DTYPES = (wb.float16, wb.float32, wb.float64, wb.int32, wb.int64, wb.bool)

ENTRIES = [
    Entry("clone", ANY_SHAPE),
    Entry(
        "Tensor.to",
        [
            *[Call(X, dtype) for dtype in DTYPES],
            Call(X, Values(dtype="float32")),
            Call(X, device=None, dtype=wb.float32, non_blocking=True, copy=True),
            Call(X),
        ],
        mixes_devices=True,
    ),
    Entry(
        "Tensor.type_as",
        [Call(X, Values(2, dtype=name)) for name in ("float32", "int64")],
        mixes_devices=True,
    ),
    *[
        Entry(f"Tensor.{name}", ANY_SHAPE)
        for name in ("half", "float", "double", "int", "long", "bool")
    ],
    Entry("Tensor.type", [Call(X, wb.float32), Call(X, wb.int64)]),
    Entry(
        "Tensor.copy_",
        [Call(X, Values(3, 4)), Call(X, Values(4)), Call(X, Values(3, 1, dtype="int32"))],
        bad=[Bad(Call(X, Values(3)), "(3,)", "(3, 4)")],
        mixes_devices=True,
    ),
    Entry(
        "Tensor.fill_",
        [Call(X, 2), Call(X, Values()), Call(Values(0), 1.5)],
        bad=[Bad(Call(X, Values(4)), "(4,)")],
    ),
    Entry("Tensor.zero_", ANY_SHAPE),
]

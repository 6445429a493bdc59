"""Linear algebra, as in `torch.linalg`. Each function takes a matrix or a batch of them."""

from workbench.ops.factorisations import cholesky, eigh, qr, svd
from workbench.ops.linear_systems import LinAlgError, det, inv, slogdet, solve
from workbench.ops.norms import vector_norm

__all__ = [
    "LinAlgError",
    "cholesky",
    "det",
    "eigh",
    "inv",
    "qr",
    "slogdet",
    "solve",
    "svd",
    "vector_norm",
]

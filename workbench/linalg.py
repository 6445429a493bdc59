"""Linear algebra, as in `torch.linalg`. Each function takes a matrix or a batch of them."""

from workbench.ops.factorisations import cholesky, eigh, eigvalsh, qr, svd, svdvals
from workbench.ops.linear_systems import LinAlgError, inv, slogdet, solve
from workbench.ops.linear_systems import linalg_det as det
from workbench.ops.norms import linalg_norm as norm
from workbench.ops.norms import vector_norm

__all__ = [
    "LinAlgError",
    "cholesky",
    "det",
    "eigh",
    "eigvalsh",
    "inv",
    "norm",
    "qr",
    "slogdet",
    "solve",
    "svd",
    "svdvals",
    "vector_norm",
]

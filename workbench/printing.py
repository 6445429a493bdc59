"""How a tensor prints."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from workbench.dtypes import bool_, get_default_dtype, int64

if TYPE_CHECKING:
    from workbench.tensor import Tensor


def as_text(tensor: Tensor) -> str:
    """The values, and then whatever is not the default, much as in PyTorch."""
    parts = [np.array2string(tensor.numpy(), precision=4, separator=", ", prefix="tensor(")]
    if tensor.numel() == 0 or "..." in parts[0]:
        parts.append(f"shape={tensor.shape}")
    if tensor.device != "cpu":
        parts.append(f"device='{tensor.device}'")
    if tensor.dtype not in (get_default_dtype(), int64, bool_):
        parts.append(f"dtype={tensor.dtype}")
    if tensor.grad_fn is not None:
        parts.append(f"grad_fn={tensor.grad_fn}")
    elif tensor.requires_grad:
        parts.append("requires_grad=True")
    if tensor.name is not None:
        parts.append(f"name={tensor.name!r}")
    return f"tensor({', '.join(parts)})"

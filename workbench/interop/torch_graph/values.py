"""Copies of PyTorch tensors. A recording cannot hold the originals, which change in place."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from workbench.backends.protocol import Storage
from workbench.recording.host_copy import HostCopy
from workbench.recording.values import Value

_IN_NUMPY = (torch.float16, torch.float32, torch.float64)


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


class Copies:
    """Copies each tensor once, however many nodes hold it."""

    def __init__(self) -> None:
        self.unreadable: set[str] = set()  # The kinds of tensor met that have no plain elements.
        # With its original, so that the address in the key is not given to another tensor.
        self._known: dict[tuple[object, ...], tuple[Value, torch.Tensor]] = {}

    def of(self, x: torch.Tensor) -> Value:
        dtype, device = dtype_name(x.dtype), str(x.device)
        if x.is_nested or x.is_complex() or x.is_meta or x.is_quantized:
            self.unreadable.add("nested" if x.is_nested else "meta" if x.is_meta else dtype)
            return HostCopy.of(() if x.is_nested else tuple(x.shape), dtype, device)
        x = x.detach()
        if x.layout != torch.strided or x._is_zerotensor():
            x = x.to_dense().clone()
        version = 0 if x.is_inference() else x._version
        key = device, dtype, x.data_ptr(), x.shape, x.stride(), version
        if key not in self._known:
            memory = x.untyped_storage()
            storage = Storage(memory.data_ptr(), memory.nbytes())
            self._known[key] = HostCopy.of(tuple(x.shape), dtype, device, _elements(x), storage), x
        return self._known[key][0]

    def gradient(self, x: torch.Tensor | None) -> Value | None:
        """A recording's gradients can always be read, so one that cannot is left out."""
        return None if x is None or (value := self.of(x)).released else value


def _elements(x: torch.Tensor) -> NDArray[Any]:
    # The gradient of a sum is one number, expanded. It need not become millions.
    once = x[tuple(slice(1) if stride == 0 else slice(None) for stride in x.stride())]
    # float32 holds bfloat16 and the 8-bit floats exactly.
    dtype = torch.float32 if x.is_floating_point() and x.dtype not in _IN_NUMPY else x.dtype
    return np.asarray(once.to("cpu", dtype, copy=True).resolve_neg().numpy())

"""A recorded tensor whose original is out of our hands: in PyTorch, or in another process."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from workbench.backends.protocol import Array, Shape, Storage
from workbench.backends.registry import get_backend
from workbench.recording.values import Value


@dataclass(frozen=True, eq=False)
class HostCopy(Value):
    """Its elements are on the host, while its dtype, device and storage are the original's."""

    _original_storage: Storage | None = field(repr=False)

    @classmethod
    def of(
        cls,
        shape: Shape,
        dtype: str,
        device: str,
        elements: NDArray[Any] | None = None,
        storage: Storage | None = None,
    ) -> Self:
        """`elements` may have length 1 along the dims in which the original only repeats itself."""
        array = None if elements is None else np.broadcast_to(elements, shape)
        return cls(shape, dtype, device, array, get_backend("cpu"), storage)

    @property
    def storage(self) -> Storage | None:
        return self._original_storage

    def _require_array(self) -> Array:
        if self._array is None:
            raise RuntimeError(
                f"this tensor of shape {self.shape} could not be read when it was recorded. The "
                "recording's notes say why"
            )
        return self._array

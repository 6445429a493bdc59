"""Random tensors. The numbers are drawn on the host, so every device sees the same data."""

import os
from collections.abc import Sequence
from typing import Self, Unpack

import numpy as np

from workbench.creation import Options, as_shape, chosen_dtype, like, upload
from workbench.dtypes import DType, get_default_dtype
from workbench.ops.arguments import as_int
from workbench.ops.shape import Sizes
from workbench.placement import Device, DeviceLike
from workbench.tensor import Tensor


class Generator:
    """A stream of random numbers. A seed gives other numbers than it does in PyTorch."""

    def __init__(self, device: DeviceLike = "cpu") -> None:
        self.device = Device(device)
        self._seed = 0
        self._stream: np.random.Generator | None = None

    def manual_seed(self, seed: int) -> Self:
        self._seed, self._stream = as_int("manual_seed", "the seed", seed) % 2**64, None
        return self

    def initial_seed(self) -> int:
        return self._seed

    @property
    def stream(self) -> "np.random.Generator":
        if self._stream is None:  # Importing numpy.random is put off until it is needed.
            self._stream = np.random.default_rng(self._seed)
        return self._stream


default_generator = Generator().manual_seed(int.from_bytes(os.urandom(8)))


def manual_seed(seed: int) -> Generator:
    """Make the random numbers that follow repeatable, on every device."""
    return default_generator.manual_seed(seed)


def _float_dtype(caller: str, options: Options) -> DType:
    dtype = chosen_dtype(options) or get_default_dtype()
    if not dtype.is_floating_point:
        raise RuntimeError(f"{caller}: expected a float dtype, got {dtype.name}")
    return dtype


def rand(
    *sizes: Sizes,
    size: Sequence[int] | None = None,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Uniform on [0, 1)."""
    dtype = _float_dtype("rand", options)
    values = (generator or default_generator).stream.random(as_shape("rand", sizes, size))
    below_one = 1 - float(np.finfo(dtype.dtype).epsneg)  # Rounding must not reach 1.
    return upload("rand", np.minimum(values, below_one), dtype, options)


def randn(
    *sizes: Sizes,
    size: Sequence[int] | None = None,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Normal, with mean 0 and variance 1."""
    dtype = _float_dtype("randn", options)
    values = (generator or default_generator).stream.standard_normal(as_shape("randn", sizes, size))
    return upload("randn", values, dtype, options)


def rand_like(input: Tensor, **options: Unpack[Options]) -> Tensor:
    """`rand` in the shape, dtype and device of `input`."""
    options = like("rand_like", input, options)
    return rand(input.shape, **options)


def randn_like(input: Tensor, **options: Unpack[Options]) -> Tensor:
    """`randn` in the shape, dtype and device of `input`."""
    options = like("randn_like", input, options)
    return randn(input.shape, **options)

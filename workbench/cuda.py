"""What course code asks of `torch.cuda`."""

from workbench.backends.protocol import Backend
from workbench.backends.registry import get_backend, probe
from workbench.tensors.generator import default_generator

__all__ = [
    "device_count",
    "get_device_name",
    "is_available",
    "manual_seed",
    "manual_seed_all",
    "synchronize",
]


def is_available() -> bool:
    """Whether a CUDA GPU ran a small kernel. `workbench doctor` says why not."""
    return isinstance(probe("cuda"), Backend)


def device_count() -> int:
    """1 or 0: only the first GPU is used."""
    return int(is_available())


def get_device_name() -> str:
    """The GPU's name."""
    return get_backend("cuda").hardware


def synchronize() -> None:
    """Wait for the GPU to finish."""
    get_backend("cuda").synchronize()


def manual_seed(seed: int) -> None:
    """All devices draw from one stream, so this is `wb.manual_seed`. It needs no GPU."""
    default_generator.manual_seed(seed)


manual_seed_all = manual_seed

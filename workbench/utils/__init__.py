"""Here only because PyTorch's paths are: `utils.checkpoint` and `utils.data`."""

from workbench.utils import checkpoint, data

__all__ = ["checkpoint", "data"]

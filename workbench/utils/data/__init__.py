"""Data sets, and their loading in batches, as in `torch.utils.data`."""

from workbench.utils.data.collation import default_collate
from workbench.utils.data.datasets import (
    Dataset,
    IterableDataset,
    Subset,
    TensorDataset,
    random_split,
)
from workbench.utils.data.loader import DataLoader
from workbench.utils.data.samplers import (
    BatchSampler,
    RandomSampler,
    Sampler,
    SequentialSampler,
    SubsetRandomSampler,
)

__all__ = [
    "BatchSampler", "DataLoader", "Dataset", "IterableDataset", "RandomSampler", "Sampler",
    "SequentialSampler", "Subset", "SubsetRandomSampler", "TensorDataset", "default_collate",
    "random_split",
]  # fmt: skip

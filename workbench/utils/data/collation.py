"""From a list of samples to one batch."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from workbench.ops.joining import stack
from workbench.tensors.creation import tensor
from workbench.tensors.tensor import Tensor


def default_collate(batch: Sequence[Any]) -> Any:
    """Stack tensors, arrays and numbers along a new first dim, inside any tuples and dicts.

    Python floats become float64, as in PyTorch. Text stays text.
    """
    first = batch[0]
    if isinstance(first, str | bytes):
        return batch
    if isinstance(first, int | float | np.generic):
        return tensor(np.array(batch))
    if hasattr(first, "__array__"):  # Other libraries' tensors too, as from a torchvision data set.
        _require_alike("shapes", [tuple(np.shape(sample)) for sample in batch])
        return stack(list(batch)) if isinstance(first, Tensor) else tensor(np.stack(batch))
    if isinstance(first, Mapping):
        _require_alike("keys", [set(sample) for sample in batch])
        return {key: default_collate([sample[key] for sample in batch]) for key in first}
    if isinstance(first, Sequence):
        _require_alike("lengths", [len(sample) for sample in batch])
        fields = [default_collate(column) for column in zip(*batch, strict=True)]
        return type(first)(*fields) if hasattr(first, "_fields") else fields
    raise TypeError(
        f"default_collate: cannot batch a {type(first).__name__}. Have the data set give tensors, "
        "arrays, numbers, text, tuples or dicts, or pass a collate_fn"
    )


def _require_alike(what: str, found: list[object]) -> None:
    for position, each in enumerate(found):
        if each != found[0]:
            raise RuntimeError(
                f"default_collate: samples 0 and {position} of a batch have {what} {found[0]} and "
                f"{each}. Make them alike, by padding if need be, or pass a collate_fn"
            )

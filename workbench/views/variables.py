"""The notebook's variables that the side panel lists."""

from collections.abc import Mapping
from typing import Any

from workbench.checks.report import Report
from workbench.checks.table import tally
from workbench.frameworks import owner_of
from workbench.frameworks.protocol import Facts
from workbench.recording import Recording
from workbench.recording.wording import device_label
from workbench.views.presenter import Json


def describe_variables(namespace: Mapping[str, object]) -> list[Json]:
    """No element is read and no graph is walked, so that this can follow every cell."""
    return [
        {"name": name, **description}
        for name, value in list(namespace.items())
        # IPython keeps results under names such as _ and _7.
        if not name.startswith("_") and (description := _describe(value))
    ]


def _describe(value: Any) -> Json | None:
    """By type and not by isinstance, which would run the code of a lazy proxy's __class__."""
    if (owner := owner_of(value)) and owner.is_tensor(value):
        facts = owner.describe(value)
        mark = facts.node or ("leaf" if facts.requires_grad else "")
        return {"group": "tensors", "mark": mark, "detail": in_words(facts)}
    if owner:
        return {"group": "models", "mark": "", "detail": type(value).__name__}
    if issubclass(type(value), Recording):
        return {"group": "recordings", "mark": "", "detail": value.headline}
    if issubclass(type(value), Report):
        return {"group": "reports", "mark": value.verdict, "detail": tally(value.rows)}
    return None


def in_words(facts: Facts) -> str:
    """Such as "(4, 8) · float32 · cpu"."""
    shape = "no fixed shape" if facts.shape is None else str(facts.shape or "scalar")
    return f"{shape} · {facts.dtype} · {device_label(facts.device, facts.is_software)}"

"""The evidence for a diagnosis as part of a scene. It is small, so all of it is sent at once."""

import numpy as np

from workbench.checks.evidence import Evidence, Scatter
from workbench.views.presenter import Json


def evidence_scene(evidence: Evidence) -> Json | None:
    if isinstance(evidence, Scatter):
        points = np.column_stack([evidence.expected, evidence.found]).tolist()
        about = {"caption": evidence.caption, "slope": evidence.slope, "axes": evidence.axes}
        return {"kind": "scatter", "points": points} | about if points else None
    return {
        "kind": "tables",
        "caption": evidence.caption,
        "columns": evidence.columns,
        "rows": evidence.rows,
        "tables": [
            {"name": name, "cells": np.where(np.isfinite(cells), cells, np.array(None)).tolist()}
            for name, cells in evidence.tables.items()
        ],
    }

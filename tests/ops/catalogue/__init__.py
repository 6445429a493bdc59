"""One entry per public op. Each module here is a family, and lists its own in `ENTRIES`.

To test only some ops, name them: `OPS=cumsum,linalg.inv pytest tests/ops`.
"""

import importlib
import os
import pkgutil

FAMILIES = {
    module.name: importlib.import_module(f"{__name__}.{module.name}").ENTRIES
    for module in pkgutil.iter_modules(__path__)
}
ENTRIES = [entry for entries in FAMILIES.values() for entry in entries]


def selected(family):
    names = os.environ.get("OPS")
    return [entry for entry in FAMILIES[family] if not names or entry.name in names.split(",")]


SELECTED_FAMILIES = [family for family in FAMILIES if selected(family)]

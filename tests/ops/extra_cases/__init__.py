"""Further calls of catalogued ops: other arguments, edge shapes, kinks and bad input.

They are optional, since an op's entry alone gets it every generic test. Each module here lists
its own in `EXTRAS`.
"""

import importlib
import pkgutil

EXTRAS = [
    extras
    for module in pkgutil.iter_modules(__path__)
    for extras in importlib.import_module(f"{__name__}.{module.name}").EXTRAS
]

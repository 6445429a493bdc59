"""Recordings and reports in a notebook. The drawing itself is done by the code in widgets/."""

from workbench.views.display import mimebundle, show

__all__ = ["mimebundle", "show"]

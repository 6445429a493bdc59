"""Recordings and reports in a notebook. The drawing itself is done by the code in widgets/."""

from workbench.views.display import mimebundle, show
from workbench.views.export import export_html

__all__ = ["export_html", "mimebundle", "show"]

"""The gradient checker: finite differences that measure their own uncertainty."""

from workbench.checks.report import Report, Row

__all__ = ["Report", "Row"]

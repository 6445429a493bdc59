"""The classes of `workbench.nn`, one file for each family."""

"""NIST's Statistical Reference Datasets, which are not part of this repository."""

import os
from pathlib import Path

import pytest


def nist_folder():
    """The folder that holds `univariate/` and `nonlinear/`. Without it the test skips."""
    folder = Path(os.environ.get("NIST_FOLDER", Path(__file__).parents[2] / "shared" / "nist"))
    if not folder.is_dir():
        pytest.skip("no NIST folder: set NIST_FOLDER to one that holds univariate/ and nonlinear/")
    return folder

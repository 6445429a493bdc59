"""Compiled loops are kept on disk where that is possible, and work where it is not."""

import os
import subprocess
import sys

import pytest

pytest.importorskip("numba")

LOOP = """
from workbench.backends.cpu.compilation import compiled

@compiled()
def double(x):
    return 2 * x
"""
PROGRAM = "from loop import double; print(double(21), len(double.stats.cache_hits))"


@pytest.fixture
def run(tmp_path):
    """Calls the loop in a new process. Gives its result, and whether it came from the cache."""
    (tmp_path / "loop.py").write_text(LOOP)
    env = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA")}
    env |= {"HOME": str(tmp_path / "home"), "XDG_CACHE_HOME": str(tmp_path / "home" / "cache")}
    env["PYTHONPATH"] = os.pathsep.join([str(tmp_path), *sys.path])
    return lambda: subprocess.check_output([sys.executable, "-c", PROGRAM], env=env).split()


# A file in the way stops even root from making the folder, which permissions would not.


def test_a_read_only_install_keeps_its_loops_in_the_users_cache(run, tmp_path):
    (tmp_path / "__pycache__").touch()
    assert [run(), run()] == [[b"42", b"0"], [b"42", b"1"]]


def test_loops_run_with_nowhere_to_keep_them(run, tmp_path):
    (tmp_path / "__pycache__").touch()
    (tmp_path / "home").touch()
    assert run() == [b"42", b"0"]

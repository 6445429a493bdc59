"""What a new user gets from a wheel and from a git URL, with no Node and no Graphviz on PATH.

These tests download packages and rebuild the front end, so they run apart from the others, with
`make test-install`. The git URL holds the last commit, and not what has changed since.
"""

import os
import re
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.browser.conftest import browser as browser
from tests.browser.notebook import Notebook, box
from tests.browser.server import START_SECONDS, Server

ROOT = Path(__file__).parents[2]
CONSTRAINTS = ("--constraint", ROOT / "constraints.txt")
UV = os.environ.get("UV", "uv")
TOUR = "01-tour.ipynb"


def run(*command, **options):
    done = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    )
    assert done.returncode == 0, done.stdout
    return done.stdout


@dataclass(frozen=True)
class Machine:
    """An empty home, a new environment that is not activated, and little else."""

    home: Path

    def create(self):
        (self.home / "bin").mkdir()
        for program in ("git", "sh"):
            (self.home / "bin" / program).symlink_to(shutil.which(program))
        run(UV, "venv", "--python", sys.executable, self.home / "venv")

    def program(self, name):
        return self.home / "venv" / "bin" / name

    def as_installer(self):
        """Keeps the real home, for the settings and caches of pip, uv and npm."""
        ours = ("PYTHON", "JUPYTER", "IPYTHON", "VIRTUAL_ENV", "XDG_CONFIG", "XDG_DATA")
        kept = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
        return kept | {"PATH": str(self.home / "bin")}

    def as_student(self):
        return self.as_installer() | {"HOME": str(self.home)}

    def uv_install(self, *what):
        command = [shutil.which(UV), "pip", "install", "--python", self.program("python")]
        run(*command, *CONSTRAINTS, *what, cwd=self.home, env=self.as_installer())

    def run(self, name, *arguments):
        return run(self.program(name), *arguments, cwd=self.home, env=self.as_student())


def from_wheel(machine):
    """uv builds the wheel out of the source distribution, so that is tried too."""
    run(UV, "build", "--out-dir", machine.home / "dist", ROOT)
    machine.uv_install(*(machine.home / "dist").glob("*.whl"))


def from_git(machine):
    """pip builds the package. uv, being far quicker, has fetched what it depends on."""
    machine.uv_install("pip", "--requirement", ROOT / "pyproject.toml")
    install = [machine.program("pip"), "install", f"git+{ROOT.as_uri()}"]
    run(*install, cwd=machine.home, env=machine.as_installer())


# Each source has a process of its own, so the two are installed at the same time.
SOURCES = [
    pytest.param(install, id=name, marks=pytest.mark.xdist_group(name))
    for name, install in {"wheel": from_wheel, "git": from_git}.items()
]


@pytest.fixture(scope="module", params=SOURCES)
def machine(request, tmp_path_factory):
    created = Machine(tmp_path_factory.mktemp("home"))
    created.create()
    request.param(created)
    yield created
    shutil.rmtree(created.home / "venv")


@pytest.fixture
def lab(machine):
    """The address that `workbench lab` prints."""
    log = machine.home / "lab.log"
    command = [machine.program("workbench"), "lab", "mes leçons", "--no-browser", "--port", "0"]
    with log.open("w") as output:
        process = subprocess.Popen(
            [*command, "--expose-app-in-browser"],
            stdout=output,
            stderr=output,
            cwd=machine.home,
            env=machine.as_student(),
        )
    try:
        deadline = time.monotonic() + START_SECONDS
        while not (address := re.search(r"(http://[\d.:]+)(\S*)\?token=(\w+)\n", log.read_text())):
            assert process.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        yield address.groups()
    finally:
        process.terminate()
        process.wait(60)


def test_every_lesson_is_copied(machine):
    def lessons(folder):
        return sorted(path.relative_to(folder) for path in folder.rglob("[!.]*.ipynb"))

    machine.run("workbench", "lab", "--copy-only")
    originals = [name for name in lessons(ROOT / "notebooks") if "checkpoint." not in name.name]
    assert lessons(machine.home / "workbench-lessons") == originals


def test_the_check_passes_and_no_software_is_missing(machine):
    assert re.search(r"std +cpu +float32 +pass", machine.run("workbench", "check"))
    _, software = machine.run("workbench", "doctor").split("Software")
    assert "missing" not in software


def test_the_extension_is_enabled(machine):
    listed = re.sub(r"\x1b\[\d+m", "", machine.run("jupyter-labextension", "list"))
    assert re.search(r"autograd-workbench v\S+ enabled +OK", listed)


def test_the_tour_opens_and_draws_a_graph(machine, lab, browser):
    url, path, token = lab
    assert url.startswith("http://127.0.0.1:")
    assert path == f"/lab/tree/{TOUR}"

    tour = Notebook(browser, Server(url, token, machine.home / "mes leçons"), TOUR)
    tour.run_all()
    graph = tour.page.locator(".wb-view", has=tour.page.locator(".wb-stage")).first
    graph.scroll_into_view_if_needed()
    box(graph, "StdBackward").click()
    expect(graph.locator(".wb-inspector h3")).to_have_text("StdBackward")
    commands = tour.page.evaluate("window.jupyterapp.commands.listCommands()")
    assert "autograd-workbench:show-panel" in commands
    assert tour.errors == []
    tour.page.close()

"""binder/ keeps up with the rest of the repository. docs/jupyterhub.md says how it was tried."""

import json
from pathlib import Path

from workbench.cli.doctor import GRAPHVIZ_LIBRARIES
from workbench.cli.lesson_folder import TOUR, shipped_folder

ROOT = Path(__file__).parents[1]


def test_the_workspace_opens_the_tour():
    workspace = json.loads((ROOT / "binder" / "workspace.json").read_text())["data"]
    tab = workspace["layout-restorer:data"]["main"]["current"]
    assert (ROOT / workspace[tab]["data"]["path"]).samefile(shipped_folder() / TOUR)


def test_the_image_has_the_libraries_that_graphs_need():
    packages = (ROOT / "binder" / "apt.txt").read_text().splitlines()
    assert set(GRAPHVIZ_LIBRARIES.split()) <= set(packages)

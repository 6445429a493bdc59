"""A JupyterLab of our own: on this machine only, and with none of the user's settings.

The same server serves Jupyter Notebook, where that is installed.
"""

import contextlib
import json
import os
import secrets
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import workbench

PACKAGE = Path(workbench.__file__).parent
START_SECONDS = 180
SETTINGS = {
    # Otherwise cells that are out of sight are not on the page.
    "@jupyterlab/notebook-extension/tracker": {"windowingMode": "none"},
    "@jupyterlab/apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "@jupyterlab/apputils-extension/themes": {"adaptive-theme": True},
}


@dataclass(frozen=True)
class Server:
    url: str
    token: str
    notebooks: Path


@contextlib.contextmanager
def jupyter_lab(home):
    notebooks, token = home / "notebooks", secrets.token_hex(16)
    notebooks.mkdir()
    command = [
        *(sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root"),
        *("--ip=127.0.0.1", "--port=0", f"--ServerApp.root_dir={notebooks}"),
        "--LabApp.expose_app_in_browser=True",
        "--JupyterNotebookApp.expose_app_in_browser=True",
        "--LabApp.extension_manager=readonly",
    ]
    with (home / "server.log").open("w") as log:
        environment = _environment(home) | {"JUPYTER_TOKEN": token}
        process = subprocess.Popen(command, env=environment, stdout=log, stderr=log, cwd=home)
    try:
        yield Server(f"http://127.0.0.1:{_port(process, home)}", token, notebooks)
    finally:
        process.terminate()
        try:
            process.wait(30)
        except subprocess.TimeoutExpired:
            process.kill()


def _environment(home):
    for name, values in SETTINGS.items():
        file = home / "settings" / f"{name}.jupyterlab-settings"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(values))
    # The extension as it is built now, whichever one was installed with the package.
    extensions = home / "first" / "labextensions"
    extensions.mkdir(parents=True)
    (extensions / "autograd-workbench").symlink_to(PACKAGE / "labextension")
    folders = {
        "JUPYTER_PATH": "first",
        "JUPYTER_CONFIG_DIR": "config",
        "JUPYTER_DATA_DIR": "data",
        "JUPYTER_RUNTIME_DIR": "runtime",
        "JUPYTERLAB_SETTINGS_DIR": "settings",
        "JUPYTERLAB_WORKSPACES_DIR": "workspaces",
        "IPYTHONDIR": "ipython",
    }
    own = {name: str(home / folder) for name, folder in folders.items()}
    return os.environ | own | {"PYTHONPATH": str(PACKAGE.parent)}


def _port(process, home):
    """The server writes a file with its port once it is listening."""
    deadline = time.monotonic() + START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        for file in (home / "runtime").glob("jpserver-*.json"):
            with contextlib.suppress(json.JSONDecodeError):
                return json.loads(file.read_text())["port"]
        time.sleep(0.2)
    raise RuntimeError(f"JupyterLab did not start:\n{(home / 'server.log').read_text()}")

"""The memory that one student needs on a shared Linux server: python -m benchmarks.class_memory

`workbench lab` starts in an empty home, so nothing is compiled yet. Each lesson is run from top to
bottom in a kernel of that server, which is then left open, as students leave them.
"""

import contextlib
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nbformat
import psutil
from jupyter_client.blocking.client import BlockingKernelClient

SAMPLE_SECONDS = 0.02
PATIENCE_SECONDS = 600


@dataclass
class Peak:
    """`resident` counts a library in every process that uses it. `private` leaves libraries out."""

    resident: int = 0
    private: int = 0

    def sample(self, processes: list[psutil.Process]) -> None:
        # A set, because a child that is just being started reports its parent's figures.
        usages = set()
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                usages.add(process.memory_info())
        self.resident = max(self.resident, sum(usage.rss for usage in usages))
        self.private = max(self.private, sum(usage.rss - usage.shared for usage in usages))

    def __str__(self) -> str:
        return f"{self.resident / 1e6:>10.0f}{self.private / 1e6:>10.0f}"


@dataclass
class Lab:
    process: psutil.Process
    runtime: Path
    info: dict[str, Any]

    def start_kernel(self, lesson: Path) -> BlockingKernelClient:
        session = {"path": lesson.name, "type": "notebook", "kernel": {"name": "python3"}}
        request = urllib.request.Request(
            f"{self.info['url']}api/sessions",
            json.dumps(session).encode(),
            {"Authorization": f"token {self.info['token']}"},
        )
        with urllib.request.urlopen(request, timeout=PATIENCE_SECONDS) as reply:
            kernel = json.load(reply)["kernel"]["id"]
        client = BlockingKernelClient()
        client.load_connection_file(str(self.runtime / f"kernel-{kernel}.json"))
        client.start_channels(hb=False)
        client.wait_for_ready(PATIENCE_SECONDS)
        return client


@contextlib.contextmanager
def lab_in(home: Path) -> Iterator[Lab]:
    runtime = home / "runtime"
    places = {"HOME": home, "JUPYTER_RUNTIME_DIR": runtime, "NUMBA_CACHE_DIR": home / "numba"}
    process = psutil.Popen(
        [sys.executable, "-m", "workbench", "lab", home / "lessons", "--no-browser", "--port=0"],
        env=os.environ | {name: str(place) for name, place in places.items()},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    try:
        # This page is written after the file of facts that is read below.
        while not any(runtime.glob("jpserver-*-open.html")):
            if process.poll() is not None:
                raise SystemExit("JupyterLab did not start: try `workbench lab`")
            time.sleep(0.2)
        yield Lab(process, runtime, json.loads(next(runtime.glob("jpserver-*.json")).read_text()))
    finally:
        if process.poll() is None:
            process.terminate()
            process.wait()


def run_lesson(lab: Lab, lesson: Path) -> None:
    client = lab.start_kernel(lesson)
    for cell in nbformat.read(lesson, as_version=4).cells:
        if cell.cell_type == "code":
            reply = client.execute_interactive(
                cell.source, output_hook=lambda message: None, timeout=PATIENCE_SECONDS
            )["content"]
            if reply["status"] != "ok" and "raises-exception" not in cell.metadata.get("tags", ()):
                raise SystemExit(f"{lesson.name} stopped: {reply['ename']}: {reply['evalue']}")
    client.stop_channels()


def measure(lab: Lab, lesson: Path, together: Peak) -> Peak:
    """The server and this lesson's processes. `together` takes in the earlier kernels too."""
    alone, earlier = Peak(), set(lab.process.children(recursive=True))
    finished = threading.Event()

    def watch() -> None:
        while not finished.wait(SAMPLE_SECONDS):
            everything = [lab.process, *lab.process.children(recursive=True)]
            together.sample(everything)
            alone.sample([process for process in everything if process not in earlier])

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        run_lesson(lab, lesson)
    finally:
        finished.set()
        watcher.join()
    return alone


def main() -> None:
    print(f"PyTorch is {'' if importlib.util.find_spec('torch') else 'not '}installed")
    print(f"{'Peak MB, the server included':<44}{'resident':>10}{'private':>10}")
    with tempfile.TemporaryDirectory() as home, lab_in(Path(home)) as lab:
        together = Peak()
        together.sample([lab.process])
        print(f"{'no kernel':<44}{together}")
        for lesson in sorted(Path(home, "lessons").glob("*.ipynb")):
            print(f"{lesson.stem:<44}{measure(lab, lesson, together)}", flush=True)
        print(f"{'all of them, left open':<44}{together}")


if __name__ == "__main__":
    main()

"""The process that watches one worker: it enforces the limits, and leaves no descendant behind.

It runs as a script, without importing workbench, and prints how the worker ended. It also ends the
worker when its own standard input closes, which happens however the grader itself is stopped.
"""

import ctypes
import json
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

POLL_SECONDS = 0.05  # A heuristic: memory cannot grow far in this time.
POLLS_PER_SEARCH = 5  # Looking for new descendants means reading the whole process table.
# The last resort, where neither computing nor sleeping can be seen: this many limits, by the clock.
PATIENCE = 10
GRACE_SECONDS, START_SECONDS = 20, 120  # Heuristics: added to that always, and until work begins.
LARGEST_FILE = 2**30  # A heuristic: a loop that writes must not fill the disk.
MOST_ROUNDS = 100  # Of killing. A process that cannot be killed must not hold up the class.
_PR_SET_CHILD_SUBREAPER = 36  # From linux/prctl.h.


class Family:
    """The worker and its descendants, and the time that they have used.

    That is time spent computing or asleep. Time spent waiting for a busy processor is not theirs,
    so a loaded machine does not turn a right answer into a timeout.
    """

    def __init__(self) -> None:
        self.seconds = 0.0
        self._computed: dict[psutil.Process, float] = {}
        self._last_poll = time.monotonic()

    def search(self) -> None:
        for member in psutil.Process().children(recursive=True):
            self._computed.setdefault(member, 0.0)

    def poll(self) -> int:
        """Bring `seconds` up to date, and give the bytes of memory in use."""
        memory, computed, is_asleep = 0, 0.0, True
        for member, before in list(self._computed.items()):
            try:
                with member.oneshot():
                    self._computed[member] = sum(member.cpu_times()[:2])
                    memory += member.memory_info().rss
                    is_asleep &= member.status() not in ("running", "disk-sleep")
                computed += self._computed[member] - before
            except psutil.NoSuchProcess:
                del self._computed[member]
            except psutil.AccessDenied:
                continue
        now = time.monotonic()
        # A long gap between polls is the machine's own sleep, or its load.
        slept = min(now - self._last_poll, 2 * POLL_SECONDS) if is_asleep else 0.0
        self.seconds += max(computed, slept)
        self._last_poll = now
        return memory

    def end(self) -> None:
        """In rounds, since a member may start another before it is killed."""
        for _ in range(MOST_ROUNDS):
            self.search()
            if not self._computed:
                return
            for member in self._computed:
                with suppress(psutil.Error):
                    member.kill()
            _, alive = psutil.wait_procs(self._computed, timeout=POLL_SECONDS)
            self._computed = dict.fromkeys(alive, 0.0)


def watch(worker: "subprocess.Popen[bytes]", family: Family, job: dict[str, Any]) -> str:
    """Wait for the worker. Gives the limit that it broke, if any."""
    lifeline = threading.Thread(target=os.read, args=(0, 1), daemon=True)
    lifeline.start()
    polls, has_started = 0, False
    while lifeline.is_alive():
        if polls % POLLS_PER_SEARCH == 0:
            family.search()
        polls += 1
        if family.poll() > job["bytes"]:
            return "memory"
        if not has_started:  # Starting Python and loading the exercises is not the student's time.
            has_started, family.seconds = os.path.exists(job["journal"]), 0.0
        patience = PATIENCE * job["seconds"] + (0 if has_started else START_SECONDS)
        if family.seconds > job["seconds"] or polls * POLL_SECONDS > patience + GRACE_SECONDS:
            return "time"
        with suppress(subprocess.TimeoutExpired):
            worker.wait(POLL_SECONDS)
            return ""
    return "stopped"


def _restrain() -> None:
    if sys.platform != "win32":
        import resource

        for kind, most in ((resource.RLIMIT_CORE, 0), (resource.RLIMIT_FSIZE, LARGEST_FILE)):
            with suppress(ValueError):  # It is lower already.
                resource.setrlimit(kind, (most, most))
    if sys.platform == "linux":
        # A descendant whose parent has gone becomes this process's child, and so is still found.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
        # If the machine runs out of memory between two polls, let the kernel pick on the worker.
        with suppress(OSError):
            Path("/proc/self/oom_score_adj").write_text("1000")


def main() -> None:
    job, family = json.loads(Path(sys.argv[1]).read_bytes()), Family()
    _restrain()
    nowhere = subprocess.DEVNULL
    worker = subprocess.Popen(job["command"], stdin=nowhere, stdout=nowhere, stderr=nowhere)
    try:
        limit = watch(worker, family, job)
    finally:
        family.end()
    print(json.dumps({"limit": limit, "status": worker.returncode, "seconds": family.seconds}))


if __name__ == "__main__":
    main()

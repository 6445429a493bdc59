"""A generated class: every kind of submission, each with the outcome that it must get.

No name here is a person's. tests/grading/test_class.py grades one of each kind, and
benchmarks/grading.py grades 200.
"""

import json
import random
from typing import NamedTuple

EXERCISE = """\
import workbench as wb

exercise = wb.Exercise(
    "std_backward",
    lambda x: x.std(1),
    (3, 5),
    wrong={
        "divides by N": (
            lambda x, g: g[:, None] * (x - x.mean(1, keepdim=True)) / (5 * x.std(1, keepdim=True)),
            "Which divisor does std use?",
        ),
    },
)
"""


def answer(result="g[:, None] * centred / ((n - 1) * spread)"):
    return f"""\
import numpy as np

def std_backward(x, g):
    n = x.shape[1]
    centred = x - np.mean(x, axis=1, keepdims=True)
    spread = np.std(x, axis=1, ddof=1, keepdims=True)
    return {result}
"""


RIGHT, BY_N = answer(), answer("g[:, None] * centred / (n * spread)")
STUB = "def std_backward(x, g):\n    raise NotImplementedError\n"
IN_TENSORS = """\
def std_backward(x, upstream):
    return upstream.unsqueeze(1) * (x - x.mean(dim=1, keepdim=True)) / (4 * x.std(1, keepdim=True))
"""
ACCENTED = f"# Dérivée de l'écart-type, vérifiée à la main.\n{RIGHT}"
FLOOD = (
    "import sys\nfor _ in range(200):\n    print('x' * 10**6)\n    sys.stderr.write('y' * 10**6)\n"
)


def notebook(*sources):
    code = [
        {"cell_type": "code", "metadata": {}, "outputs": [], "source": source.splitlines(True)}
        for source in sources
    ]
    prose = {"cell_type": "markdown", "metadata": {}, "source": "def std_backward(: is prose"}
    return json.dumps({"cells": [prose, *code], "nbformat": 4}, ensure_ascii=False)


def in_answer(statement):
    return f"import ctypes, os, sys, time\n\ndef std_backward(x, g):\n    {statement}\n"


class Kind(NamedTuple):
    name: str
    files: dict  # By path, in which {} stands for the student.
    verdict: str
    mistake: str = ""
    weight: int = 1  # How common it is in a large class.


def script(name, source, *outcome, **options):
    return Kind(name, {"{}.py": source}, *outcome, **options)


def cells(name, sources, *outcome, **options):
    return Kind(name, {"{}.ipynb": notebook(*sources)}, *outcome, **options)


MESSY_CELLS = [
    "%matplotlib inline\n%load_ext autoreload\n!touch installed\nfiles = !ls",
    "%%bash\necho def std_backward",
    "pip install numpy",
    "import asyncio\nawait asyncio.sleep(0)\nname = input('Your name? ')\nbreakpoint()",
    "data = open('C:/Users/me/data.csv').read()",
    BY_N,
    f"%%time\n{RIGHT}",
    "std_backward?",
    "from exercise import exercise\ndisplay(exercise.check(std_backward))\nexit()",
]
IN_STEPS = answer("scale * g[:, None] * centred / (4 * spread)")
NESTED = {
    "{}_1234_assignsubmission_file_/hw 1/main.ipynb": notebook("from steps import *", IN_STEPS),
    "{}_1234_assignsubmission_file_/hw 1/steps.py": "open('log.txt', 'w')\nscale = 1",
    "{}_1234_assignsubmission_file_/hw 1/.ipynb_checkpoints/main-checkpoint.ipynb": notebook(STUB),
    "__MACOSX/{}/._main.ipynb": b"\0\5\26\7",
}
PLOT = "import matplotlib.pyplot as plt\nplt.plot([1, 2])\nplt.show()"

KINDS = [
    script("right", RIGHT, "pass", weight=24),
    cells("right in tensors", [IN_TENSORS], "pass", weight=20),
    cells("messy notebook", MESSY_CELLS, "pass", weight=8),
    cells("plots", [RIGHT, PLOT], "pass", weight=4),
    Kind("nested", NESTED, "pass", weight=8),
    script("BOM and CRLF", ACCENTED.replace("\n", "\r\n").encode("utf-8-sig"), "pass", weight=4),
    script("Windows-1252", ACCENTED.encode("cp1252"), "pass", weight=2),
    script("UTF-16", ACCENTED.encode("utf-16"), "pass"),
    script("floods, then exits", f"{FLOOD}{RIGHT}sys.exit(3)\n", "pass"),
    script("known mistake", BY_N, "fail", "divides by N", weight=10),
    cells("spoilt later", [RIGHT, BY_N], "fail", "divides by N", weight=2),
    script("sign", answer("-g[:, None] * centred / (4 * spread)"), "fail", "sign", weight=4),
    script("no upstream", answer("centred / (4 * spread)"), "fail", "ignores-upstream", weight=6),
    script("shape", answer("g"), "fail", "gradient shape", weight=3),
    script("typo", answer("g * centered"), "fail", "raises NameError", weight=2),
    script("NaN", answer("x * np.nan"), "fail", "not finite", weight=2),
    script("random", answer("x * np.random.rand()"), "inconclusive"),
    cells("stub", [STUB], "not attempted", weight=4),
    script("misnamed", RIGHT.replace("std_b", "stdB"), "not attempted", "name not found"),
    cells("syntax error", [STUB, RIGHT.replace("g):", "g)")], "error", "syntax error", weight=2),
    Kind("cut short", {"{}.ipynb": notebook(RIGHT)[:-40]}, "error", "unreadable"),
    Kind("no code", {"{}.pdf": b"%PDF-1.7"}, "error", "no code"),
    script("exits first", f"raise SystemExit\n{RIGHT}", "error", "exits"),
    script("os._exit", in_answer("os._exit(0)"), "error", "exits"),
    script("segfault", in_answer("ctypes.string_at(0)"), "error", "crash"),
    script("loops", in_answer("while True: print(x)"), "error", "timeout"),
    script("sleeps", f"import time\ntime.sleep(10**6)\n{RIGHT}", "error", "timeout"),
    script("hoards", in_answer("[b'x' * 10**7 for _ in range(100)]"), "error", "out of memory"),
]
NAMES = [
    "student {}",
    "élève {}",
    "学生{}",
    "=SUM({})",
    "o'student, {}",
    "{:05}",
    "@{}",
    "Übung-{}",
]


def write_class(folder, count=None, seed=0):
    """One of each kind, and more up to `count`. Gives each kind by its first file's path."""
    more = (count or len(KINDS)) - len(KINDS)
    kinds = KINDS + random.Random(seed).choices(KINDS, [kind.weight for kind in KINDS], k=more)
    expected = {}
    for number, kind in enumerate(kinds):
        student = NAMES[number % len(NAMES)].format(number)
        for pattern, content in kind.files.items():
            path = folder / pattern.format(student)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        expected[next(iter(kind.files)).format(student)] = kind
    return expected

"""Loading the exercises that an instructor's file defines."""

import importlib.util
import sys
from pathlib import Path

from workbench.grading.exercise import Exercise
from workbench.grading.task import ExerciseError


def load_exercises(path: Path) -> dict[str, Exercise]:
    """Those at the top level, or in a list or dict there. Submissions can import the file too."""
    name = path.stem if path.stem not in sys.modules else f"_exercises_{path.stem}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(path.parent))
    spec.loader.exec_module(module)

    found: dict[str, Exercise] = {}
    for value in vars(module).values():
        members = value.values() if isinstance(value, dict) else value
        for each in members if isinstance(value, dict | list | tuple) else [value]:
            if isinstance(each, Exercise) and found.setdefault(each.name, each) is not each:
                raise ExerciseError(f"two exercises are named {each.name}; rename one")
    return found

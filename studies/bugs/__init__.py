"""Public bugs, emulated on the CPU as functions with a PyTorch reference.

Every module in a folder here has a list, BUGS. To add a set, add a folder of such modules: a bug
that names no set takes its folder's name.
"""

import dataclasses
import importlib
from pathlib import Path

from .bug import Bug


def all_bugs() -> dict[tuple[str, str], Bug]:
    """By set and name."""
    found = {}
    for path in sorted(Path(__file__).parent.glob("*/[!_]*.py")):
        for bug in importlib.import_module(f"{__name__}.{path.parent.name}.{path.stem}").BUGS:
            bug = dataclasses.replace(bug, set=bug.set or path.parent.name)
            if found.setdefault((bug.set, bug.name), bug) is not bug:
                raise ValueError(f"two bugs of the set {bug.set} are called {bug.name}")
    return dict(sorted(found.items()))

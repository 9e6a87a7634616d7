"""Where a kernel comes from, in words that ulpwise.replay can follow in a new process."""

import inspect
import os
import shlex
import sys
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .._verdicts.digest import is_installed
from .kernel import Kernel


@dataclass
class Run:
    """Of a function against a reference. `again` runs one case of it, while it is replayed."""

    function: Callable[..., Any]
    again: Callable[[dict[str, str]], Any] | None = None


# By origin and name, the kernels that were run, in order.
_seen: defaultdict[tuple[str, str], list[Kernel | Run]] = defaultdict(list)


def function_name(subject: Kernel | Run) -> str:
    return str(getattr(subject.function, "__name__", type(subject.function).__name__))


def _caller() -> tuple[str, list[str]] | None:
    """The running pytest test, or else the file whose top level is running, with its arguments."""
    pytest = sys.modules.get("pytest")
    frame = inspect.currentframe()
    while frame is not None:
        if pytest is not None and frame.f_code.co_name == "pytest_runtest_call":
            item = frame.f_locals.get("item")
            if isinstance(item, pytest.Item):
                return f"{item.path}::{item.nodeid.partition('::')[2]}", []
        if frame.f_code.co_name == "<module>":
            file = frame.f_globals.get("__file__") or ""
            arguments = sys.argv[1:] if frame.f_globals.get("__name__") == "__main__" else []
            return (os.path.abspath(file), arguments) if os.path.isfile(file) else None
        frame = frame.f_back
    return None


def ordinal_of(subject: Kernel | Run, origin: str = "") -> int:
    """1 for the first kernel of its name that was run from there, 2 for the next, and so on."""
    same_name = _seen[origin, function_name(subject)]
    if not any(other is subject for other in same_name):
        same_name.append(subject)
    return 1 + [other is subject for other in same_name].index(True)


def replay_words(subject: Kernel | Run) -> list[str]:
    """The replay line without its case. Empty for a kernel that no file holds."""
    command = ["python", "-m", "ulpwise.replay"]
    name, module = function_name(subject), str(getattr(subject.function, "__module__", ""))
    # A package's own name for it outlasts that of the private module which defines it.
    public = module.partition("._")[0]
    module = public if getattr(sys.modules.get(public), name, None) is subject else module
    is_importable = module != "__main__" and getattr(sys.modules.get(module), name, None) is subject
    caller = _caller()
    if is_importable and (caller is None or is_installed(module)):
        return [*command, f"{module}:{name}"]
    if caller is None:
        return []
    origin, arguments = caller
    ordinal = ordinal_of(subject, origin)
    address = f"{origin}:{name}" + (f"#{ordinal}" if ordinal > 1 else "")
    return [*command, address, *([f"--arguments={shlex.join(arguments)}"] if arguments else [])]

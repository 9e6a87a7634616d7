"""Lets the pytest plug-in see each verdict of a test, and give every run its baseline."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

_observers: list[tuple[Callable[[Any], None], Path | None]] = []

baseline: Path | None = None


@contextlib.contextmanager
def observing(see: Callable[[Any], None], failures: Path | None = None) -> Iterator[None]:
    """`failures` is the folder in which suites are to save theirs."""
    _observers.append((see, failures))
    try:
        yield
    finally:
        _observers.remove((see, failures))


def show(verdict: Any) -> None:
    for see, _ in _observers:
        see(verdict)


def failures_folder() -> Path | None:
    return next((folder for _, folder in _observers if folder is not None), None)

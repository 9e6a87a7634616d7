"""Lets the pytest plug-in see each verdict of a test, and give every run its baseline."""

import contextlib
import gc
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

_observers: list[tuple[Callable[[Any], None], Path | None]] = []

_unread: list[list["Finding"]] = []  # One list for each test that is running.
kept: list[tuple[str, list["Finding"]]] = []  # Unread, with the test that they have outlived.

baseline: Path | None = None


class Finding:
    """A result that raises nothing by itself, so that a test can forget to assert it."""

    if not TYPE_CHECKING:

        def __getattribute__(self, name):
            # A test that looks at one such result knows of failures, and may expect others.
            for unread in (*_unread, *(findings for _, findings in kept)):
                if any(self is each for each in unread):
                    unread.clear()
            return super().__getattribute__(name)


F = TypeVar("F", bound=Finding)


def handed_over(finding: F) -> F:
    if _unread and not finding:
        _unread[-1].append(finding)
    return finding


@contextlib.contextmanager
def unread_failures() -> Iterator[list[Finding]]:
    """Those that were handed over in the block, are not green, and were never looked at."""
    _unread.append([])
    try:
        yield _unread[-1]
    finally:
        _unread.pop()


def forgotten(unread: list[Finding], test: str) -> str:
    """The account of one that nobody can read any more. Those in a cache or a fixture are kept."""
    accounts = [(weakref.ref(each), str(each)) for each in unread]
    if not accounts:
        return ""
    unread.clear()
    gc.collect()
    if alive := [each for reference, _ in accounts if (each := reference()) is not None]:
        kept.append((test, alive))
        return ""
    return accounts[0][1]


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
